"""Rebuild the last run's outcome from the status comment's marker and the findings as they stand now. No I/O."""

import re

from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.gate import left_unread
from nitless.core.pulls import Pull
from nitless.core.reason import Reason
from nitless.core.report import CheckResult, Report, Verdict
from nitless.publish.history import LOST_FINDINGS, PullRecord
from nitless.publish.marker_formats import Checked, LastRun, StatusState
from nitless.publish.plan import ReviewOutcome, new_run_id
from nitless.publish.status_comment import details_divider
from nitless.review.report import without_stale_notices
from nitless.review.verdict import check_finding, verdict

_UNNAMED_CHECK = CheckResult("a check", "pass", "fail")
_DETAILS = re.compile(r"^(?=(?:<details><summary>|\*\*)(?:What this touches|Files: \d))", re.MULTILINE)
_NOT_RUN_AGAIN = "It was not run again, so its earlier result for this commit stands."


def last_outcome(record: PullRecord, checked: Checked, last: LastRun, author: str) -> ReviewOutcome:
    """The author's own dismissal of a blocking finding lifts the block, but earns no approval."""
    state = record.state
    is_read = state.reviewed and state.reviewed.head == checked.head and last.status == "complete"
    report = replace(
        record.history.standing(last.status, Reason.parse(last.reason)),
        head=checked.head,
        summary=last.summary or (state.reviewed.summary if state.reviewed and is_read else ""),
        findings=tuple(check_finding(check) for check in last.checks if check.is_broken),
        notices=last.notices,
        unanswered=last.unanswered,
        checks=last.checks,
        usage=last.usage,
        model=last.model,
        unsure=last.unsure,
    )
    settings = Settings(block_on=last.block_on, auto_approve=last.may_approve)
    may_approve = not record.has_author_closed(author, last.block_on, checked.fail_on)
    decided = verdict(report, settings, may_approve=may_approve)
    return ReviewOutcome(
        report=replace(without_stale_notices(report), reason=report.reason if last.reason else None, verdict=decided),
        record=record,
        posts_verdict=last.posts_verdict,
        block_on=last.block_on,
        fail_on=checked.fail_on,
        run=last.run,
        inline_severity=last.inline_severity,
        may_approve=last.may_approve,
    )


def with_earlier_broken_checks(report: Report, state: StatusState, pull: Pull) -> Report:
    """For a run that skips the checks: those that this head was seen to break stay broken."""
    if not state.breaks_a_check(pull):
        return report
    broken = [check for check in (state.last.checks if state.last else ()) if check.is_broken] or [_UNNAMED_CHECK]
    return replace(
        report,
        checks=tuple(replace(check, output=_NOT_RUN_AGAIN) for check in broken),
        findings=(*map(check_finding, broken), *report.findings),
        verdict="request_changes",
    )


def with_lost_findings(report: Report, record: PullRecord) -> Report:
    """Marks the report as partial if a lost finding was not found again, since that does not show that it is fixed."""
    if left_unread(report) or record.lost <= {finding.fingerprint for finding in report.open_findings}:
        return report
    verdict: Verdict = "comment" if report.verdict == "approve" else report.verdict
    return replace(report, status="partial", reason=Reason.plain(LOST_FINDINGS), verdict=verdict, patch=None)


def with_last_run(record: PullRecord, pull: Pull, settings: Settings, *, may_approve: bool) -> PullRecord:
    """Adds the fields that a marker of release 0.1.0 lacks. The caller has checked that it is for this same change."""
    assert record.status and record.state.reviewed
    last = LastRun(
        run=new_run_id(),
        status="complete",
        unsure=record.state.reviewed.unsure,
        may_approve=may_approve,
        posts_verdict=settings.verdicts,
        block_on=settings.block_on,
        inline_severity=settings.inline_severity,
    )
    checked = Checked(head=pull.head, base_branch=pull.base_branch, gate="unknown", since=0, fail_on=settings.fail_on)
    body = _DETAILS.sub(f"{details_divider(last.run)}\n\n", record.status.body, count=1)
    state = replace(record.state, checked=checked, last=last)
    return replace(record, state=state, status=replace(record.status, body=body))
