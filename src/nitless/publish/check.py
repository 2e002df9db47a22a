"""What the check shows, and the line in the status comment that says how to get past unread code."""

from nitless.core.finding import Severity
from nitless.core.gate import Gate, decide, left_unread
from nitless.core.pulls import CheckOutcome
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.text import clip
from nitless.policy.triggers import FILTERED
from nitless.publish.markdown import blocks
from nitless.publish.marker_formats import Checked
from nitless.publish.sanitise import code_span, prose
from nitless.publish.status_comment import reason_text
from nitless.publish.wording import cost_line, headline

PAUSED = Reason("paused", "reviews are paused, so this commit was not read. Say /nitless:resume")
PROBLEMS = {"blocked": "an open finding or a broken check", "unknown": "unread code"}


def check_outcome(report: Report, checked: Checked) -> CheckOutcome:
    title = f"{headline(report)}: {report.reason.message}" if report.reason else headline(report)
    cost = f"This run: {cost_line(report.usage)}."
    details = blocks(unread_note(checked), reason_text(report), prose(report.summary), cost)
    if checked.needs_acceptance and checked.accepted_by:
        return accepted_outcome(checked)
    # A commit status shows only the start of its title, so what to do about unread code comes first.
    if checked.needs_acceptance and checked.gate == "unknown":
        is_unasked = report.skip_code in {*FILTERED, "on_request", "outside_author", "outside_pusher"}
        way = "say /nitless:review, or" if is_unasked else "use `ignore`, or say"
        title = title if report.skip_code == PAUSED.code else f"Unread code: {way} /nitless:accept. {title}"
    if checked.breaks_a_check:
        title = f"A check fails with this change. {title}"
    return _outcome_for_gate(report, checked.gate, clip(title, 250), details)


def accepted_outcome(checked: Checked) -> CheckOutcome:
    title = f"Unread code accepted by {checked.accepted_by}"
    if checked.gate == "passed":
        return CheckOutcome("success", title, unread_note(checked))
    problem = "A check fails with this change" if checked.breaks_a_check else "A finding is still open"
    return CheckOutcome("failure", f"{problem}. {title}", unread_note(checked))


def filtered_outcome(reason: Reason) -> CheckOutcome:
    """For a pull request that a filter leaves out, with no `fail_on`."""
    return CheckOutcome("neutral", clip(f"Skipped: {reason.message}", 250), prose(reason.message), waived=True)


def stopped_outcome(title: str, fail_on: Severity | None) -> CheckOutcome:
    """For a review that ended before it had a report."""
    report = Report(status="skipped", reason=Reason("stopped", title))
    return _outcome_for_gate(
        report, decide(report, fail_on), title, "Say `/nitless:review` to review the pull request again."
    )


def unread_note(checked: Checked) -> str:
    if not checked.needs_acceptance:
        return ""
    if checked.accepted_by:
        rest = " An open finding still fails the check." if checked.gate == "blocked" else ""
        who = code_span(checked.accepted_by)
        return f"**Unread code accepted** by {who} for `{checked.head[:10]}`. A new push ends this.{rest}"
    return (
        "**Unread code fails the check.** To have it read, remove any cause such as a low cap, and say "
        "`/nitless:review`. Or list the files under `ignore` in the default branch's `.nitless.toml`. "
        f"Or a trigger user says `/nitless:accept {checked.head}` "
        "to accept them for this commit only. If nitless runs as a plain CI job, then run the job again."
    )


def paused_note(login: str) -> str:
    if not login:
        return ""
    return f"**Reviews are paused** by {code_span(login)}. Say `/nitless:resume` to have pushes reviewed again."


def _outcome_for_gate(report: Report, gate: Gate, title: str, details: str) -> CheckOutcome:
    """Only a failure blocks a merge on every forge: GitHub lets `neutral` pass, and Gitea lets `warning` pass."""
    if gate != "passed":
        return CheckOutcome("failure", title, details)
    if report.status == "complete":
        return CheckOutcome("success", title, details)
    return CheckOutcome("neutral", title, details, waived=not left_unread(report))
