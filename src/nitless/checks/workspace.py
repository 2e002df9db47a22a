"""A fresh sandbox that holds one commit. Checks and proofs run here, with no route to the forge or the model."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from nitless.broker.server import Broker
from nitless.config.settings import Settings
from nitless.core.ignore import withheld
from nitless.core.text import clip
from nitless.git.checkout import export, stubs_for
from nitless.git.repo import Repo
from nitless.git.stubs import Stubs
from nitless.sandbox.base import CommandResult, Sandbox
from nitless.sandbox.choose import Backend

OUTPUT_BYTES = 8_000
WITHOUT_HIDDEN = "This output is from a second run, without the files that no model may see."
_LEAVE_OUT = "git update-index -q --refresh; git sparse-checkout reapply"  # Or git would take the files for deleted.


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


async def hidden_stubs(repo: Repo, commit: str, settings: Settings) -> Stubs:
    """What a workspace needs to leave out the files that no model may see. With no `blobs`, it has none to hide."""
    return await asyncio.to_thread(stubs_for, repo, [commit], settings, withheld(settings.ignore))


@contextlib.asynccontextmanager
async def open_workspace(
    backend: Backend, repo: Repo, commit: str, *, with_hidden: bool = True
) -> AsyncIterator[Workspace]:
    hosts = backend.settings.sandbox_hosts
    stubs = Stubs() if with_hidden else await hidden_stubs(repo, commit, backend.settings)
    async with Broker(hosts) as broker, backend.open(broker if hosts else None) as sandbox:
        with await asyncio.to_thread(export, repo, commit, backend.settings, stubs=stubs) as archive:
            await sandbox.unpack(archive)
        if stubs.paths:
            await sandbox.run(_LEAVE_OUT, seconds=60)
        yield Workspace(sandbox, broker)
