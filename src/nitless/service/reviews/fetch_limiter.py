"""Few reviews fetch and search at once, so that hundreds can wait on a model in little memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from nitless.core.pulls import RepoRef


class FetchLimiter:
    """One repository gets half of the places at most: its slow clone must not hold up the others."""

    def __init__(self, places: int) -> None:
        self._all, self._share = asyncio.Semaphore(places), max(places // 2, 1)
        self._by_repo: WeakValueDictionary[RepoRef, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def place(self, repo: RepoRef) -> AsyncIterator[Callable[[], None]]:
        """Yields a function that gives the place up early."""
        with ExitStack() as held:
            for semaphore in (self._by_repo.setdefault(repo, asyncio.Semaphore(self._share)), self._all):
                await semaphore.acquire()
                held.callback(semaphore.release)
            yield held.close
