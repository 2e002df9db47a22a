"""One review, from a change to a report. Every door runs this."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from nitless.core.change import FileOutcome
from nitless.core.report import Report, Status
from nitless.core.text import count
from nitless.review.change_code import ChangeCode
from nitless.review.coverage import Coverage, coverage_of
from nitless.review.engine.builtin import BuiltinEngine
from nitless.review.engine.planning import RequestPlan, plan_requests
from nitless.review.engine.result import EngineResult
from nitless.review.engine.verification import verify_findings
from nitless.review.findings.filter import FilteredFindings, apply_max_findings, filter_findings
from nitless.review.findings.incremental import PriorReviews, load_prior_reviews, patch_id
from nitless.review.findings.recheck import recheck
from nitless.review.findings.validate import serious_drops
from nitless.review.input import ReviewInput
from nitless.review.verdict import check_finding, is_broken

log = logging.getLogger(__name__)

Engine = Callable[[ReviewInput, RequestPlan, ChangeCode], Awaitable[EngineResult]]

NO_MODEL = (
    "no model is set, so only the structural pass ran. Set OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY, "
    "or NITLESS_BASE_URL and NITLESS_MODEL"
)


async def review(job: ReviewInput, engine: Engine | None = None) -> Report:
    """The verdict is left to the caller, who knows whether this change may be approved."""
    code, obstacle = ChangeCode(job.repo, job.change), _obstacle(job)

    job.progress("Finding what the change touches")
    earlier = await asyncio.to_thread(load_prior_reviews, job, code)
    focus = earlier.focus(job.change)
    planned = await asyncio.to_thread(plan_requests, job, earlier, () if obstacle else focus)
    earlier, planned = await asyncio.to_thread(recheck, job, code, earlier, planned, has_model=not obstacle)

    if obstacle or not job.model or not planned.context.parts:
        reading = EngineResult(context=planned.context)
    elif engine:
        reading = await engine(job, planned, code)
    else:
        reading = await BuiltinEngine(job, job.model, planned, code, earlier).read()
    coverage = coverage_of(job, reading, focus, obstacle)

    sifted = await asyncio.to_thread(filter_findings, reading, earlier, code, job.settings, coverage.settles)
    sifted = await verify_findings(job, sifted, reading.conversations)
    sifted = apply_max_findings(sifted, earlier, job.settings.max_findings, coverage.settles)
    return _with_status(_report(job, earlier, reading, coverage, sifted), coverage, failed=reading.failed)


def unreviewed(job: ReviewInput, status: Status, reason: str) -> Report:
    code = reason.partition(":")[0]
    files = (FileOutcome(file.path, "skipped" if status == "skipped" else "failed", code) for file in job.change.files)
    return replace(job.history.standing(status, reason), files=(*files, *job.change.left_out), checks=tuple(job.checks))


def _obstacle(job: ReviewInput) -> str | None:
    """Why no model is asked."""
    if any(map(is_broken, job.checks)):
        return "a check fails with this change, so no model was asked"
    if any(check.head == "error" for check in job.checks):
        return "the runner of the checks failed, so no model was asked"
    return None if job.model else NO_MODEL


def _report(
    job: ReviewInput, earlier: PriorReviews, reading: EngineResult, coverage: Coverage, sifted: FilteredFindings
) -> Report:
    dropped, last = (*reading.dropped, *sifted.dropped), job.history.reviewed
    reasons = Counter(entry.reason for entry in dropped)
    log.info("Dropped %s: %s", count(len(dropped), "finding"), dict(reasons))
    is_same_patch = earlier.pushed == ()
    serious = serious_drops(dropped)
    notices = [*serious, *reading.context.limits, *sifted.unverified]
    if is_same_patch and not earlier.asked:
        notices.append("The patch is the same as at the last review, so no model was asked.")
    if sifted.unanswered:
        said = f"The model did not say whether this fixes {count(sifted.unanswered, 'earlier finding')}."
        notices.append(f"{said} A finding stays open until it is seen to be fixed, or a writer dismisses it.")
    if malformed := reasons["malformed"]:
        notices.append(f"{count(malformed, 'finding')} from the model did not fit the schema and went unreported.")
    return Report(
        status="complete",
        summary=reading.summary or (last.summary if last else ""),
        write_up=reading.write_up,
        unverified=bool(sifted.unverified),
        unsure=bool(serious or malformed or reasons["min_confidence"] or (is_same_patch and last and last.unsure)),
        findings=(*map(check_finding, filter(is_broken, job.checks)), *sifted.new),
        still_open=tuple(sifted.still_open),
        fixed=tuple(sifted.fixed),
        withheld=tuple(sifted.withheld),
        dropped=dropped,
        files=coverage.files,
        checks=tuple(job.checks),
        patch=None if coverage.gaps or serious or earlier.is_recheck_owed else patch_id(job.change),
        target_blobs=earlier.target_blobs,
        notices=tuple(dict.fromkeys(notices)),
        touched=reading.context.touched,
        context=tuple(reading.sent),
        priority_docs=job.settings.priority_docs,
    )


def _with_status(report: Report, coverage: Coverage, *, failed: bool) -> Report:
    gaps = list(coverage.gaps)
    if not_run := [check for check in report.checks if check.head == "not_run"]:
        gaps.append(f"{count(len(not_run), 'check')} did not run: {not_run[0].output}")
    if gaps:
        reason = "; ".join(gap.rstrip(".") for gap in dict.fromkeys(gaps))
        return replace(report, status="failed" if failed else "partial", reason=reason)
    if report.fixed:  # A push that takes the faulty code out settles it, even if nothing is left to read.
        return report
    if not report.files:
        return replace(report, status="skipped", reason="no_changes: the two revisions have the same files")
    if not report.findings and all(file.state == "skipped" for file in report.files):
        return replace(report, status="skipped", reason="nothing_to_review: every changed file was skipped")
    return report
