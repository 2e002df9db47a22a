"""Ways to run a coroutine: past a cancellation, or while something watches it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TypeVar

T = TypeVar("T")


async def run_to_end(work: Coroutine[None, None, None]) -> None:
    """If the caller is cancelled meanwhile, `work` is finished first."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.shield(task)
        raise


async def run_polled(work: Coroutine[None, None, T], poll: Callable[[], Awaitable[None]], seconds: float = 1) -> T:
    """Call `poll` at intervals until `work` ends. If `poll` raises, `work` is cancelled."""
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=seconds))[0]:
            await poll()
    finally:
        task.cancel()
        await asyncio.wait([task])
    return task.result()
