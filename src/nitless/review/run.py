"""Review a subject: checks, the model within its budget, and the verdict."""

import asyncio

from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.report import Report, Usage
from nitless.core.secrets import STILL_TO_ROTATE
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint, choose_endpoint
from nitless.review.coverage import why_unseen
from nitless.review.input import ReviewInput
from nitless.review.pipeline import NO_MODEL, review
from nitless.review.report_cache import ReportCache
from nitless.review.report_masking import masked_report
from nitless.review.runtime import Runtime
from nitless.review.target import ReviewTarget
from nitless.review.verdict import verdict

_STRUCTURE_ONLY = 'model is "none", so only the structural pass ran'


async def review_target(subject: ReviewTarget, host: Runtime) -> Report:
    settings = subject.settings
    endpoint = choose_endpoint(settings, host.env)
    remembers = host.remember and not _has_extras(subject, host)
    memo = ReportCache(host.data_folder, subject, endpoint) if endpoint and remembers else None
    report = memo.recall() if memo and not host.full else None
    if report is None:
        report = masked_report(await _review(subject, host, endpoint), settings, host.env)
        if memo and report.status == "complete" and report.usage.calls and not report.unverified:
            memo.keep(report)
    if settings.wants_no_model:
        report = _with_no_model_meant(report)
    notices = subject.notices + report.notices
    if removed := [finding.file for finding in report.fixed if finding.source == "secret"]:
        notices += (f"A secret is gone from {', '.join(dict.fromkeys(removed))}. {STILL_TO_ROTATE}",)
    if settings.checks and not host.run_checks:
        notices += ("The repository's checks were not run. From a terminal, pass --run-checks.",)
    may_approve = subject.may_approve and not settings.wants_no_model and (host.run_checks or not settings.checks)
    called_for = verdict(report, settings, may_approve=may_approve)
    if called_for == "approve" and (why := await _why_not_approved(subject)):
        called_for, notices = "comment", (*notices, f"It is not approved, because {why}.")
    return replace(report, notices=notices, verdict=called_for)


def lacks_only_a_model(report: Report) -> bool:
    return report.status == "partial" and report.reason == NO_MODEL


def _with_no_model_meant(report: Report) -> Report:
    """A file that even the structural pass could not read still leaves the review partial."""
    if lacks_only_a_model(report):
        return replace(report, status="complete", reason=None, notices=(f"The {_STRUCTURE_ONLY}.", *report.notices))
    return replace(report, reason=report.reason and report.reason.replace(NO_MODEL, _STRUCTURE_ONLY))


def runs_code(settings: Settings, host: Runtime) -> bool:
    return (host.run_checks and bool(settings.checks or settings.prove)) or settings.engine != "builtin"


def new_review_input(subject: ReviewTarget, host: Runtime, endpoint: Endpoint | None, budget: Budget) -> ReviewInput:
    return ReviewInput(
        repo=subject.repo,
        change=subject.change,
        settings=subject.settings,
        model=host.new_model(endpoint, subject.settings, budget, host.http) if endpoint else None,
        history=replace(subject.history, reviewed=None) if host.full else subject.history,
        progress=host.progress,
    )


async def _review(subject: ReviewTarget, host: Runtime, endpoint: Endpoint | None) -> Report:
    settings, revisions = subject.settings, subject.change.revisions
    left_for_pull = max(settings.max_pr_cost_usd - subject.spent, 0)
    budget = host.new_budget(min(settings.max_cost_usd, left_for_pull))
    if budget.limit_usd == left_for_pull < settings.max_cost_usd:
        budget.setting = "max_pr_cost_usd"
    job = new_review_input(subject, host, endpoint, budget)
    if _has_extras(subject, host):
        from nitless.review.optional_steps import review_with_optional_steps  # Most reviews need none of its imports.

        report = await review_with_optional_steps(job, subject, host, endpoint, budget)
    else:
        report = await review(job)
    if report.status == "partial" and left_for_pull < settings.max_cost_usd:
        spent = f"Earlier reviews used ${subject.spent:.2f} of this pull request's max_pr_cost_usd."
        report = replace(report, notices=(*report.notices, spent))
    return replace(
        report,
        usage=Usage.of(budget.attempts),
        model=endpoint.model if endpoint else None,
        host=endpoint.host if endpoint else None,
        base=revisions.base,
        head=revisions.head,
    )


def _has_extras(subject: ReviewTarget, host: Runtime) -> bool:
    settings = subject.settings
    return runs_code(settings, host) or bool(settings.screening_model or settings.prompts_repository)


async def _why_not_approved(subject: ReviewTarget) -> str | None:
    from nitless.git.checkout import conflicts

    change = subject.change
    if why := why_unseen(change):
        return why
    has_conflicts = await asyncio.to_thread(conflicts, subject.repo, change.revisions.rules, change.revisions.head)
    return "it has merge conflicts" if has_conflicts else None
