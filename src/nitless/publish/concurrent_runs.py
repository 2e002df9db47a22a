"""Take in what another run has posted since this one began, so that the two end with one of each. No I/O."""

from msgspec.structs import replace

from nitless.core.finding import Finding
from nitless.publish.history import FindingEntry, PullRecord, precedence
from nitless.publish.plan import ReviewOutcome
from nitless.review.findings.dedupe import is_duplicate, match_earlier


def merge_concurrent_run(outcome: ReviewOutcome, record: PullRecord) -> tuple[ReviewOutcome, PullRecord]:
    """`record` is newer than the outcome's. Of two comments on one defect, the later becomes surplus."""
    report = outcome.report
    entries = {entry.fingerprint: entry for entry in record.entries}
    known = {entry.fingerprint for entry in outcome.record.entries} | {f.fingerprint for f in report.open_findings}
    theirs = {name: entry for name, entry in entries.items() if name not in known}
    findings, placements, surplus = list(report.findings), dict(outcome.placements), list(record.surplus)
    for index, twin in _twins(findings, entries, theirs).items():
        name, their_entry = findings[index].fingerprint, theirs.pop(twin.fingerprint)
        if name in entries:
            later = max(entries[name], their_entry, key=precedence)
            del entries[later.fingerprint]
            surplus += [later.comment] if later.comment and later.is_disposable else []
        if twin.fingerprint in entries:
            findings[index] = replace(findings[index], fingerprint=twin.fingerprint)
            placements |= {twin.fingerprint: placements[name]} if name in placements else {}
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


def _twins(
    findings: list[Finding], entries: dict[str, FindingEntry], theirs: dict[str, FindingEntry]
) -> dict[int, Finding]:
    """Their finding that each of ours repeats, by index.

    One that has a comment already may have it from them. So it is paired only with what they would have merged it with.
    """
    pairs = match_earlier(findings, [entry.posted.finding for entry in theirs.values()])
    return {
        index: twin
        for index, twin in pairs.items()
        if (name := findings[index].fingerprint) not in entries or is_duplicate(entries[name].posted.finding, twin)
    }


def _open(entries: dict[str, FindingEntry], *, shown: bool) -> list[Finding]:
    posted = (entry.posted for entry in entries.values())
    return [each.finding for each in posted if each.state == "open" and each.trusted and each.shown == shown]
