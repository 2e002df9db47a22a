"""End processes together with everything that they started. Children are found through /proc, so only on Linux."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def kill_with_children(pids: Iterable[int]) -> None:
    children: dict[int, list[int]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(process.name))
    pending = list(pids)
    while pending:
        pid = pending.pop()
        pending += children.pop(pid, [])
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def started_by_thread(native_id: int | None) -> list[int]:
    with suppress(OSError):
        return [int(pid) for pid in Path(f"/proc/self/task/{native_id}/children").read_text().split()]
    return []
