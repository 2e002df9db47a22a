"""Workers show that they are alive, and take over the jobs of one that is not."""

import asyncio
import logging
import secrets
import socket
from contextlib import suppress

from nitless.core.errors import NitlessError
from nitless.service.runtime.queue import Queue
from nitless.store import workers
from nitless.store.database import Store, StoreError

log = logging.getLogger(__name__)

MISSED_BEATS = 6


class Heartbeats:
    """This worker's heartbeat, and its watch on the other workers.

    Their missed beats are counted against our own, not the clock, so a database outage makes nobody look dead.
    """

    def __init__(self, store: Store, queue: Queue, timeout: float) -> None:
        self.worker = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._store, self._queue, self._interval = store, queue, timeout / MISSED_BEATS
        self._missed: dict[str, tuple[int, int]] = {}  # By worker: its last beat, and the beats missed since.
        self._declared_dead = asyncio.Event()
        self._is_alone = False

    async def join(self, *, alone: bool) -> None:
        """A worker that knows it is `alone` need not wait to see who is dead."""
        self._is_alone = alone
        await self._store.write(workers.join, self.worker)
        if alone:
            for other in await self._store.read(workers.others, self.worker):
                await self._store.write(workers.mark_dead, other)

    async def confirm(self) -> None:
        """Call before writing to a forge. Never returns if this worker stalled and another took its jobs."""
        if not (self._is_alone or await self._store.write(workers.heartbeat, self.worker)):
            self._declared_dead.set()
            await asyncio.Future()

    async def keep_up(self) -> None:
        while not self._declared_dead.is_set() and await self._store.write(workers.heartbeat, self.worker):
            with suppress(StoreError):  # The next beat waits for the database.
                await self._check_other_workers()
                await self._queue.restart_stranded(self.worker)
            await asyncio.sleep(self._interval)
        raise NitlessError("This worker stalled for too long, and the others took its jobs. Start it again.")

    async def _check_other_workers(self) -> None:
        """Take over the jobs of every worker that is marked dead or is no longer in the table."""
        busy = await self._queue.busy_workers()
        others = await self._store.read(workers.others, self.worker)
        for other in busy - {self.worker}:
            if others.get(other) is None:
                jobs = await self._queue.take_over(other)
                log.info("took over from a worker that is gone", extra={"worker": other, "jobs": jobs})
        await self._count_missed_beats(others)

    async def _count_missed_beats(self, others: dict[str, int | None]) -> None:
        counts = {}
        for other, beats in others.items():
            if beats is None:
                await self._store.write(workers.forget, other)
                continue
            last_beats, missed = self._missed.get(other, (None, 0))
            missed = missed + 1 if beats == last_beats else 0
            counts[other] = (beats, missed)
            if missed >= MISSED_BEATS:
                await self._store.write(workers.mark_dead, other, unless_past=beats)
        self._missed = counts
