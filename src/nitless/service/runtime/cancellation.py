"""Stop a job from any process. The job itself cleans up, and keeps its partition until it has."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar, cast

from nitless.core.reason import Reason
from nitless.forges.protocols import Forge
from nitless.store import checkpoints
from nitless.store.database import Store

T = TypeVar("T")

POLL_SECONDS = 0.5
_READS = frozenset({"me", "source", "pull", "comments", "reviews", "threads", "dislikers", "can_write", "linked_issue"})


class JobCancelled(Exception):
    """The job must stop, as after a call to `checkpoints.ask_to_stop`."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Cancellations:
    """Tells the jobs of this process when they are asked to stop."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stop_requests: dict[str, asyncio.Future[Reason]] = {}

    async def guard(self, job: str, work: Coroutine[None, None, T]) -> T:
        """The result of `work`. If the job is stopped first, `work` is cancelled and this raises."""
        stop_request = self._stop_requests[job] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(work)
        try:
            await asyncio.wait((task, stop_request), return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._stop_requests[job]
            task.cancel()
            await asyncio.wait((task,))
        if task.cancelled():
            raise JobCancelled(stop_request.result())
        return task.result()

    async def check(self, job: str) -> None:
        """Raises if the job was asked to stop. Call it before a write: `guard` only looks twice a second."""
        if reason := (await self._store.read(checkpoints.asked_to_stop, [job])).get(job):
            raise JobCancelled(reason)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._stop_requests:
                for job, reason in (
                    await self._store.read(checkpoints.asked_to_stop, list(self._stop_requests))
                ).items():
                    if (stop_request := self._stop_requests.get(job)) and not stop_request.done():
                        stop_request.set_result(reason)


def checking(forge: Forge, check: Callable[[], Awaitable[None]]) -> Forge:
    """The same forge, but `check` runs before each call that is not a known read. So it covers every write."""
    return cast(Forge, _CheckedForge(forge, check))


class _CheckedForge:
    def __init__(self, forge: Forge, check: Callable[[], Awaitable[None]]) -> None:
        self._forge, self._check = forge, check

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._forge, name)
        if name in _READS or not inspect.iscoroutinefunction(member):
            return member

        async def checked(*args: Any, **kwargs: Any) -> Any:
            await self._check()
            return await member(*args, **kwargs)

        return checked
