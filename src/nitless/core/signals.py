"""Run an entry point's work so that Ctrl-C and SIGTERM let it clean up."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


def run_until_stopped(work: Awaitable[T]) -> T:
    async def run() -> T:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
        return await work

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    return asyncio.run(run())
