"""Decide what to write, from a report and what the pull request already holds. No I/O."""

import hashlib
import secrets
import time

from msgspec import Struct, field
from msgspec.structs import replace

from nitless.core.finding import Finding, Severity, by_severity, rank
from nitless.core.gate import decide_check, left_unread
from nitless.core.pulls import PostedReview, Pull
from nitless.core.report import Report, Verdict
from nitless.publish.anchors import Placement
from nitless.publish.history import FindingEntry, PullRecord
from nitless.publish.marker_formats import Checked, LastRun, RunSpend, StoredFinding

MAX_INLINE = 60
MAX_STANDALONE = 10


def new_run_id() -> str:
    return secrets.token_hex(4)


class Thresholds(Struct, frozen=True):
    """The severities that decide how prominently a finding is shown."""

    inline: Severity = "medium"
    blocking: tuple[Severity, ...] = ()  # Those that fail the check or request changes.

    def blocks(self, finding: Finding) -> bool:
        return any(map(finding.reaches, self.blocking))

    def folds(self, finding: Finding) -> bool:
        return rank(finding.severity) < rank(self.inline) and not self.blocks(finding)


class ReviewOutcome(Struct, frozen=True, kw_only=True):
    """A finished review and all that posting it needs. It holds no secret, so it can be saved."""

    report: Report
    record: PullRecord
    placements: dict[str, Placement] = {}
    posts_verdict: bool = False
    block_on: Severity = "high"
    fail_on: Severity | None = None
    run: str = field(default_factory=new_run_id)
    inline_severity: Severity = "medium"
    answer: str = ""  # A reply to whoever asked for the review.
    may_approve: bool = False  # Whether we could approve if no finding stood in the way.

    @property
    def last_run(self) -> LastRun:
        return replace(
            LastRun.of(self.run, self.report),
            may_approve=self.may_approve,
            posts_verdict=self.posts_verdict,
            block_on=self.block_on,
            inline_severity=self.inline_severity,
        )

    @property
    def thresholds(self) -> Thresholds:
        blocking = (self.fail_on, self.block_on if self.posts_verdict else None)
        return Thresholds(self.inline_severity, tuple(filter(None, blocking)))

    def checked(self, pull: Pull, record: PullRecord) -> Checked:
        """An acceptance holds for as long as the head and the target branch stay the same."""
        earlier = record.state.checked if record.state.checked and record.state.checked.covers(pull) else None
        accepted_by = earlier.accepted_by if earlier else ""
        # A run that stopped before the checks says nothing about them.
        was_broken = bool(earlier and earlier.breaks_a_check)
        is_still_broken = was_broken and left_unread(self.report) and not self.report.ran_checks
        return Checked(
            head=pull.head,
            base_branch=pull.base_branch,
            gate="blocked" if is_still_broken else decide_check(self.report, self.fail_on, accepted=bool(accepted_by)),
            since=earlier.since if earlier else int(time.time()),
            fail_on=self.fail_on,
            needs_acceptance=self.fail_on is not None and left_unread(self.report),
            accepted_by=accepted_by,
            breaks_a_check=is_still_broken or self.report.breaks_a_check,
        )

    @property
    def spend(self) -> RunSpend:
        usage = self.report.usage
        return RunSpend(self.run, int(bool(self.report.base)), usage.usd or 0, usage.charged)


class WritePlan(Struct, frozen=True, kw_only=True):
    """The writes that a review needs. A new finding that is not inline or standalone goes in the status comment."""

    inline: list[Finding]
    standalone: list[Finding]
    fixed: list[FindingEntry]
    restated: list[tuple[FindingEntry, Finding]]
    verdict: Verdict | None  # None leaves our earlier verdict as it is.
    superseded: list[PostedReview]


def plan_writes(outcome: ReviewOutcome, record: PullRecord) -> WritePlan:
    report = outcome.report
    entries = {entry.fingerprint: entry for entry in record.entries if entry.comment}
    new = [f for f in by_severity(report.findings) if not f.is_whole_check and f.fingerprint not in entries]
    new = [finding for finding in new if not outcome.thresholds.folds(finding)]
    inline = [finding for finding in new if finding.fingerprint in outcome.placements][:MAX_INLINE]
    standalone = [finding for finding in new if finding not in inline and finding.introduced][:MAX_STANDALONE]
    active = [review for review in record.reviews if review.verdict != "comment" and not review.dismissed]
    verdict, superseded = _verdict(outcome, active)
    fixed = [entries[finding.fingerprint] for finding in report.fixed if finding.fingerprint in entries]
    still_open = [(entries[f.fingerprint], f) for f in report.still_open if f.fingerprint in entries]
    # Another run posted these findings with markers that we cannot verify. Sign them again so that they stay open.
    taken_over = [(entries[f.fingerprint], f) for f in report.findings if f.fingerprint in entries]
    still_open += [(entry, finding) for entry, finding in taken_over if not entry.posted.trusted]
    return WritePlan(
        inline=inline,
        standalone=standalone,
        fixed=[entry for entry in fixed if entry.posted.state != "fixed"],
        restated=[(entry, finding) for entry, finding in still_open if _is_outdated(entry, finding)],
        verdict=verdict,
        superseded=superseded,
    )


def review_id(report: Report, verdict: Verdict | None, findings: list[Finding], record: PullRecord) -> str:
    """A hash of the review, so that a repeated run knows what it has posted, followed by its findings' fingerprints."""
    checks = [f"{check.command}{check.base}{check.head}" for check in report.checks]
    earlier = [review.id for review in record.reviews] if verdict else []
    parts = [report.head or "", verdict or "", *(finding.fingerprint for finding in findings), *checks, *earlier]
    name = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
    return " ".join([name, *(finding.fingerprint for finding in findings)])


def _is_outdated(entry: FindingEntry, finding: Finding) -> bool:
    """The finding is back after a fix or a withdrawal, quotes other code now, or needs a marker that verifies."""
    posted, stored = entry.posted, StoredFinding.of(finding)
    has_moved = (stored.file, stored.quote) != (posted.finding.file, posted.finding.quote)
    was_reopened = entry.stuck_resolved and not (entry.thread and entry.thread.resolved_by)
    return posted.state == "fixed" or has_moved or was_reopened or entry.withdrawal is not None or not posted.trusted


def _verdict(outcome: ReviewOutcome, active: list[PostedReview]) -> tuple[Verdict | None, list[PostedReview]]:
    """The verdict to post, and our earlier ones to dismiss. `auto_approve` without `verdicts` posts only approvals."""
    report = outcome.report
    is_empty = report.skip_code in ("no_changes", "nothing_to_review")  # As after a revert: nothing is left to block.
    is_conclusive = report.status == "complete" or is_empty or report.verdict == "request_changes"
    if not ((outcome.posts_verdict or outcome.may_approve) and is_conclusive):
        # A block stays until it is seen to be fixed. An approval holds only for the commit that was read.
        return None, [review for review in active if review.verdict == "approve" and review.head != report.head]
    if not outcome.posts_verdict and report.verdict != "approve":
        return None, [review for review in active if review.verdict == "approve"]
    if not active:
        return (None if report.verdict == "comment" else report.verdict), []
    last = active[-1]
    is_same = last.verdict == report.verdict and (report.verdict != "approve" or last.head == report.head)
    return (None, active[:-1]) if is_same else (report.verdict, active)
