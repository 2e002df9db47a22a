"""Post a review while other runs may be posting on the same pull request.

No forge can edit a comment on the condition that it is unchanged. So each run looks again after it writes, and
repairs what was overwritten.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from nitless.core.errors import ForgeError
from nitless.core.finding import Finding
from nitless.core.pulls import Comment
from nitless.core.report import Report, Usage
from nitless.publish.history import FindingEntry, PullRecord, precedence
from nitless.publish.plan import ReviewOutcome
from nitless.publish.publisher import Publisher, PublishResult
from nitless.review.findings.dedupe import is_duplicate, match_earlier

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

    async def publish(self, listed: Sequence[Comment] | None) -> PublishResult:
        """`listed` is as for `Publisher.publish`."""
        began = time.monotonic()
        delivered = await self._publisher.publish(listed)
        # Another run may overwrite our edit of the status comment, and with it the only record of our cost.
        if self.record.status and self._own.spend.charged:
            await wait_for_slower_runs(began)
        await self.merge_other_runs()
        return delivered

    async def merge_other_runs(self) -> None:
        try:
            for _ in range(_MAX_MERGES):
                began = time.monotonic()
                if not (await self._publisher.concurrent_run_posted() and await self._merge()):
                    return
                await wait_for_slower_runs(began)
        except ForgeError as error:
            log.warning("The review is posted, but a run at the same time may have repeated some of it: %s", error)

    async def _merge(self) -> bool:
        """Publishes again with what other runs have posted.

        Returns False, and writes nothing, if there is nothing to add. Otherwise two runs would keep answering each
        other.
        """
        record = await self._read_record()
        state = self._own.record.state.plus([*self.record.state.latest, *record.state.latest, self._own.spend])
        self._own = replace(self._own, record=replace(self._own.record, state=state))
        self.outcome, self.record = merge_concurrent_run(self._own, record)
        self._publisher = self._new_publisher(self.outcome, self.record)
        posted = frozenset(entry.fingerprint for entry in self.record.entries)
        findings = posted, frozenset(finding.fingerprint for finding in self.outcome.report.open_findings)
        has_every_cost = set(state.latest) <= set(record.state.recent)
        if findings == self._merged and has_every_cost and not self.record.surplus:
            return False
        self._merged = findings
        await self._publisher.publish()
        return True


async def wait_for_slower_runs(began: float) -> None:
    """Waits about as long as our own posting took: a run that read before our write needs that long to overwrite it."""
    await asyncio.sleep(min(max(time.monotonic() - began, _SHORTEST_PAUSE), _LONGEST_PAUSE))


async def store_spend(
    usage: Usage,
    run: str,
    new_publisher: Callable[[ReviewOutcome, PullRecord], Publisher],
    read_record: Callable[[], Awaitable[PullRecord]],
) -> None:
    """Adds the cost of a run that posts no review to the status comment, and again if another run overwrites it."""
    for _ in range(_MAX_MERGES):
        began, record = time.monotonic(), await read_record()
        if any(spend.run == run for spend in record.state.recent):
            return
        outcome = ReviewOutcome(report=Report(status="skipped", usage=usage), record=record, run=run)
        await new_publisher(outcome, record).record_spend()
        await wait_for_slower_runs(began)


def merge_concurrent_run(outcome: ReviewOutcome, record: PullRecord) -> tuple[ReviewOutcome, PullRecord]:
    """Adds what other runs posted, as the newer `record` shows. Of two comments on one defect, the later is deleted."""
    report = outcome.report
    entries = {entry.fingerprint: entry for entry in record.entries}
    known = {entry.fingerprint for entry in outcome.record.entries} | {f.fingerprint for f in report.open_findings}
    theirs = {name: entry for name, entry in entries.items() if name not in known}
    findings, placements, surplus = list(report.findings), dict(outcome.placements), list(record.surplus)
    for index, duplicate in _duplicates(findings, entries, theirs).items():
        name, their_entry = findings[index].fingerprint, theirs.pop(duplicate.fingerprint)
        if name in entries:
            later = max(entries[name], their_entry, key=precedence)
            del entries[later.fingerprint]
            surplus += [later.comment] if later.comment and later.is_disposable else []
        if duplicate.fingerprint in entries:
            findings[index] = replace(findings[index], fingerprint=duplicate.fingerprint)
            placements |= {duplicate.fingerprint: placements[name]} if name in placements else {}
    report = replace(
        report,
        findings=tuple(findings),
        still_open=(*report.still_open, *_open(theirs, shown=True)),
        withheld=(*report.withheld, *_open(theirs, shown=False)),
    )
    if report.any_open(outcome.block_on):
        report = replace(report, verdict="request_changes")
    return (
        replace(outcome, report=report, placements=placements),
        replace(record, entries=tuple(entries.values()), surplus=tuple(surplus)),
    )


def _duplicates(
    findings: list[Finding], entries: dict[str, FindingEntry], theirs: dict[str, FindingEntry]
) -> dict[int, Finding]:
    """The other run's finding that each of ours repeats, by our index.

    If ours has a comment already, the other run may have posted it, so only a strict duplicate counts.
    """
    pairs = match_earlier(findings, [entry.posted.finding for entry in theirs.values()])
    return {
        index: duplicate
        for index, duplicate in pairs.items()
        if (name := findings[index].fingerprint) not in entries or is_duplicate(entries[name].posted.finding, duplicate)
    }


def _open(entries: dict[str, FindingEntry], *, shown: bool) -> list[Finding]:
    posted = (entry.posted for entry in entries.values())
    return [each.finding for each in posted if each.state == "open" and each.trusted and each.shown == shown]
