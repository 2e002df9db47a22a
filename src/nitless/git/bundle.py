"""Take work out of a sandbox. It comes as a bundle, which is only data, and lands in a repository of our own.

Work may be spread over several bundles. Each names all the refs, but leaves out the files that earlier ones hold.
A bundle may hold no delta against an object outside it, since our repository has hidden files to resolve it with.
"""

import itertools
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

from nitless.core.errors import GitError
from nitless.core.secrets import redact
from nitless.core.text import decode
from nitless.git.repo import Repo, git_error_text

MAX_BUNDLE_BYTES = 2 * 2**30
MAX_COMMITS = 1000
TOO_LARGE = "The bundle is over 2 GiB. Remove the large files."
SAVED_REF = "refs/nitless/saved"
_KEPT_FROM_BYTES = 2**18  # A smaller bundle is cheap to write again, so it is replaced rather than built on.
_MAX_GROWTH = 4  # Together, the bundles may be at most this many times the size of the current work.
_MAX_HEADER_LINES = 500
_MAX_LINE_BYTES = 10_000
_MAX_NAME_BYTES = 32 * 2**20
_MAX_SEARCHED_BYTES = 8 * 2**20
_TIMEOUT_SECONDS = 600
_IDS_START = 8 + 256 * 4  # In a pack's index, after the header and the counts. The last count is the total.
_LINE = re.compile(rb"(-?)([0-9a-f]{40}|[0-9a-f]{64})(?: (.*))?\n", re.DOTALL)


class BadBundle(GitError):
    """A bundle that cannot be used. Work that was saved before it still can."""


class BundledWork(Struct, frozen=True):
    """The commits in a sandbox's bundle.

    `files` is a commit of the whole work tree. Its parents are HEAD and, during a merge, the other side.
    `bases` are the forge's commits that the work builds on. `tips` are the branches and the stash that hold commits.
    `commits` gives the parents of each commit that is not the forge's, oldest first. `objects` are in this bundle.
    """

    files: str
    tree: str
    parents: tuple[str, ...]
    bases: tuple[str, ...]
    tips: tuple[str, ...] = ()
    commits: Mapping[str, tuple[str, ...]] = {}
    objects: frozenset[str] = frozenset()

    @property
    def head(self) -> str:
        return self.parents[0]

    def bases_of_files(self) -> set[str]:
        """The forge's commits that `files` builds on, without those that only another branch does."""
        reached = {self.files}
        for commit, parents in reversed(list(self.commits.items())):
            reached.update(parents if commit in reached else ())
        return reached - self.commits.keys()


class Bundle(Struct, frozen=True):
    """A bundle's file, and the work as it stood when that was written."""

    path: Path
    work: BundledWork

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def worth_keeping(bundles: Sequence[Bundle]) -> list[Bundle]:
    """The bundles that the next one should build on. It replaces the rest."""
    return list(itertools.takewhile(lambda bundle: bundle.size >= _KEPT_FROM_BYTES, bundles))


def trees_in(repo: Repo, bundles: Sequence[Bundle]) -> list[str]:
    """The trees of the commits in these bundles, whose files the next bundle can leave out."""
    if not bundles:
        return []
    listing = repo.attempt("log", f"--max-count={MAX_COMMITS}", "--format=%T", "--stdin", stdin=_range(bundles))
    return list(dict.fromkeys(decode(listing.stdout).split()))


def should_rebundle(repo: Repo, bundles: Sequence[Bundle]) -> bool:
    """Whether one new bundle should replace these: they are mostly outdated, or need a base that is no longer used."""
    if len(bundles) < 2:
        return False
    *earlier, last = bundles
    if not all(set(bundle.work.bases) <= set(last.work.bases) for bundle in earlier):
        return True
    objects = repo.run("rev-list", "--objects", "--no-object-names", "--stdin", stdin=_range([last]))
    in_use = sum(map(int, repo.run("cat-file", "--batch-check=%(objectsize:disk)", stdin=objects).split()))
    return sum(bundle.size for bundle in bundles) > _MAX_GROWTH * in_use


def may_hold_a_secret(repo: Repo, bundle: Bundle, searched: dict[tuple[str, str], bool]) -> bool:
    """Whether a file in any commit of the work has a secret, or there is too much to search.

    `searched` keeps the answer for each blob and path from one call to the next. A name such as `.env` changes it.
    """
    rows = decode(repo.run("rev-list", "--objects", "--stdin", stdin=_range([bundle]))).split("\n")
    paths = {blob: path for blob, _, path in (row.partition(" ") for row in rows) if path}
    sizes = repo.sizes(paths)
    if sum(sizes.values()) > _MAX_SEARCHED_BYTES:
        return True
    for blob, data in repo.measured_blobs(blob for blob in sizes if (blob, paths[blob]) not in searched).items():
        text = decode(data)
        searched[blob, paths[blob]] = redact(text, paths[blob]) != text
    return any(searched[blob, paths[blob]] for blob in sizes)


