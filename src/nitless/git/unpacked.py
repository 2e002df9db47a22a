"""Files that git unpacks in the background, so that they can be searched many times."""

import os
import select
import shutil
import subprocess
import tempfile
import time
import weakref
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from nitless.core.text import decode
from nitless.git.blob_files import NOT_WRITTEN, BlobFile, SearchFailed, files_with
from nitless.git.repo import Repo

_BLOCK_BYTES = 2**18
_BINARY_SAMPLE_BYTES = 8000  # Like git, we call a file binary if it has a NUL byte among these.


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
    """Some files, read as one text. Git starts at once on those that no other search has unpacked."""

    def __init__(self, repo: Repo, paths: Sequence[str], blobs: Mapping[str, str], sizes: Mapping[str, int]) -> None:
        self._repo, self.paths = repo, paths
        files = files_with(repo, {blobs[path]: sizes[path] for path in paths})
        self._starts = [0, *accumulate(sizes[path] + 2 for path in paths)]
        # The stretches of the text that are in one piece: where each starts, its file, and how far it is shifted there.
        self._run_starts: list[int] = []
        self._runs: list[tuple[BlobFile, int]] = []
        for blob, start in zip(map(blobs.__getitem__, paths), self._starts, strict=False):
            run = files[blob], files[blob].offsets[blob] - start
            if not self._runs or run != self._runs[-1]:
                self._run_starts.append(start)
                self._runs.append(run)
        self._run_starts.append(self._starts[-1])
        self._copy: Path | None = None

    def blocks(self, deadline: float) -> Iterator[Block]:
        """Yields each block as soon as git has written it. Raises TimeoutError at the deadline."""
        first = 0
        while first < len(self.paths):
            offset = self._starts[first]
            end = min(bisect_right(self._starts, offset + _BLOCK_BYTES), len(self.paths))
            data = self._read(offset, self._starts[end], deadline)
            starts = [start - offset for start in self._starts[first : end + 1]]
            # For a blob that has gone since it was listed, git writes a message, which shifts all that follows.
            if {data[-1], *map(data.__getitem__, starts[:-1])} != {ord("\n")}:
                raise SearchFailed("a file's content is gone from the repository")
            yield Block(data, self.paths[first:end], starts)
            first = end

    def matching_lines(self, pattern: str, deadline: float) -> Generator[tuple[str, int, str]]:
        """The path, number and text of each non-empty line that matches a Perl pattern. May raise TimeoutError."""
        blocks = self.blocks(deadline)
        block, offset = next(blocks), 0
        # Each line that git prints is the next line with that text, since equal lines all match. Finding it so is
        # faster than having git number the lines.
        for line in filter(None, self._grep(pattern, deadline)):
            while (offset := block.data.find(b"\n%s\n" % line, offset) + 1) == 0:
                block = next(blocks)
            if block.is_text(file := block.file_at(offset)):
                yield block.paths[file], block.data.count(b"\n", block.starts[file], offset), decode(line)

    def _read(self, start: int, end: int, deadline: float) -> bytes:
        pieces, at = [], bisect_right(self._run_starts, start) - 1
        while start < end:
            (file, shift), stop = self._runs[at], min(end, self._run_starts[at + 1])
            pieces.append(file.read(start + shift, stop + shift, deadline))
            start, at = stop, at + 1
        return b"".join(pieces)

    def _folder_with_copy(self, deadline: float) -> Path:
        """Git can match a pattern only in a file that has a name."""
        if self._copy is None:
            try:
                with ExitStack() as unless_written:
                    folder = Path(tempfile.mkdtemp(prefix="nitless-"))
                    unless_written.callback(weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True))
                    with (folder / "text").open("wb") as copy:
                        copy.writelines(block.data for block in self.blocks(deadline))
                    unless_written.pop_all()
            except TimeoutError:  # It is an OSError too.
                raise
            except OSError as error:
                raise SearchFailed(f"{NOT_WRITTEN}: {error.strerror}") from error
            self._copy = folder
        return self._copy

    def _grep(self, pattern: str, deadline: float) -> Iterator[bytes]:
        """Git matches in a process of its own, which is killed if a pattern backtracks without end."""
        # Not every git has Perl's patterns. `(*ANYCRLF)` lets `$` match before a carriage return.
        for dialect, prefix in (("--perl-regexp", "(*ANYCRLF)"), ("--extended-regexp", "")):
            command = ["git", "grep", "--no-index", "-ah", "--threads=1", dialect, "-e"]
            with subprocess.Popen(
                [*command, f"{prefix}{pattern}".encode(errors="replace"), "--", "text"],
                env=self._repo.env,
                cwd=self._folder_with_copy(deadline),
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
