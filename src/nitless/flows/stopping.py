"""Run a door's work so that SIGTERM, like Ctrl-C, lets it clean up."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


def run_until_stopped(work: Awaitable[T]) -> T:
    async def run() -> T:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
        return await work

    return asyncio.run(run())