def _range(bundles: Sequence[Bundle]) -> bytes:
    """The bundles' commits, as git reads them with `--stdin`."""
    tips = (tip for bundle in bundles for tip in (bundle.work.files, *bundle.work.tips))
    bases = (f"^{base}" for bundle in bundles for base in bundle.work.bases)
    return "".join(f"{line}\n" for line in (*tips, *bases)).encode()


def repo_with_alternates(folder: Path, cache: Repo, object_format: str = "sha1") -> Repo:
    """A repository that reads the cache's objects and keeps its own apart, so a sandbox's never enter the cache."""
    repo = Repo.create(folder, object_format)
    repo.env["GIT_ALLOC_LIMIT"] = "1g"  # A few bytes of delta can ask for any amount of memory.
    (folder / "objects/info/alternates").write_text(f"{cache.folder / 'objects'}\n")
    (folder / "shallow").symlink_to(cache.folder / "shallow")
    return repo


def unbundle(repo: Repo, bundle: Path, fetch: Callable[[str], bool], *, is_stored: bool = False) -> BundledWork:
    """Every object is checked. `fetch` gets a commit from the forge, and says whether it was there.

    A stored bundle may be thin, as those of version 0.1.0 are.
    """
    if not (size := bundle.stat().st_size):
        raise BadBundle("The bundle is empty.")
    if size > MAX_BUNDLE_BYTES:
        raise BadBundle(TOO_LARGE)
    with bundle.open("rb", buffering=0) as file:  # Git goes on reading where the header ends.
        files, bases, tips = _read_header(file)
        for base in bases:
            if not fetch(base):
                raise BadBundle(f"The work builds on commit {base[:10]}, which the forge does not have.")
        objects = _index(repo, file, may_be_thin=is_stored)
    bounds = [files, *tips, "--not", *bases]
    if (walk := repo.attempt("rev-list", "--objects", "--quiet", *bounds, timeout=_TIMEOUT_SECONDS)).returncode:
        raise BadBundle(f"The bundle is incomplete: {git_error_text(walk)}.")
    log = repo.attempt("log", f"--max-count={MAX_COMMITS + 1}", "--topo-order", "--reverse", "--format=%H %P", *bounds)
    commits = {commit: tuple(parents) for commit, *parents in map(str.split, decode(log.stdout).splitlines())}
    if len(commits) > MAX_COMMITS:
        raise BadBundle(f"The work has more than {MAX_COMMITS:,} commits. Squash them.")
    if not commits.get(files):
        raise BadBundle("The bundle holds no work.")
    # A few small trees can nest into billions of files.
    names, _ = repo.run_up_to(_MAX_NAME_BYTES, "ls-tree", "-r", "-t", "--name-only", files)
    if len(names) == _MAX_NAME_BYTES:
        raise BadBundle("The work has far too many files. Remove them, or let git ignore them.")
    return BundledWork(files, repo.trees.top(files), commits[files], bases, tips, commits, objects)


def _read_header(bundle: IO[bytes]) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The `files`, `bases` and `tips` of a `BundledWork`. A line that starts with a minus names a base."""
    files, bases, tips = None, [], list[str]()
    if bundle.readline(100) in (b"# v2 git bundle\n", b"# v3 git bundle\n"):
        for _ in range(_MAX_HEADER_LINES):
            line = bundle.readline(_MAX_LINE_BYTES)
            if line.startswith(b"@object-format="):
                continue
            if line == b"\n" and files:
                return files, tuple(bases), tuple(tips)
            if not (found := _LINE.fullmatch(line)):
                break
            if found[1]:
                bases.append(found[2].decode())
            elif found[3] == SAVED_REF.encode():
                files = found[2].decode()
            else:
                tips.append(found[2].decode())
    raise BadBundle("The bundle is corrupt: its header cannot be read.")


def _index(repo: Repo, pack: IO[bytes], *, may_be_thin: bool) -> frozenset[str]:
    """Returns the ids of the pack's objects."""
    argv = ["git", "index-pack", "--stdin", "--strict", "--index-version=2", *(["--fix-thin"] if may_be_thin else [])]
    try:
        result = subprocess.run(argv, stdin=pack, capture_output=True, env=repo.env, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise BadBundle(f"The bundle took more than {_TIMEOUT_SECONDS} s to unpack. Remove the large files.") from None
    if result.returncode:
        raise BadBundle(f"The bundle is corrupt: {git_error_text(result)}.")
    name = decode(result.stdout[:100]).split()[1]
    index = (repo.folder / f"objects/pack/pack-{name}.idx").read_bytes()
    count, size = int.from_bytes(index[_IDS_START - 4 : _IDS_START]), len(name) // 2
    return frozenset(index[start : start + size].hex() for start in range(_IDS_START, _IDS_START + count * size, size))
