"""A commit's files, packed for a sandbox straight from git's objects.

No file of the commit is written on this machine, and no hook, filter or attribute is applied.
"""

import io
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nitless.config.settings import Settings
from nitless.core.change import SUBMODULE_MODE, SYMLINK_MODE
from nitless.core.errors import GitError
from nitless.core.text import decode
from nitless.git.repo import Repo, TreeEntry, git_error_text, is_inside
from nitless.git.stubs import Stubs, find_stubs

MAX_FILES = 500_000
_CONFIG = "[core]\n\trepositoryformatversion = 1\n\thooksPath = /dev/null\n[extensions]\n\tobjectFormat = {}\n"
_SPARSE = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n"
_NO_STUBS = Stubs()
_NOT_UTF8 = "surrogateescape"


def export(
    repo: Repo,
    commit: str,
    settings: Settings,
    *,
    branch: str | None = None,
    refs: Mapping[str, str] | None = None,
    hide: Callable[[str], bool] | None = None,
    stubs: Stubs = _NO_STUBS,
) -> IO[bytes]:
    """A temporary tar file of a clone at `commit`, with no remote. The caller closes it.

    `refs` adds more commits by full ref name. With `hide`, those files are left out, and so is `.git`,
    whose objects would hold them. With `stubs`, the clone keeps its history and lacks only those files' content.
    """
    entries = _list(repo, commit, min(settings.sandbox_disk_mb, settings.max_repository_mb))
    entries = [entry for entry in entries if entry.path not in stubs.paths]
    archive = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            _add_files(tar, repo, [entry for entry in entries if not (hide and hide(entry.path))])
            if hide is None:
                named = dict(refs or {}) | ({f"refs/heads/{branch}": commit} if branch else {})
                _add(tar, ".git/HEAD", f"ref: refs/heads/{branch}\n" if branch else f"{commit}\n")
                _add_history(tar, repo, commit, named, settings.sandbox_clone_depth, stubs)
    except BaseException:
        archive.close()
        raise
    archive.seek(0)
    return archive


def archive_of(files: Iterable[tuple[str, bytes]]) -> IO[bytes]:
    """A tar file of these small files, in memory."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, data in files:
            _add(tar, name, data)
    archive.seek(0)
    return archive


def stubs_for(repo: Repo, tips: Collection[str], settings: Settings, hide: Callable[[str], bool]) -> Stubs:
    """For a clone that holds these commits and their history."""
    return find_stubs(repo, list(_history(repo, tips, settings.sandbox_clone_depth)), tips, hide)


def object_format(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def conflicts(repo: Repo, target: str, head: str) -> tuple[str, ...]:
    """The paths that keep `head` from merging into `target`. Git before 2.38 cannot tell, and finds none."""
    if repo.merge_base(target, head) in (None, target):  # Nothing to merge, or a snapshot of local work.
        return ()
    result = repo.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, head)
    paths = tuple(dict.fromkeys(decode(result.stdout).split("\0")[1:-1]))
    if result.returncode == 1 and result.stdout:
        return paths or (".",)  # A clash of renamed folders names no file.
    if result.returncode not in (0, 129):
        raise GitError(f"Could not try the merge: {git_error_text(result)}.")
    return ()


def _list(repo: Repo, commit: str, max_mb: int) -> list[TreeEntry]:
    """Stops at the limit, since a few small trees can nest into billions of files."""
    entries, size, rest = [], 0, b""
    with stream(repo, "ls-tree", "-r", "-l", "-z", commit) as listing:
        while chunk := listing.read(2**16):
            *rows, rest = (rest + chunk).split(b"\0")
            for row in rows:
                details, _, path = row.decode(errors=_NOT_UTF8).partition("\t")
                mode, _, blob, length = details.split()
                if not is_inside(path) or ".git" in path.lower().split("/"):
                    raise GitError(f"The commit holds a path that git would not check out: {path[:200]!a}.")
                entries.append(TreeEntry(path, mode, blob))
                size += int(length) if length.isdecimal() else 0
            if len(entries) > MAX_FILES:
                raise GitError(f"The commit has more than {MAX_FILES:,} files, too many for a sandbox.")
            if size > max_mb * 2**20:
                raise GitError(f"The checkout is over {max_mb:,} MB. Raise sandbox_disk_mb and max_repository_mb.")
    return entries


def _add_files(tar: tarfile.TarFile, repo: Repo, entries: Sequence[TreeEntry]) -> None:
    files = [entry for entry in entries if entry.mode != SUBMODULE_MODE]
    wanted = "".join(f"{entry.blob}\n" for entry in files).encode()
    with stream(repo, "cat-file", "--batch", "--buffer", stdin=wanted) as blobs:
        for entry in files:
            length = blobs.readline().rpartition(b" ")[2].strip()
            if not length.isdigit():
                raise GitError(f"The clone lacks the content of {entry.path!a}. Clone it without --filter.")
            member = _member(entry.path, 0o755 if entry.mode == "100755" else 0o644, int(length))
            if entry.mode == SYMLINK_MODE:
                member.linkname = blobs.read(member.size).decode(errors=_NOT_UTF8)
                member.type, member.size = tarfile.SYMTYPE, 0
            tar.addfile(member, blobs)
            blobs.read(1)
    for entry in entries:
        if entry.mode == SUBMODULE_MODE:
            _add_folder(tar, entry.path)


def _history(repo: Repo, tips: Iterable[str], depth: int) -> dict[str, list[str]]:
    """Each commit's parents."""
    parents: dict[str, list[str]] = {}
    for tip in set(tips):
        rows = decode(repo.run("rev-list", "--parents", "--topo-order", f"--max-count={depth}", tip)).splitlines()
        parents |= {row.split()[0]: row.split()[1:] for row in rows}
    return parents


