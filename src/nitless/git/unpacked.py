"""Files that git unpacks into one temporary file, in the background, so that they can be searched many times."""

import os
import select
import shutil
import subprocess
import tempfile
import time
import weakref
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from nitless.core.text import decode
from nitless.git.repo import Repo

_BLOCK_BYTES = 2**18
_BINARY_SAMPLE_BYTES = 8000  # Like git, we call a file binary if it has a NUL byte among these.
_POLL_SECONDS = 0.001
_NOT_WRITTEN = "a temporary file could not be written"


class SearchFailed(Exception):
    """The pattern is invalid, or the disk is full."""


class Block(Struct, frozen=True):
    """The content of some whole files, each between two line breaks."""

    data: bytes
    paths: Sequence[str]
    starts: Sequence[int]  # The offset in `data` of each file, and then of the end.

    def file_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def is_text(self, file: int) -> bool:
        start = self.starts[file] + 1
        return self.data.find(b"\0", start, min(start + _BINARY_SAMPLE_BYTES, self.starts[file + 1])) < 0


class Unpacked:
    """Starts git at once. The process ends, and the temporary file is deleted, when this object goes.

    The file has no name, so even a process that is killed leaves no code behind.
    """

    def __init__(self, repo: Repo, paths: Sequence[str], blobs: Mapping[str, str], sizes: Mapping[str, int]) -> None:
        self._repo, self.paths = repo, paths
        self._starts = [0, *accumulate(sizes[path] + 2 for path in paths)]
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this object.
            weakref.finalize(self, self._file.close)
            with tempfile.TemporaryFile("w+") as ids:
                ids.writelines(f"{blobs[path]}\n" for path in paths)
                ids.seek(0)
                command = ["git", "cat-file", "--batch=", "--buffer"]  # With no format, each header is an empty line.
                self._git = subprocess.Popen(
                    command, stdin=ids, stdout=self._file, stderr=subprocess.DEVNULL, env=repo.env, cwd=repo.folder
                )
        except OSError as error:
            raise SearchFailed(f"{_NOT_WRITTEN}: {error.strerror}") from error
        weakref.finalize(self, _stop, self._git)

    def blocks(self, deadline: float) -> Iterator[Block]:
        """Yields each block as soon as git has written it. Raises TimeoutError at the deadline."""
        first = 0
        while first < len(self.paths):
            offset = self._starts[first]
            end = min(bisect_right(self._starts, offset + _BLOCK_BYTES), len(self.paths))
            self._wait_for(self._starts[end], deadline)
            data = os.pread(self._file.fileno(), self._starts[end] - offset, offset)
            yield Block(data, self.paths[first:end], [start - offset for start in self._starts[first : end + 1]])
            first = end

    def matching_lines(self, pattern: str, deadline: float) -> Generator[tuple[str, int, str]]:
        """The path, number and text of each non-empty line that matches a Perl pattern. May raise TimeoutError."""
        self._wait_for(self._starts[-1], deadline)
        blocks = self.blocks(deadline)
        block, offset = next(blocks), 0
        # Each line that git prints is the next line with that text, since equal lines all match. Finding it so is
        # faster than having git number the lines.
        for line in filter(None, self._grep(pattern, deadline)):
            while (offset := block.data.find(b"\n%s\n" % line, offset) + 1) == 0:
                block = next(blocks)
            if block.is_text(file := block.file_at(offset)):
                yield block.paths[file], block.data.count(b"\n", block.starts[file], offset), decode(line)

    @cached_property
    def _folder_with_copy(self) -> Path:
        """Git can match a pattern only in a file that has a name."""
        try:
            folder = Path(tempfile.mkdtemp(prefix="nitless-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            with (folder / "text").open("wb") as copy:
                self._file.seek(0)
                shutil.copyfileobj(self._file, copy, _BLOCK_BYTES)
        except OSError as error:
            raise SearchFailed(f"{_NOT_WRITTEN}: {error.strerror}") from error
        return folder

    def _grep(self, pattern: str, deadline: float) -> Iterator[bytes]:
        """Git matches in a process of its own, which is killed if a pattern backtracks without end."""
        # Not every git has Perl's patterns. `(*ANYCRLF)` lets `$` match before a carriage return.
        for dialect, prefix in (("--perl-regexp", "(*ANYCRLF)"), ("--extended-regexp", "")):
            command = ["git", "grep", "--no-index", "-ah", "--threads=1", dialect, "-e"]
            with subprocess.Popen(
                [*command, f"{prefix}{pattern}".encode(errors="replace"), "--", "text"],
                env=self._repo.env,
                cwd=self._folder_with_copy,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as git:
                try:
                    yield from _output_rows(git, deadline)
                    errors = decode(git.communicate()[1]).strip()
                finally:
                    git.kill()
            if git.returncode in (0, 1):
                return
            if "USE_LIBPCRE" not in errors:
                raise SearchFailed(errors.removeprefix("fatal: ").replace(prefix, ""))

    def _wait_for(self, size: int, deadline: float) -> None:
        while time.monotonic() < deadline:
            has_ended = self._git.poll() is not None
            if os.fstat(self._file.fileno()).st_size >= size:
                return
            if has_ended:
                raise SearchFailed(_NOT_WRITTEN)
            time.sleep(_POLL_SECONDS)
        raise TimeoutError


def _stop(git: subprocess.Popen[bytes]) -> None:
    with git:
        git.kill()


def _output_rows(process: subprocess.Popen[bytes], deadline: float) -> Iterator[bytes]:
    """The lines that a process prints. Raises TimeoutError at the deadline."""
    assert process.stdout
    pending = bytearray()
    poller = select.poll()
    poller.register(process.stdout)
    while (left := deadline - time.monotonic()) > 0 and poller.poll(left * 1000):
        chunk = os.read(process.stdout.fileno(), 2**16)
        if not chunk:
            return
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield from bytes(pending + whole).split(b"\n")
            pending.clear()
        pending += rest
    raise TimeoutError
