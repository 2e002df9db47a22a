"""Code, never a model, decides a review's verdict."""

import asyncio
import hashlib

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE
from nitless.config.settings import Settings
from nitless.core.finding import Finding
from nitless.core.report import CheckResult, Report, Verdict
from nitless.core.text import clip
from nitless.review.coverage import why_unseen
from nitless.review.input import ReviewInput


async def with_verdict(report: Report, review: ReviewInput, *, may_approve: bool) -> Report:
    """Adds the verdict. A change with unread source or merge conflicts is never approved."""
    decided = verdict(report, review.settings, may_approve=may_approve)
    if decided == "approve" and (why := await _why_not_approved(review)):
        return replace(report, verdict="comment", notices=(*report.notices, f"It is not approved, because {why}."))
    return replace(report, verdict=decided)


async def _why_not_approved(review: ReviewInput) -> str | None:
    from nitless.git.checkout import conflicts

    change = review.change
    if why := why_unseen(change):
        return why
    has_conflicts = await asyncio.to_thread(conflicts, review.repo, change.revisions.rules, change.revisions.head)
    return "it has merge conflicts" if has_conflicts else None


def verdict(report: Report, settings: Settings, *, may_approve: bool) -> Verdict:
    if report.any_open(settings.block_on) or report.breaks_a_check:
        return "request_changes"
    if report.any_open(settings.fail_on):  # An approval beside a failing check would contradict it.
        return "comment"
    is_clear = report.status == "complete" and not report.unsure and all(c.head == "pass" for c in report.checks)
    return "approve" if is_clear and may_approve and settings.auto_approve else "comment"


def check_finding(check: CheckResult) -> Finding:
    return Finding(
        file=REPO_FILE,
        line=1,
        end_line=1,
        title=f"`{clip(check.command, 80)}` fails with this change",
        category="tests",
        severity="high",
        confidence="high",
        failure_scenario="The check passes on the base, and failed twice with this change.",
        quote="",
        source="check",
        fingerprint=hashlib.sha256(check.command.encode()).hexdigest()[:12],
    )
