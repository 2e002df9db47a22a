"""Events share a read, but never one that began before they arrived."""

import asyncio
import itertools

import pytest

from nitless.core.errors import ForgeError
from nitless.service.runtime import shared_reads
from nitless.service.runtime.shared_reads import SharedReads
from nitless.store.event_log import Backlog


@pytest.fixture
def read(monkeypatch):
    """`read(event, newest)` gives the number of the request that answered."""
    monkeypatch.setattr(shared_reads, "FRESH_SECONDS", 3600)
    reads, numbers = SharedReads(), itertools.count(1)

    async def request(fails):
        number = next(numbers)
        if fails:
            raise ForgeError("failed")
        return number

    return lambda event=1, newest=5, fails=False: reads.read("key", Backlog(0, event, newest), lambda: request(fails))


async def test_a_read_serves_only_earlier_events_and_not_for_long(read, monkeypatch):
    assert [*await asyncio.gather(read(), read()), await read(5, 9), await read(6, 9)] == [1, 1, 1, 2]
    monkeypatch.setattr(shared_reads, "FRESH_SECONDS", 0)
    assert await read() == 3


async def test_a_failed_read_is_made_again(read):
    with pytest.raises(ForgeError):
        await read(fails=True)
    assert await read() == 2
