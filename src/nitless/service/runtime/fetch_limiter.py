"""Limit how many reviews fetch and search at once, so that hundreds can wait on a model in little memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from nitless.core.pulls import RepoRef


class FetchLimiter:
    """A pool of slots. One repository gets at most half, so that its slow clone cannot hold up the others."""

    def __init__(self, slots: int) -> None:
        self._all, self._share = asyncio.Semaphore(slots), max(slots // 2, 1)
        self._by_repo: WeakValueDictionary[RepoRef, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, repo: RepoRef) -> AsyncIterator[Callable[[], None]]:
        """Yields a function that releases the slot early."""
        with ExitStack() as held:
            for semaphore in (self._by_repo.setdefault(repo, asyncio.Semaphore(self._share)), self._all):
                await semaphore.acquire()
                held.callback(semaphore.release)
            yield held.close
