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
    """Silence is counted in our own beats, so a database outage makes nobody look dead."""

    def __init__(self, store: Store, queue: Queue, timeout: float) -> None:
        self.worker = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._store, self._queue, self._interval = store, queue, timeout / MISSED_BEATS
        self._silences: dict[str, tuple[int, int]] = {}  # The last beat seen, and for how many of ours.
        self._given_up = asyncio.Event()

    async def join(self, *, alone: bool) -> None:
        """A worker that knows it is `alone` need not wait to see who is dead."""
        await self._store.write(workers.join, self.worker)
        if alone:
            for other in await self._store.read(workers.others, self.worker):
                await self._store.write(workers.mark_dead, other)

    async def confirm(self) -> None:
        """Call before writing to a forge. Never returns if our jobs went to another worker while we stood still."""
        if not await self._store.write(workers.heartbeat, self.worker):
            self._given_up.set()
            await asyncio.Future()

    async def keep_up(self) -> None:
        while not self._given_up.is_set() and await self._store.write(workers.heartbeat, self.worker):
            with suppress(StoreError):  # The next beat waits for the database.
                await self._look_around()
                await self._queue.restart_stranded(self.worker)
            await asyncio.sleep(self._interval)
        raise NitlessError("This worker stood still for too long, and the others took its jobs. Start it again.")

    async def _look_around(self) -> None:
        """Whoever holds a job and is not known to be alive loses it, even a worker that we had long forgotten."""
        busy = await self._queue.busy_workers()
        others = await self._store.read(workers.others, self.worker)
        for other in busy - {self.worker}:
            if others.get(other) is None:
                jobs = await self._queue.take_over(other)
                log.info("took over from a worker that is gone", extra={"worker": other, "jobs": jobs})
        await self._count_silences(others)

    async def _count_silences(self, others: dict[str, int | None]) -> None:
        silences = {}
        for other, beats in others.items():
            if beats is None:
                await self._store.write(workers.forget, other)
                continue
            last_beats, missed = self._silences.get(other, (None, 0))
            missed = missed + 1 if beats == last_beats else 0
            silences[other] = (beats, missed)
            if missed >= MISSED_BEATS:
                await self._store.write(workers.mark_dead, other, unless_past=beats)
        self._silences = silences
