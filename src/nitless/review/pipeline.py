"""One review, from a change to a report. Every door runs this."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection

from msgspec.structs import replace

from nitless.core.change import FileDiff, FileOutcome
from nitless.core.finding import Source
from nitless.core.report import Report, Status
from nitless.core.text import count
from nitless.review.code import Code
from nitless.review.earlier import Earlier, patch_id, recall
from nitless.review.job import Job, Reading
from nitless.review.model_engine import ModelEngine
from nitless.review.planning import Plan, plan
from nitless.review.sifting import sift
from nitless.review.verdict import check_finding, is_broken

log = logging.getLogger(__name__)

Engine = Callable[[Job, Plan, Code, Earlier], Awaitable[Reading]]

NO_MODEL = (
    "no model is set, so only the structural pass ran. Set OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY, "
    "or NITLESS_BASE_URL and NITLESS_MODEL"
)


async def review(job: Job, engine: Engine | None = None) -> Report:
    """The verdict is left to the caller, who knows whether this change may be approved."""
    if reason := why_too_large(job):
        return unreviewed(job, "skipped", reason)
    code = Code(job.repo, job.change)
    job.progress("Finding what the change touches")
    earlier = await asyncio.to_thread(recall, job, code)
    focus = earlier.focus(job.change)
    obstacle = _obstacle(job)
    planned = await asyncio.to_thread(plan, job, earlier, () if obstacle else focus)
    if job.model and not obstacle and planned.context.parts:
        read = (
            engine(job, planned, code, earlier) if engine else ModelEngine(job, job.model, code, earlier).read(planned)
        )
        reading = await read
    else:
        reading = Reading(context=planned.context)
    reading.unread |= {file.path: file.reason or "" for file in planned.context.unread}
    files = (*(_outcome(file, focus, obstacle, reading) for file in job.change.files), *job.change.left_out)
    wants_reading = any(file.hunks and (focus is None or file.path in focus) for file in job.change.files)
    gaps = [obstacle] if obstacle and wants_reading else reading.flaws
    if failed := [file for file in files if file.state == "failed"]:
        gaps = gaps or [f"{count(len(failed), 'file')} could not be read: {failed[0].reason}"]
    settles: tuple[Source, ...] = ("model", "structure")
    if gaps:  # With no model set, no later review would be more complete than this structural pass.
        settles = () if job.model or failed else ("structure",)
    sifted = await asyncio.to_thread(sift, reading, earlier, code, job.settings, settles=settles)
    dropped = (*reading.dropped, *sifted.dropped)
    log.info("Dropped %s: %s", count(len(dropped), "finding"), dict(Counter(entry.reason for entry in dropped)))
    was_unsure = earlier.pushed == () and job.history.reviewed is not None and job.history.reviewed.unsure
    report = Report(
        status="complete",
        summary=reading.summary or planned.background.summary,
        write_up=reading.write_up,
        unverified=reading.unverified,
        unsure=was_unsure or any(entry.reason in ("min_confidence", "malformed") for entry in dropped),
        findings=(*map(check_finding, filter(is_broken, job.checks)), *sifted.new),
        still_open=tuple(sifted.still_open),
        fixed=tuple(sifted.fixed),
        withheld=tuple(sifted.withheld),
        dropped=dropped,
        files=tuple(sorted(files, key=lambda file: file.path)),
        checks=tuple(job.checks),
        patch=None if gaps else patch_id(job.change),
        notices=tuple(dict.fromkeys((*planned.context.limits, *reading.notices, *_notices(earlier, reading)))),
        touched=planned.context.touched,
        context=tuple(reading.sent),
        priority_docs=job.settings.priority_docs,
    )
    return _with_status(report, [*gaps, *_check_gaps(job)], failed=reading.failed)


def why_too_large(job: Job) -> str | None:
    lines, limit = job.change.size, job.settings.max_diff_lines
    if lines <= limit:
        return None
    return f"diff_too_large: {lines:,} changed lines, and the limit is {limit:,}. Split it, or raise max_diff_lines"


def unreviewed(job: Job, status: Status, reason: str) -> Report:
    code = reason.partition(":")[0]
    files = (FileOutcome(file.path, "skipped" if status == "skipped" else "failed", code) for file in job.change.files)
    return replace(job.history.standing(status, reason), files=(*files, *job.change.left_out), checks=tuple(job.checks))


def _obstacle(job: Job) -> str | None:
    """Why no model is asked."""
    if any(map(is_broken, job.checks)):
        return "a check fails with this change, so no model was asked"
    if any(check.head == "error" for check in job.checks):
        return "the runner of the checks failed, so no model was asked"
    return None if job.model else NO_MODEL


def _check_gaps(job: Job) -> list[str]:
    skipped = [check for check in job.checks if check.head == "not_run"]
    return [f"{count(len(skipped), 'check')} did not run: {skipped[0].output}"] if skipped else []


def _outcome(file: FileDiff, focus: Collection[str] | None, obstacle: str | None, reading: Reading) -> FileOutcome:
    if not file.hunks:
        reasons = {"renamed": f"renamed from {file.old_path}, no edits", "modified": f"mode is now {file.new_mode}"}
        return FileOutcome(file.path, "skipped", reasons.get(file.status, "empty file"))
    if focus is not None and file.path not in focus:
        return FileOutcome(file.path, "reviewed", "unchanged since the last review")
    if obstacle:
        return FileOutcome(file.path, "skipped", obstacle.partition(",")[0])
    if file.path in reading.unread:
        return FileOutcome(file.path, "failed", reading.unread[file.path])
    return FileOutcome(file.path, "reviewed")


def _notices(earlier: Earlier, reading: Reading) -> list[str]:
    notices = ["The patch is the same as at the last review, so no model was asked."] if earlier.pushed == () else []
    if malformed := sum(entry.reason == "malformed" for entry in reading.dropped):
        notices.append(f"{count(malformed, 'finding')} from the model did not fit the schema and went unreported.")
    return notices


def _with_status(report: Report, gaps: list[str], *, failed: bool) -> Report:
    if gaps:
        reason = "; ".join(gap.rstrip(".") for gap in dict.fromkeys(gaps))
        return replace(report, status="failed" if failed else "partial", reason=reason)
    if not report.files:
        return replace(report, status="skipped", reason="no_changes: the two revisions have the same files")
    if not report.findings and all(file.state == "skipped" for file in report.files):
        return replace(report, status="skipped", reason="nothing_to_review: every changed file was skipped")
    return report
