"""Put a review's results together into a `Report`, and decide its status."""

import logging
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.change import FileOutcome
from nitless.core.reason import STRUCTURE_ONLY, Reason
from nitless.core.report import Report, Status
from nitless.core.text import count
from nitless.review.coverage import Coverage
from nitless.review.engine.result import EngineResult
from nitless.review.findings.filter import FilteredFindings
from nitless.review.findings.incremental import PriorReviews, patch_id
from nitless.review.findings.validate import serious_drops
from nitless.review.input import ReviewInput
from nitless.review.verdict import check_finding
from nitless.review.walkthrough import merged_walkthrough

log = logging.getLogger(__name__)


def build_report(
    review: ReviewInput, prior: PriorReviews, result: EngineResult, coverage: Coverage, filtered: FilteredFindings
) -> Report:
    dropped, last = (*result.dropped, *filtered.dropped), review.history.reviewed
    reasons = Counter(entry.reason for entry in dropped)
    log.info("Dropped %s: %s", count(len(dropped), "finding"), dict(reasons))
    is_same_patch = prior.pushed == ()
    serious = serious_drops(dropped)
    notices = [*serious, *result.context.limits, *filtered.unverified]
    if is_same_patch and not prior.asked:
        notices.append("The patch is the same as at the last review, so no model was asked.")
    notices += _unanswered_notices(filtered.unanswered)
    if malformed := reasons["malformed"]:
        notices.append(f"{count(malformed, 'finding')} from the model did not fit the schema and went unreported.")
    report = Report(
        status="complete",
        summary=result.summary or (last.summary if last else ""),
        walkthrough=merged_walkthrough(last.walkthrough if last else (), result.walkthrough, review.change),
        write_up=result.write_up,
        unverified=bool(filtered.unverified),
        unsure=bool(serious or malformed or reasons["min_confidence"] or (is_same_patch and last and last.unsure)),
        findings=(*(check_finding(check) for check in review.checks if check.is_broken), *filtered.new),
        still_open=tuple(filtered.still_open),
        fixed=tuple(filtered.fixed),
        presumed_fixed=tuple(filtered.presumed_fixed),
        unanswered=tuple(filtered.unanswered),
        withheld=tuple(filtered.withheld),
        dropped=dropped,
        files=coverage.files,
        checks=tuple(review.checks),
        patch=None if coverage.gaps or serious or prior.is_recheck_owed else patch_id(review.change),
        target_blobs=prior.target_blobs,
        notices=tuple(dict.fromkeys(notices)),
        touched=result.context.touched,
        context=tuple(result.sent),
        priority_docs=review.settings.priority_docs,
        rule_files=result.context.rule_files if result.sent else (),
    )
    return _with_status(report, coverage, failed=result.failed)


def without_stale_notices(report: Report) -> Report:
    """Updates the notice on unanswered findings, for a report that is shown again after some of them were closed."""
    still_open = {finding.fingerprint for finding in report.open_findings}
    unanswered = tuple(name for name in report.unanswered if name in still_open)
    others = (notice for notice in report.notices if notice not in _unanswered_notices(report.unanswered))
    return replace(report, unanswered=unanswered, notices=(*others, *_unanswered_notices(unanswered)))


def _unanswered_notices(fingerprints: Sequence[str]) -> list[str]:
    notice = f"The model did not say whether this fixes {count(len(fingerprints), 'earlier finding')}."
    rule = "A finding stays open until it is seen to be fixed, or a writer dismisses it."
    return [f"{notice} {rule}"] if fingerprints else []


def _with_status(report: Report, coverage: Coverage, *, failed: bool) -> Report:
    gaps = list(coverage.gaps)
    if not_run := [check for check in report.checks if check.head == "not_run"]:
        gaps.append(Reason.plain(f"{count(len(not_run), 'check')} did not run: {not_run[0].output}"))
    if errors := [check for check in report.checks if check.head == "error"]:
        gaps.append(Reason.plain(f"the runner of {count(len(errors), 'check')} failed"))
    if gaps:
        message = "; ".join(gap.message.rstrip(".") for gap in dict.fromkeys(gaps))
        reason = Reason(gaps[0].code if len(gaps) == 1 else "", message)
        return replace(report, status="failed" if failed else "partial", reason=reason)
    if report.fixed:  # A push that deletes the faulty code fixes the finding, even if nothing is left to read.
        return report
    if not report.files:
        return replace(report, status="skipped", reason=Reason("no_changes", "the two revisions have the same files"))
    if not report.findings and all(file.state == "skipped" for file in report.files):
        return replace(report, status="skipped", reason=Reason("nothing_to_review", "every changed file was skipped"))
    return report


def unreviewed(review: ReviewInput, status: Status, reason: Reason, label: str = "") -> Report:
    """The report of a review that stopped before it read any file."""
    label = label or reason.code  # What each file shows as its reason.
    files = (
        FileOutcome(file.path, "skipped" if status == "skipped" else "failed", label) for file in review.change.files
    )
    return replace(
        review.history.standing(status, reason), files=(*files, *review.change.left_out), checks=tuple(review.checks)
    )


def lacks_only_a_model(report: Report) -> bool:
    return report.status == "partial" and report.reason is not None and report.reason.code == STRUCTURE_ONLY
