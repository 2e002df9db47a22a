"""How much memory a bubblewrap sandbox holds, read from outside through its own /proc."""

import heapq
import os
import re
import struct
import threading
from collections import deque
from collections.abc import Collection, Iterable, Sequence

IPC_TABLES = ("/proc/sysvipc/shm", "/proc/sysvipc/msg", "/proc/sysvipc/sem")

_BYTES_PER_FILE = 1024  # What the kernel keeps for a file, even an empty one.
_BYTES_PER_DESCRIPTOR = 8192  # What a pipe holds once its user is past the kernel's allowance for pipes.
_FREE_DESCRIPTORS = 256  # A shell's table is this large.
_BYTES_PER_SOCKET = 2**18  # What a local socket buffers. The seccomp filter keeps a program from asking for more.
_FREE_SOCKETS = 64
_TCP_IN_USE = re.compile(rb"^TCP6?: inuse (\d+)", re.MULTILINE)
_TCP_QUEUES = re.compile(rb" ([0-9A-F]{8}):([0-9A-F]{8}) ")
_SOCKETS = re.compile(rb"^sockets: used (\d+)", re.MULTILINE)
# System V objects outlive every process. These are the columns of their tables that stand for memory, in bytes each.
_IPC_COLUMNS = {"rss": 1, "swap": 1, "cbytes": 1, "qnum": 128, "nsems": 64}
_DESCRIPTORS = re.compile(rb"^FDSize:\s+(\d+)", re.MULTILINE)
_SIZES = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_SHARED_MAPPING = re.compile(rb"^\S+ ...s \S+ \S+ (\d+) +(?:/dev/zero|\[anon_shmem)", re.MULTILINE)
_READINGS_TO_APPEAR = 10  # A mapping shows in /proc a moment after it was asked for.


class MemoryMeter:
    """A thread-safe gauge of one sandbox's memory use. It owns the descriptors that it is given."""

    def __init__(self, sizes: int, proc: int, tables: Sequence[int], folders: Sequence[int]) -> None:
        self._sizes, self._proc, self._tables, self._folders = sizes, proc, tables, folders
        self._shared = _SharedMemory(sizes)
        self._lock, self._is_closed = threading.Lock(), False

    def exceeds(self, limit: int) -> bool:
        with self._lock:
            if self._is_closed:
                return False
            remaining = limit - sum(_held_by_files(os.fstatvfs(folder)) for folder in self._folders)
            remaining -= sum(map(_held_by_ipc, self._tables)) + self._held_by_sockets()
            statuses = dict(map(self._status, self._ids_in(".")))
            remaining -= sum(map(_held_by_descriptors, statuses.values())) + _total(statuses.values(), b"VmPTE")
            shared = self._shared.held(self._read(f"{process}/maps") for process in statuses)

            def is_over(reports: Collection[bytes]) -> bool:
                private = _total(reports, b"RssAnon", b"VmSwap", b"Pss_Anon", b"SwapPss")
                return private + max(shared, _total(reports, b"RssShmem", b"Pss_Shmem")) > remaining

            # Forked workers share most of their pages. Counting each page only once is slow, so do that only if the
            # quick sum is over the limit.
            return is_over(statuses.values()) and is_over([self._share_of(process) for process in statuses])

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for fd in (self._sizes, self._proc, *self._tables, *self._folders):
                os.close(fd)

    def _status(self, pid: str) -> tuple[str, bytes]:
        """A process's folder in /proc, and its status. If its first thread has ended, another thread's are used."""
        if b"RssAnon:" in (status := self._read(f"{pid}/status")):
            return pid, status
        threads = (f"{pid}/task/{thread}" for thread in self._ids_in(f"{pid}/task"))
        statuses = ((thread, self._read(f"{thread}/status")) for thread in threads)
        return next((each for each in statuses if b"RssAnon:" in each[1]), (pid, b""))

    def _share_of(self, process: str) -> bytes:
        rollup = self._read(f"{process}/smaps_rollup")
        return rollup if b"Pss_Anon:" in rollup else self._read(f"{process}/status")

    def _held_by_sockets(self) -> int:
        """Each socket's buffer counts as full. The kernel lets those of TCP grow, so their contents count too."""
        counts = self._read("1/net/sockstat") + self._read("1/net/sockstat6")
        held = sum(max(int(used) - _FREE_SOCKETS, 0) for used in _SOCKETS.findall(counts)) * _BYTES_PER_SOCKET
        # One TCP socket is the broker's. The tables are slow to read.
        if sum(map(int, _TCP_IN_USE.findall(counts))) > 1:
            queues = _TCP_QUEUES.findall(self._read("1/net/tcp") + self._read("1/net/tcp6"))
            held += sum(int(size, 16) for pair in queues for size in pair)
        return held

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


class _SharedMemory:
    """Anonymous shared memory. The kernel keeps all of a mapping while any page is mapped, and /proc shows only those.

    So each counts in full. init.py reports the sizes that programs ask for, but cannot say which mapping got which.
    """

    def __init__(self, sizes: int) -> None:
        os.set_blocking(sizes, False)
        self._sizes = sizes
        self._recent: deque[tuple[int, ...]] = deque(maxlen=_READINGS_TO_APPEAR)  # The sizes read at each reading.
        self._candidates: dict[bytes, list[tuple[int, ...]]] = {}  # By inode: the readings that hold its size.

    def held(self, maps: Iterable[bytes]) -> int:
        """An upper bound: the largest sizes that the mappings in use may have."""
        self._recent.append(self._new_sizes())
        if not (self._candidates or any(self._recent)):
            return 0
        inodes = {inode for text in maps for inode in _SHARED_MAPPING.findall(text)}
        self._recent[-1] += self._new_sizes()
        self._candidates = {inode: self._candidates.get(inode) or list(self._recent) for inode in inodes}
        readings = {id(sizes): sizes for candidates in self._candidates.values() for sizes in candidates}
        return sum(heapq.nlargest(len(inodes), (size for sizes in readings.values() for size in sizes)))

    def _new_sizes(self) -> tuple[int, ...]:
        try:
            return tuple(size for (size,) in struct.iter_unpack("Q", os.read(self._sizes, 2**16)))
        except BlockingIOError:
            return ()


def _total(reports: Iterable[bytes], *names: bytes) -> int:
    return 1024 * sum(int(size) for report in reports for name, size in _SIZES.findall(report) if name in names)


def _held_by_descriptors(status: bytes) -> int:
    """Count each descriptor slot as a full pipe, since only the size of the table can always be read."""
    return sum(max(int(slots) - _FREE_DESCRIPTORS, 0) for slots in _DESCRIPTORS.findall(status)) * _BYTES_PER_DESCRIPTOR


def _held_by_ipc(table: int) -> int:
    with open(table, closefd=False) as file:
        file.seek(0)
        names = file.readline().split()
        cells = (cell for row in file for cell in zip(names, row.split(), strict=False))
        return sum(int(value) * _IPC_COLUMNS[name] for name, value in cells if name in _IPC_COLUMNS)


def _held_by_files(usage: os.statvfs_result) -> int:
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * _BYTES_PER_FILE
