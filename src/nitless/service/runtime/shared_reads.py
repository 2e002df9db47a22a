"""Let the events of a burst share one read of the forge."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nitless.store.event_log import Backlog

T = TypeVar("T")

FRESH_SECONDS = 10


@dataclass(frozen=True)
class _Read:
    answer: asyncio.Future[Any]
    after_event: int
    began: float = field(default_factory=time.monotonic)

    def is_usable(self) -> bool:
        has_failed = self.answer.done() and (self.answer.cancelled() or self.answer.exception())
        return not has_failed and time.monotonic() - self.began < FRESH_SECONDS


class SharedReads:
    """A read is shared only with events that were stored before it began, so it is never too old for them.

    Event ids give the order, since the clocks of two hosts may differ.
    """

    def __init__(self) -> None:
        self._reads: dict[Hashable, _Read] = {}

    def has(self, key: Hashable, backlog: Backlog) -> bool:
        """Whether `read` would need no request."""
        self._reads = {name: read for name, read in self._reads.items() if read.is_usable()}
        return key in self._reads and self._reads[key].after_event >= backlog.newest_of_topic

    async def read(self, key: Hashable, backlog: Backlog, request: Callable[[], Awaitable[T]]) -> T:
        if not self.has(key, backlog):
            self._reads[key] = _Read(asyncio.ensure_future(request()), backlog.newest)
        answer: T = await asyncio.shield(self._reads[key].answer)
        return answer
