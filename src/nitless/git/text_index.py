"""Search a commit many times, quickly: its text files are unpacked once, into one temporary file."""

import shutil
import subprocess
import tempfile
import time
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from nitless.core.text import decode
from nitless.git.repo import Repo
from nitless.git.search import MAX_LINE_BYTES, CommitFiles, Hit, output_rows

MAX_BYTES = 100 * 2**20
SEARCH_SECONDS = 2
_BATCH_FILES = 5000
_BATCH_BYTES = 4 * 2**20

SearchMode = Literal["text", "word", "regex"]
_FLAGS = {"text": ["--fixed-strings"], "word": ["--fixed-strings", "--word-regexp"], "regex": ["--perl-regexp"]}


class SearchFailed(Exception):
    """The pattern is invalid or too costly to match, or the disk is full."""


class TextIndex:
    """The text of `paths`, in their order, up to `MAX_BYTES`. `left_out` counts the files past that."""

    def __init__(self, repo: Repo, files: CommitFiles, paths: Sequence[str]) -> None:
        self._repo, self._folder = repo, Path(tempfile.mkdtemp(prefix="nitless-"))
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._paths: list[str] = []
        self._lines_before = [0]  # For each file, and then for the end.
        self.left_out = 0
        try:
            self._write(files, paths)
        except OSError as error:
            self.close()
            raise SearchFailed(f"a temporary file could not be written: {error.strerror}") from error

    def _write(self, files: CommitFiles, paths: Sequence[str]) -> None:
        with (self._folder / "text").open("wb") as output:
            for batch in _batches(files, paths):
                if output.tell() > MAX_BYTES:
                    self.left_out = len(paths) - paths.index(batch[0])
                    return
                blobs = self._repo.measured_blobs({files.blobs[path]: files.sizes[path] for path in batch})
                for path in batch:
                    if b"\0" not in (data := blobs[files.blobs[path]]):
                        output.write(data.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n")
                        self._paths.append(path)
                        self._lines_before.append(self._lines_before[-1] + data.count(b"\n", 0, -1) + 1)

    def search(self, pattern: str, mode: SearchMode, prefix: str, limit: int) -> list[Hit]:
        """The first `limit` matching lines in the folder or file `prefix`, which is empty or ends in a slash."""
        if "\n" in pattern or "\0" in pattern:
            raise SearchFailed("a search matches within one line")
        (self._folder / "pattern").write_text(pattern, encoding="utf-8", errors="replace")
        try:
            return list(self._hits(_FLAGS[mode], prefix, limit))
        except SearchFailed as error:
            if "USE_LIBPCRE" not in str(error):
                raise
            return list(self._hits(["--extended-regexp"], prefix, limit))  # This git has no Perl patterns.

    def _hits(self, flags: Sequence[str], prefix: str, limit: int) -> Iterator[Hit]:
        """Git matches in a process of its own, which is killed if a pattern backtracks without end."""
        command = ["git", "grep", "--no-index", "-ahn", "--threads=1", *flags, "-f", "pattern", "--", "text"]
        with subprocess.Popen(
            command, env=self._repo.env, cwd=self._folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            try:
                for row in output_rows(process, time.monotonic() + SEARCH_SECONDS):
                    number, _, text = row.partition(b":")
                    index = bisect_right(self._lines_before, int(number) - 1) - 1
                    if f"{self._paths[index]}/".startswith(prefix):
                        line = int(number) - self._lines_before[index]
                        yield Hit(self._paths[index], line, decode(text[:MAX_LINE_BYTES]))
                        if not (limit := limit - 1):
                            return
                if (errors := process.communicate()[1]) and process.returncode > 1:
                    raise SearchFailed(decode(errors).strip().removeprefix("fatal: "))
            except TimeoutError:
                raise SearchFailed(f"it took more than {SEARCH_SECONDS} s") from None
            finally:
                process.kill()


def _batches(files: CommitFiles, paths: Sequence[str]) -> Iterator[list[str]]:
    """The readable files, in groups that are small enough to hold in memory."""
    for start in range(0, len(paths), _BATCH_FILES):
        batch, size = [], 0
        for path in files.readable(paths[start : start + _BATCH_FILES]):
            batch.append(path)
            size += files.sizes[path]
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
