"""A fresh sandbox that holds one commit. Checks and proofs run here, with no route to the forge or the model."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from nitless.broker.server import Broker
from nitless.core.text import clip
from nitless.git.checkout import export
from nitless.git.repo import Repo
from nitless.sandbox.base import CommandResult, Sandbox
from nitless.sandbox.choose import Backend

OUTPUT_BYTES = 8_000


class Workspace:
    """A sandbox with a checkout. When a command fails, its output also names the hosts that the broker refused."""

    def __init__(self, sandbox: Sandbox, broker: Broker) -> None:
        self.sandbox, self._broker = sandbox, broker

    async def set_up(self) -> CommandResult | None:
        command = as_script(self.sandbox.settings.setup)
        return await self.run(command) if command else None

    async def overwrite(self, path: str, text: str) -> None:
        """The file keeps its mode."""
        await self.sandbox.run('cat >"./$FILE"', env={"FILE": path}, stdin=text.encode(), seconds=60)

    async def run(self, command: str, seconds: float | None = None, keep_bytes: int = OUTPUT_BYTES) -> CommandResult:
        """As in most CI systems, the first line of a script that fails ends it."""
        seconds = seconds or self.sandbox.settings.check_timeout_seconds
        self._broker.refusals.clear()
        result = await self.sandbox.run(f"set -e; {command}", seconds=seconds, keep_bytes=keep_bytes)
        if result.ok or not self._broker.refusals:
            return result
        return CommandResult(
            result.status, f"{result.output}\n[{clip(' '.join(self._broker.refusals), 600)}]", result.stopped
        )


def as_script(setting: str) -> str:
    return setting.replace("\r\n", "\n").strip()


@contextlib.asynccontextmanager
async def open_workspace(backend: Backend, repo: Repo, commit: str) -> AsyncIterator[Workspace]:
    hosts = backend.settings.sandbox_hosts
    async with Broker(hosts) as broker, backend.open(broker if hosts else None) as sandbox:
        with await asyncio.to_thread(export, repo, commit, backend.settings) as archive:
            await sandbox.unpack(archive)
        yield Workspace(sandbox, broker)
