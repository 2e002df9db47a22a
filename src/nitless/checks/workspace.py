"""A fresh sandbox that holds one commit. Checks and proofs run here, with no route to the forge or the model."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from nitless.broker.server import Broker
from nitless.core.text import clip
from nitless.git.checkout import export
from nitless.git.repo import Repo
from nitless.sandbox.base import Result, Sandbox
from nitless.sandbox.choose import Backend

OUTPUT_BYTES = 8_000


class Workspace:
    def __init__(self, sandbox: Sandbox, broker: Broker) -> None:
        self.sandbox, self._broker = sandbox, broker

    async def run(self, command: str, seconds: float | None = None) -> Result:
        """As in most CI systems, the first line of a script that fails ends it."""
        seconds = seconds or self.sandbox.settings.check_timeout_seconds
        self._broker.refusals.clear()
        result = await self.sandbox.run(f"set -e; {command}", seconds=seconds, keep_bytes=OUTPUT_BYTES)
        if result.ok or not self._broker.refusals:
            return result
        return Result(result.status, f"{result.output}\n[{clip(' '.join(self._broker.refusals), 600)}]", result.stopped)


@contextlib.asynccontextmanager
async def open_workspace(
    backend: Backend, repo: Repo, commit: str, hide: Callable[[str], bool] | None = None
) -> AsyncIterator[Workspace]:
    hosts = backend.settings.sandbox_hosts
    async with Broker(hosts) as broker, backend.open(broker if hosts else None) as sandbox:
        with await asyncio.to_thread(export, repo, commit, backend.settings, hide=hide) as archive:
            await sandbox.unpack(archive)
        yield Workspace(sandbox, broker)
