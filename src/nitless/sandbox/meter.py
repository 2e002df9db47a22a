"""How much memory a bubblewrap sandbox holds, read from outside through its own /proc."""

import os
import re
from collections.abc import Sequence

_BYTES_PER_FILE = 1024  # What the kernel keeps for a file, even an empty one.
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


class Meter:
    """Takes over the descriptors of the sandbox's /proc and of its writable folders."""

    def __init__(self, proc: int, folders: Sequence[int]) -> None:
        self._proc = proc
        self._folders = folders

    def exceeds(self, limit: int) -> bool:
        room = limit - sum(_held_by_files(os.fstatvfs(folder)) for folder in self._folders)
        pids = [entry.name for entry in os.scandir(self._proc) if entry.name.isdigit()]
        resident = {pid: self._read(f"{pid}/status", _RESIDENT) for pid in pids}
        if sum(resident.values()) <= room:
            return False
        # Forked workers share most of their pages. Counting each page once is slow, so it comes second.
        return sum(self._read(f"{pid}/smaps_rollup", _SHARE) or size for pid, size in resident.items()) > room

    def close(self) -> None:
        for fd in (self._proc, *self._folders):
            os.close(fd)

    def _read(self, name: str, sizes: re.Pattern[bytes]) -> int:
        try:
            with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=self._proc), "rb") as file:
                return 1024 * sum(map(int, sizes.findall(file.read())))
        except OSError:  # The process has ended, or keeps its maps private.
            return 0


def _held_by_files(usage: os.statvfs_result) -> int:
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * _BYTES_PER_FILE
