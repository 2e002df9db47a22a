"""Start and end a sandbox's program on the host, so that a cancelled job leaves none of its processes behind."""

import asyncio
import contextlib
from asyncio.subprocess import Process
from typing import Any

from nitless.core.processes import kill_with_children


async def launch(*argv: str | bytes, **options: Any) -> Process:
    """If asyncio is cancelled during a start, it kills only the program, and then waits for the program's children."""
    starting = asyncio.create_task(asyncio.create_subprocess_exec(*argv, start_new_session=True, **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with contextlib.suppress(OSError):
            await reap(await asyncio.shield(starting))
        raise


async def reap(process: Process) -> None:
    if process.returncode is None:
        kill_with_children([process.pid])
    with contextlib.suppress(TimeoutError):  # A helper that has left its parent may still hold the pipes.
        await asyncio.wait_for(process.communicate(), 2)
