"""Read a repository's objects through git processes that stay open, since starting git costs more than most reads."""

import re
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from nitless.core.errors import GitError, UsageError

_MAX_IDLE = 16  # In the whole process: hundreds of reviews may be waiting on a model.
_REQUEST_BYTES = 4096  # Any pipe holds this much, so writing never waits for git, which may be waiting for us to read.
_NAME = re.compile(r"[^\0\r\n]{1,1000}")
_HEADER = re.compile(rb"([0-9a-f]+) (blob|tree|commit|tag) (\d+)\n")
_UNREADABLE = "git could not read the repository's objects. It may be damaged: check it with `git fsck`."


class GitObject(Struct, frozen=True):
    """`data` is empty unless the content was asked for."""

    id: str
    kind: str
    size: int
    data: bytes = b""


class _CatFile:
    """One `git cat-file`, for one thread at a time."""

    def __init__(self, folder: Path, env: Mapping[str, str], *, with_data: bool) -> None:
        self._with_data = with_data
        command = ["git", "-c", "core.deltaBaseCacheLimit=16m", "cat-file", "--batch" if with_data else "--batch-check"]
        try:
            self.git = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env, cwd=folder
            )
        except FileNotFoundError as error:
            raise UsageError(f"{error.filename} was not found. Install git, and check the folder's name.") from error

    def ask(self, names: Sequence[str]) -> list[GitObject | None]:
        assert self.git.stdin
        lines = [name.encode(errors="replace") + b"\n" for name in names]
        step = _REQUEST_BYTES // max(map(len, lines))
        answers: list[GitObject | None] = []
        for batch in (lines[start : start + step] for start in range(0, len(lines), step)):
            with suppress(BrokenPipeError):  # The read will fail too.
                self.git.stdin.write(b"".join(batch))
                self.git.stdin.flush()
            answers += (self._answer() for _ in batch)
        return answers

    def close(self) -> None:
        with suppress(BrokenPipeError), self.git:
            self.git.kill()

    def _answer(self) -> GitObject | None:
        assert self.git.stdout
        line = self.git.stdout.readline()
        if line.endswith((b" missing\n", b" ambiguous\n")):
            return None
        if not (header := _HEADER.fullmatch(line)):
            raise GitError(_UNREADABLE)
        size, data = int(header[3]), b""
        if self._with_data:
            data = self.git.stdout.read(size)
            if self.git.stdout.read(1) != b"\n":
                raise GitError(_UNREADABLE)
        return GitObject(header[1].decode(), header[2].decode(), size, data)


class _Purpose(Struct, frozen=True):
    """A process is used again only for the same purpose."""

    reader: object  # A token, since the reader itself would be kept alive.
    folder: Path
    created_at: tuple[int, int] | None
    with_data: bool


_idle: dict[_CatFile, _Purpose] = {}  # The longest idle first.
_lock = threading.RLock()  # The garbage collector may call `_close_idle` in a thread that holds it.


class ObjectReader:
    """Threads may share it. Its processes end with it, and they find objects that are added later."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._token = token = object()
        weakref.finalize(self, _close_idle, lambda purpose: purpose.reader is token)

    def find(self, names: Sequence[str], *, with_data: bool = False) -> dict[str, GitObject]:
        """The objects that exist, by the names given: ids, or revisions such as `main^{tree}`."""
        if not (names := list(filter(_NAME.fullmatch, names))):
            return {}
        with self._process(with_data) as process:
            return {name: found for name, found in zip(names, process.ask(names), strict=True) if found}

    @contextmanager
    def _process(self, with_data: bool) -> Iterator[_CatFile]:
        purpose = _Purpose(self._token, self._folder, self._created_at(), with_data)
        with _lock:
            process = next((each for each, its in _idle.copy().items() if its == purpose), None)
            if process:
                del _idle[process]
        if process and process.git.poll() is not None:
            process.close()
            process = None
        process = process or _CatFile(self._folder, self._env, with_data=with_data)
        try:
            yield process
        except BaseException:  # Answers may be left in its pipe.
            process.close()
            raise
        with _lock:
            _idle[process] = purpose
            for oldest in list(_idle)[:-_MAX_IDLE]:
                _idle.pop(oldest, None)
                oldest.close()

    def _created_at(self) -> tuple[int, int] | None:
        """A cache may be deleted and made again. A process from before that would still see the deleted objects."""
        with suppress(OSError):
            config = (self._folder / "config").stat()
            return config.st_ino, config.st_mtime_ns
        return None


def close_readers_in(folder: Path) -> None:
    """For a folder that is no longer used. Until its readers are collected, their processes would hold its files."""
    _close_idle(lambda purpose: purpose.folder.is_relative_to(folder))


def _close_idle(is_unwanted: Callable[[_Purpose], bool]) -> None:
    with _lock:
        for process, purpose in _idle.copy().items():
            if is_unwanted(purpose):
                _idle.pop(process, None)
                process.close()
