"""Post a review while other runs may be posting on the same pull request.

No forge can edit a comment on the condition that it is unchanged. So each run looks again after it writes, and
repairs what was overwritten.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from nitless.core.errors import ForgeError
from nitless.publish.concurrent_runs import merge_concurrent_run
from nitless.publish.history import PullRecord
from nitless.publish.plan import ReviewOutcome
from nitless.publish.publisher import Publisher, PublishResult

log = logging.getLogger(__name__)

_MAX_MERGES = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 5


class ConcurrentPublisher:
    """Publishes one outcome. `outcome` and `record` then also hold what other runs have posted."""

    def __init__(
        self,
        outcome: ReviewOutcome,
        record: PullRecord,
        new_publisher: Callable[[ReviewOutcome, PullRecord], Publisher],
        read_record: Callable[[], Awaitable[PullRecord]],
    ) -> None:
        self.outcome, self.record = outcome, record
        self._new_publisher, self._read_record = new_publisher, read_record
        self._own, self._publisher = outcome, new_publisher(outcome, record)
        self._merged: tuple[frozenset[str], frozenset[str]] | None = None

    async def publish(self) -> PublishResult:
        delivered = await self._publisher.publish()
        await self.merge_other_runs()
        return delivered

    async def merge_other_runs(self) -> None:
        try:
            for _ in range(_MAX_MERGES):
                began = time.monotonic()
                if not (await self._publisher.has_met_a_rival() and await self._merge()):
                    return
                # Another run may have read before our write, and needs about as long as we did to overwrite it.
                await asyncio.sleep(min(max(time.monotonic() - began, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        except ForgeError as error:
            log.warning("The review is posted, but a run at the same time may have repeated some of it: %s", error)

    async def _merge(self) -> bool:
        """False if the pull request already shows all that this run knows. Otherwise two runs would write in turns."""
        record = await self._read_record()
        ledger = self._own.record.ledger.plus([*self.record.ledger.recent, *record.ledger.recent, self._own.spend])
        self._own = replace(self._own, record=replace(self._own.record, ledger=ledger))
        self.outcome, self.record = merge_concurrent_run(self._own, record)
        self._publisher = self._new_publisher(self.outcome, self.record)
        posted = frozenset(entry.fingerprint for entry in self.record.entries)
        findings = posted, frozenset(finding.fingerprint for finding in self.outcome.report.open_findings)
        has_every_cost = set(ledger.recent) <= set(record.ledger.recent)
        if findings == self._merged and has_every_cost and not self.record.surplus:
            return False
        self._merged = findings
        await self._publisher.publish()
        return True
