"""A bare git directory of our own.

It may borrow the objects of a user's clone, but never its config, hooks, attributes or replace refs,
so nothing in a repository can change what we read or make git run a program.
"""

import os
import posixpath
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from nitless.core.change import SYMLINK_MODE
from nitless.core.errors import GitError, UsageError
from nitless.core.processes import kill_with_children
from nitless.core.text import decode
from nitless.git.objects import ObjectReader
from nitless.git.trees import Trees

MAX_FILE_BYTES = 8 * 2**20
MAX_LINK_HOPS = 8
_MAX_CACHED_BYTES = 4 * 2**20
_NETWORK_VARIABLES = ("GIT_SSL_", "GIT_PROXY_SSL_", "GIT_EXEC_PATH")
_CONFIG = """\
[core]
    repositoryformatversion = 1
    bare = true
    attributesFile = {null}
    excludesFile = {null}
    hooksPath = {null}
    bigFileThreshold = {max_bytes}
[extensions]
    objectFormat = {object_format}
[gc]
    auto = 0
[maintenance]
    auto = false
"""

_running: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


class TreeEntry(Struct, frozen=True):
    """One row of `git ls-tree`."""

    path: str
    mode: str
    blob: str


def run_git(
    args: Iterable[str],
    env: Mapping[str, str],
    *,
    cwd: Path,
    stdin: bytes = b"",
    stdout: int = subprocess.PIPE,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    pipe = subprocess.PIPE
    try:
        git = subprocess.Popen(["git", *args], stdin=pipe, stdout=stdout, stderr=pipe, env=env, cwd=cwd)
    except FileNotFoundError as error:
        raise UsageError(f"{error.filename} was not found. Install git, and check the folder's name.") from error
    with git:
        _running.add(git)
        try:
            if _stopping.is_set():
                raise GitError("nitless is stopping.")
            output, stderr = git.communicate(stdin, timeout)
        except subprocess.TimeoutExpired as error:
            raise GitError(f"git took longer than {timeout:.0f} s. Try again.") from error
        finally:
            _running.discard(git)
            _kill_with_children(git)
    return subprocess.CompletedProcess(git.args, git.returncode, output, stderr)


def stop_all_git() -> None:
    """Kills all git processes before an exit, which would otherwise wait for the threads that run them."""
    _stopping.set()
    for git in _running.copy():
        _kill_with_children(git)


def _kill_with_children(git: subprocess.Popen[bytes]) -> None:
    """Git stays in our process group, so that Ctrl-C reaches it. Its helpers are therefore found through /proc."""
    if git.poll() is None:
        kill_with_children([git.pid])


def git_error_text(result: subprocess.CompletedProcess[bytes]) -> str:
    lines = decode(result.stderr).strip().splitlines() or [f"exit status {result.returncode}"]
    line = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
    return line.removeprefix("fatal: ").removeprefix("error: ").rstrip(".")


class Repo:
    """A bare git directory, in which git runs without the user's configuration."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cached_blobs: dict[str, bytes] = {}  # Several steps of a review read the changed files.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_NETWORK_VARIABLES)}
        self.env |= {
            "GIT_DIR": str(folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ASKPASS": "",
            "LC_ALL": "C",
        }
        self._objects = ObjectReader(folder, self.env)
        self.trees = Trees(self._objects)

    @classmethod
    def create(cls, folder: Path, object_format: str = "sha1") -> "Repo":
        """Written by hand because `git init` costs a process and copies the user's templates."""
        (folder / "objects" / "info").mkdir(parents=True, exist_ok=True)
        (folder / "refs").mkdir(exist_ok=True)
        config = _CONFIG.format(null=os.devnull, max_bytes=MAX_FILE_BYTES, object_format=object_format)
        (folder / "config").write_text(config)
        (folder / "HEAD").write_text("ref: refs/heads/unborn\n")
        return cls(folder)

    def attempt(
        self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        return run_git(args, self.env | dict(env or {}), cwd=self.folder, stdin=stdin, timeout=timeout)

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        result = self.attempt(*args, stdin=stdin, env=env)
        if result.returncode:
            raise GitError(f"git failed: {git_error_text(result)}.")
        return result.stdout

    def run_up_to(self, limit: int, *args: str) -> tuple[bytes, bool]:
        """At most `limit` bytes of git's output, and whether git succeeded within that many."""
        with subprocess.Popen(
            ["git", *args], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=self.env, cwd=self.folder
        ) as git:
            assert git.stdout
            start = git.stdout.read(limit)
            if len(start) == limit:
                git.kill()
        return start, len(start) < limit and git.returncode == 0

    def commit(self, revision: str) -> str | None:
        with suppress(GitError):  # Git exits at some revisions that name nothing.
            for found in self._objects.find([f"{revision}^{{commit}}"]).values():
                return found.id
        return None

    def merge_base(self, one: str, *others: str) -> str | None:
        """Several `others` stand for a merge of them."""
        return decode(self.attempt("merge-base", one, *others).stdout).strip() or None

    def entries(self, commit: str, paths: Iterable[str] | None = None) -> dict[str, TreeEntry]:
        """Every file of a commit, or only the named files and folders."""
        found = {}
        if paths is None:
            for row in decode(self.run("ls-tree", "-r", "-z", commit)).split("\0")[:-1]:
                details, _, path = row.partition("\t")
                mode, _, blob = details.split()
                found[path] = TreeEntry(path, mode, blob)
            return found
        named = {path: posixpath.split(path) for path in sorted(set(paths)) if is_inside(path)}
        listings = self.trees.listings(commit, (folder for folder, _ in named.values()))
        for path, (folder, name) in named.items():
            if entry := listings.get(folder, {}).get(name):
                found[path] = TreeEntry(path, *entry)
        return found

    def blobs(self, ids: Iterable[str], max_bytes: int = MAX_FILE_BYTES) -> dict[str, bytes]:
        """The blobs that exist and are no larger than `max_bytes`, by id."""
        cached, ids = self._cached_blobs, dict.fromkeys(ids)
        found = {blob: cached[blob] for blob in ids if blob in cached and len(cached[blob]) <= max_bytes}
        if wanted := [blob for blob in ids if blob not in cached]:
            found |= self.measured_blobs(blob for blob, size in self.sizes(wanted).items() if size <= max_bytes)
            for kept in (cached | found, found):
                if sum(map(len, kept.values())) <= _MAX_CACHED_BYTES:
                    self._cached_blobs = dict(kept)
                    break
        return found

    def measured_blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Blobs that are known to exist, and to be small enough."""
        wanted = list(dict.fromkeys(ids))
        if len(found := self._objects.find(wanted, with_data=True)) < len(wanted):
            raise GitError("A file's content is gone from the repository. Try again.")
        return {blob: each.data for blob, each in found.items()}

    def read(self, commit: str, paths: Iterable[str], max_bytes: int = MAX_FILE_BYTES) -> dict[str, str]:
        """The text of each path that is a file. A link reads as the name it points to."""
        return self._texts(self.entries(commit, paths), max_bytes)

    def read_through_links(self, commit: str, paths: Iterable[str]) -> dict[str, tuple[str, str]]:
        """The real path and text behind each path. A link that leaves the commit's tree gives nothing."""
        found = {}
        pending = {path: posixpath.normpath(path) for path in paths}
        for _ in range(MAX_LINK_HOPS):
            entries = self.entries(commit, pending.values())
            texts = self._texts(entries, MAX_FILE_BYTES)
            reached, pending = {asked: real for asked, real in pending.items() if real in texts}, {}
            for asked, real in reached.items():
                if entries[real].mode == SYMLINK_MODE:
                    pending[asked] = posixpath.normpath(posixpath.join(posixpath.dirname(real), texts[real]))
                else:
                    found[asked] = (real, texts[real])
        return found

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """The sizes of those blobs that exist."""
        return {blob: found.size for blob, found in self._objects.find(list(ids)).items() if found.kind == "blob"}

    def open_blob(self, blob: str) -> AbstractContextManager[IO[bytes]]:
        """A blob of any size, as a temporary file."""
        return self.output_file("cat-file", "blob", blob)

    @contextmanager
    def output_file(self, *args: str) -> Iterator[IO[bytes]]:
        """Runs git with its output in a temporary file."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            result = run_git(args, self.env, cwd=self.folder, stdout=file.fileno())
            if result.returncode:
                raise GitError(f"git failed: {git_error_text(result)}.")
            yield file

    def _texts(self, entries: Mapping[str, TreeEntry], max_bytes: int) -> dict[str, str]:
        files = [entry for entry in entries.values() if entry.mode.startswith(("10", "12"))]
        blobs = self.blobs((entry.blob for entry in files), max_bytes)
        return {entry.path: decode(blobs[entry.blob]) for entry in files if entry.blob in blobs}


def is_inside(path: str) -> bool:
    return len(path) < 4096 and "\0" not in path and not {"", ".", ".."} & set(path.split("/"))
