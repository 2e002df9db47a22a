"""Whether a review lets a change through. Every check and every exit status is decided here."""

from typing import Literal

from nitless.core.finding import Severity
from nitless.core.report import Report

# "blocked": a finding at or above `fail_on` is open, or the change breaks a check.
# "unknown": the review did not read all that it had to.
Gate = Literal["passed", "blocked", "unknown"]

_NOTHING_TO_READ = ("no_changes", "nothing_to_review")


def decide(report: Report, fail_on: Severity | None, *, accepted: bool = False) -> Gate:
    """`accepted` says that a person has accepted the unread code. An open finding still blocks."""
    if fail_on is None:
        return "unknown" if report.status == "failed" else "passed"
    if report.any_open(fail_on) or report.breaks_a_check:
        return "blocked"
    return "unknown" if left_unread(report) and not accepted else "passed"


def decide_check(report: Report, fail_on: Severity | None, *, accepted: bool = False) -> Gate:
    """For our check on a forge. Unlike an exit status, it fails for a broken check even with no `fail_on`."""
    return "blocked" if report.breaks_a_check else decide(report, fail_on, accepted=accepted)


def left_unread(report: Report) -> bool:
    """A status or reason that is not known to be harmless counts as unread."""
    is_done = report.status == "complete" or report.skip_code in _NOTHING_TO_READ
    return not is_done or any(file.state == "failed" for file in report.files)
