"""How much memory a bubblewrap sandbox holds, read from outside through its own /proc."""

import os
import re
import threading
from collections.abc import Sequence

IPC_TABLES = ("/proc/sysvipc/shm", "/proc/sysvipc/msg", "/proc/sysvipc/sem")

_BYTES_PER_FILE = 1024  # What the kernel keeps for a file, even an empty one.
_BYTES_PER_DESCRIPTOR = 8192  # What a pipe holds once its user is past the kernel's allowance for pipes.
_FREE_DESCRIPTORS = 256  # A shell's table is this large.
_BYTES_PER_SOCKET = 2**18  # What a local socket buffers, unless a program asks for more.
_FREE_SOCKETS = 64
_SOCKETS = re.compile(rb"^sockets: used (\d+)", re.MULTILINE)
# System V objects outlive every process. These are the columns of their tables that stand for memory, in bytes each.
_IPC_COLUMNS = {"rss": 1, "swap": 1, "cbytes": 1, "qnum": 128, "nsems": 64}
_DESCRIPTORS = re.compile(rb"^FDSize:\s+(\d+)", re.MULTILINE)
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


class MemoryMeter:
    """A thread-safe gauge of one sandbox's memory use. It owns the descriptors that it is given."""

    def __init__(self, proc: int, tables: Sequence[int], folders: Sequence[int]) -> None:
        self._proc, self._tables, self._folders = proc, tables, folders
        self._lock, self._is_closed = threading.Lock(), False

    def exceeds(self, limit: int) -> bool:
        with self._lock:
            if self._is_closed:
                return False
            remaining = limit - sum(_held_by_files(os.fstatvfs(folder)) for folder in self._folders)
            remaining -= sum(map(_held_by_ipc, self._tables)) + _held_by_sockets(self._read("1/net/sockstat"))
            statuses = {pid: self._status(pid) for pid in self._ids_in(".")}
            remaining -= sum(map(_held_by_descriptors, statuses.values()))
            resident = {pid: _size(status, _RESIDENT) for pid, status in statuses.items()}
            if sum(resident.values()) <= remaining:
                return False
            # Forked workers share most of their pages. Counting each page once is slow, so it comes second.
            shares = (
                _size(self._read(f"{pid}/smaps_rollup"), _PROPORTIONAL) or _size(self._status(pid), _RESIDENT)
                for pid in resident
            )
            return sum(shares) > remaining

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for fd in (self._proc, *self._tables, *self._folders):
                os.close(fd)

    def _status(self, pid: str) -> bytes:
        """A process whose first thread has ended shows its memory only through the others."""
        if _RESIDENT.search(status := self._read(f"{pid}/status")):
            return status
        statuses = (self._read(f"{pid}/task/{thread}/status") for thread in self._ids_in(f"{pid}/task"))
        return next(filter(_RESIDENT.search, statuses), b"")

    def _ids_in(self, name: str) -> list[str]:
        try:
            folder = os.open(name, os.O_RDONLY, dir_fd=self._proc)
            try:
                return [entry.name for entry in os.scandir(folder) if entry.name.isdigit()]
            finally:
                os.close(folder)
        except (FileNotFoundError, ProcessLookupError):
            return []

    def _read(self, name: str) -> bytes:
        try:
            with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=self._proc), "rb") as file:
                return file.read()
        except (FileNotFoundError, ProcessLookupError, PermissionError):  # It has ended, or keeps its maps private.
            return b""


def _size(text: bytes, kilobytes: re.Pattern[bytes]) -> int:
    return 1024 * sum(map(int, kilobytes.findall(text)))


def _held_by_descriptors(status: bytes) -> int:
    """Count each descriptor slot as a full pipe, since only the size of the table can always be read."""
    return sum(max(int(slots) - _FREE_DESCRIPTORS, 0) for slots in _DESCRIPTORS.findall(status)) * _BYTES_PER_DESCRIPTOR


def _held_by_sockets(sockstat: bytes) -> int:
    """Count each socket's buffer as full."""
    return sum(max(int(used) - _FREE_SOCKETS, 0) for used in _SOCKETS.findall(sockstat)) * _BYTES_PER_SOCKET


def _held_by_ipc(table: int) -> int:
    with open(table, closefd=False) as file:
        file.seek(0)
        names = file.readline().split()
        cells = (cell for row in file for cell in zip(names, row.split(), strict=False))
        return sum(int(value) * _IPC_COLUMNS[name] for name, value in cells if name in _IPC_COLUMNS)


def _held_by_files(usage: os.statvfs_result) -> int:
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * _BYTES_PER_FILE