def _add_history(
    tar: tarfile.TarFile, repo: Repo, commit: str, refs: Mapping[str, str], depth: int, stubs: Stubs
) -> None:
    parents = _history(repo, [commit, *refs.values()], depth)
    # A commit with no parents may be the edge of our own shallow clone, so it is listed as an edge too.
    edge = [child for child, its in parents.items() if not its or not all(parent in parents for parent in its)]
    objects = repo.run("rev-list", "--objects", "--no-walk", "--stdin", stdin="\n".join([*parents, ""]).encode())
    if stubs.blobs:
        rows = objects.split(b"\n")
        objects = b"\n".join(row for row in rows if decode(row.partition(b" ")[0]) not in stubs.blobs)
    with tempfile.TemporaryDirectory(prefix="nitless-") as scratch:
        pack, index = Path(scratch, "pack-0.pack"), Path(scratch, "index")
        packing = ("-c", "pack.compression=1", "pack-objects", "--quiet", "--stdout", "--window=0")
        with stream(repo, *packing, stdin=objects) as packed, pack.open("wb") as file:
            shutil.copyfileobj(packed, file)
        repo.run("index-pack", "--no-rev-index", str(pack))
        repo.run("read-tree", commit, env={"GIT_INDEX_FILE": str(index)})
        for path in (pack, pack.with_suffix(".idx"), index):
            name = ".git/index" if path is index else f".git/objects/pack/{path.name}"
            with path.open("rb") as content:
                tar.addfile(_member(name, 0o644, path.stat().st_size), content)
    _add_folder(tar, ".git/refs")
    for name, data in stubs.objects():
        _add(tar, f".git/{name}", data)
    if stubs.paths:
        _add(tar, ".git/info/sparse-checkout", stubs.sparse_patterns())
    _add(tar, ".git/config", _CONFIG.format(object_format(commit)) + (_SPARSE if stubs.paths else ""))
    _add(tar, ".git/shallow", "".join(f"{child}\n" for child in edge))
    _add(tar, ".git/packed-refs", "".join(f"{tip} {name}\n" for name, tip in sorted(refs.items())))


def _member(name: str, mode: int, size: int = 0) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.mode, member.size = mode, size
    member.mtime = int(time.time()) // 3600 * 3600 - 3600  # All alike and in the past, so `make` rebuilds nothing.
    return member


def _add(tar: tarfile.TarFile, name: str, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    tar.addfile(_member(name, 0o644, len(data)), io.BytesIO(data))


def _add_folder(tar: tarfile.TarFile, name: str) -> None:
    member = _member(name, 0o755)
    member.type = tarfile.DIRTYPE
    tar.addfile(member)


@contextmanager
def stream(repo: Repo, *args: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
    """Git's output as a stream, so that memory does not grow with the repository."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stderr:
        given.write(stdin)
        given.seek(0)
        argv = ["git", *args]
        with subprocess.Popen(argv, stdin=given, stdout=subprocess.PIPE, stderr=stderr, env=repo.env) as git:
            assert git.stdout
            yield git.stdout
        if git.returncode:
            stderr.seek(0)
            result = subprocess.CompletedProcess(argv, git.returncode, b"", stderr.read())
            raise GitError(f"git failed: {git_error_text(result)}.")
