"""Temporary files that git fills with blobs, in the background. The searches of one repository share them."""

import os
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate

from nitless.git.repo import Repo

NOT_WRITTEN = "a temporary file could not be written"
# With no format, each header is an empty line. One commit's files seldom share a delta base, so the cache is small.
_CAT_FILE = ("git", "-c", "core.deltaBaseCacheLimit=4m", "cat-file", "--batch=", "--buffer")
_POLL_SECONDS = 0.001
_LARGE_BYTES, _NICER = 2**23, 10
_MIN_SHARED_BYTES = 2**15  # A whole file is not kept open for the sake of less.
_MAX_SHARED_FILES = 64  # Reviews that always overlap would hand on more files with each push.


class SearchFailed(Exception):
    """The pattern is invalid or too slow, or the files could not be unpacked."""


class BlobFile:
    """Each blob stands between two line breaks. Git starts at once. It ends, and the file goes, with this object.

    The file has no name, so even a process that is killed leaves no code behind.
    """

    def __init__(self, repo: Repo, sizes: Mapping[str, int]) -> None:
        self.repo = repo
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this object.
            weakref.finalize(self, self._file.close)
            with tempfile.TemporaryFile("w+") as ids:
                ids.write("\n".join([*sizes, ""]))
                ids.seek(0)
                self._git = subprocess.Popen(
                    _CAT_FILE, stdin=ids, stdout=self._file, stderr=subprocess.DEVNULL, env=repo.env, cwd=repo.folder
                )
        except OSError as error:
            raise SearchFailed(f"{NOT_WRITTEN}: {error.strerror}") from error
        weakref.finalize(self, _stop, self._git)
        if sum(sizes.values()) > _LARGE_BYTES:  # Several run at once, and would slow the review's other steps.
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._git.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICER)
        self.offsets = dict(zip(sizes, accumulate((size + 2 for size in sizes.values()), initial=0), strict=False))

    def has_failed(self) -> bool:
        return bool(self._git.poll())

    def read(self, start: int, end: int, deadline: float) -> bytes:
        """Waits until git has written these bytes. Raises TimeoutError at the deadline."""
        while time.monotonic() < deadline:
            has_ended = self._git.returncode is not None
            if os.fstat(self._file.fileno()).st_size >= end:
                return os.pread(self._file.fileno(), end - start, start)
            if has_ended:
                raise SearchFailed(NOT_WRITTEN)
            if self._git.poll() is None:
                time.sleep(_POLL_SECONDS)
        raise TimeoutError


_in_use = weakref.WeakSet[BlobFile]()
_lock = threading.Lock()


def files_with(repo: Repo, sizes: Mapping[str, int]) -> dict[str, BlobFile]:
    """A file for each of these blobs. Git unpacks only those that no file in use holds: commits share most of them."""
    found: dict[str, BlobFile] = {}
    left = dict(sizes)
    with _lock:
        largest = sorted((each for each in _in_use if each.repo is repo), key=lambda each: -len(each.offsets))
        for file in largest[:_MAX_SHARED_FILES]:
            shared = left.keys() & file.offsets.keys()
            if sum(map(left.__getitem__, shared)) >= _MIN_SHARED_BYTES and not file.has_failed():
                found |= dict.fromkeys(shared, file)
                left = {blob: size for blob, size in left.items() if blob not in shared}
        if left:
            _in_use.add(file := BlobFile(repo, left))
            found |= dict.fromkeys(left, file)
    return found


def _stop(git: subprocess.Popen[bytes]) -> None:
    with git:
        git.kill()
