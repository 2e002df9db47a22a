"""Review one change. The terminal, pull requests and a session's self-review all call `review_change`."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.context.lookup_tools import LookupTools
from nitless.core.finding import OUTSIDE_AGENT
from nitless.core.reason import STRUCTURE_ONLY, Reason
from nitless.core.report import Report, Usage
from nitless.core.secrets import STILL_TO_ROTATE, remembering
from nitless.git.search import unpack_head
from nitless.llm.budget import Budget
from nitless.llm.endpoint import SET_A_MODEL, Endpoint, choose_endpoint
from nitless.review.check_findings import with_check_findings
from nitless.review.coverage import ModelSkip, coverage_of
from nitless.review.engine.builtin import BuiltinEngine
from nitless.review.engine.merge_passes import merge_passes
from nitless.review.engine.outside import OutsideEngine
from nitless.review.engine.planning import plan_requests
from nitless.review.engine.result import EngineResult
from nitless.review.engine.verification import verify_findings
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.filter import apply_max_findings, filter_findings
from nitless.review.findings.incremental import load_prior_reviews
from nitless.review.input import ReviewInput
from nitless.review.recheck import recheck
from nitless.review.report import build_report, lacks_only_a_model
from nitless.review.report_cache import ReportCache
from nitless.review.report_masking import masked_report
from nitless.review.runtime import Runtime
from nitless.review.type_checks import NOT_CHECKED, TypeChecks
from nitless.review.verdict import with_verdict

if TYPE_CHECKING:
    from nitless.review.engine.opencode import OpencodeEngine

_MODEL_TURNED_OFF = Reason(STRUCTURE_ONLY, 'model is "none", so only the structural pass ran')
_NO_MODEL = Reason(STRUCTURE_ONLY, f"no model is set, so only the structural pass ran. {SET_A_MODEL}")


async def review_change(
    review: ReviewInput, runtime: Runtime, budget: Budget | None = None, outside: OutsideEngine | None = None
) -> Report:
    """The finished report, with secrets masked and a verdict. `budget` pays for every model call.

    With `outside`, an outside agent answers, and no model is called.
    """
    settings = review.settings
    endpoint = None if outside else choose_endpoint(settings, runtime.env)
    is_cacheable = runtime.cache_reports and not _has_optional_steps(settings, runtime)
    cache = ReportCache(runtime.data_folder, review, endpoint) if endpoint and is_cacheable else None
    report = cache.load() if cache and not runtime.full else None
    if report is None:
        with remembering(file.path for file in review.change.files):
            report = await _run_steps(review, runtime, endpoint, budget or limit_budget(Budget(0), review), outside)
            report = masked_report(report, settings, runtime.env)
        is_whole = not (report.unverified or any(notice.startswith(NOT_CHECKED) for notice in report.notices))
        if cache and report.status == "complete" and report.usage.calls and is_whole:
            cache.save(report)
    if settings.wants_no_model and lacks_only_a_model(report):
        report = replace(report, status="complete", reason=None, notices=(f"The {report.reason}.", *report.notices))
    notices = review.notices + report.notices
    if removed := [finding.file for finding in report.fixed if finding.source == "secret"]:
        notices += (f"A secret is gone from {', '.join(dict.fromkeys(removed))}. {STILL_TO_ROTATE}",)
    if skips_checks := bool(settings.checks) and not runtime.run_checks:
        notices += ("The repository's checks were not run. From a terminal, pass --run-checks.",)
    may_approve = review.may_approve and not (settings.wants_no_model or skips_checks)
    return await with_verdict(replace(report, notices=notices), review, may_approve=may_approve)


async def _run_steps(
    review: ReviewInput, runtime: Runtime, endpoint: Endpoint | None, budget: Budget, outside: OutsideEngine | None
) -> Report:
    settings, revisions = review.settings, review.change.revisions
    model = runtime.new_model(endpoint, settings, budget, runtime.http) if endpoint else None
    history = replace(review.history, reviewed=None) if runtime.full else review.history
    review = replace(review, model=model, history=history, progress=runtime.progress)
    review = replace(review, data_folder=runtime.data_folder, install_checkers=runtime.install_checkers)
    if endpoint and settings.effort == "deep" and settings.second_model:
        second = runtime.new_model(replace(endpoint, model=settings.second_model), settings, budget, runtime.http)
        review = replace(review, second_model=second)
    models = [each for each in (model, review.second_model) if each]
    for each in models:
        each.report_progress(runtime.progress)

    if revisions.base == revisions.head or not _has_optional_steps(settings, runtime):
        report = await find_defects(review, outside, runtime.release_slot)
    else:
        from nitless.review import optional_steps  # Most reviews need none of its imports.

        prepared = await optional_steps.prepare(review, runtime, endpoint, budget)
        if isinstance(prepared, Report):
            report = prepared
        else:
            review, engine = prepared
            needs_sandbox_later = settings.prove or engine
            report = await find_defects(
                review, outside or engine, None if needs_sandbox_later else runtime.release_slot
            )
            report = await optional_steps.prove(report, review, runtime)

    if report.status == "partial" and _left_for_pull(review) < settings.max_cost_usd:
        notice = f"Earlier reviews used ${review.spent:.2f} of this pull request's max_pr_cost_usd."
        report = replace(report, notices=(*report.notices, notice))
    return replace(
        report,
        notices=(*report.notices, *(notice for each in models for notice in each.notices())),
        usage=Usage.of(budget.attempts),
        model=endpoint.model if endpoint else outside and OUTSIDE_AGENT,
        host=endpoint.host if endpoint else None,
        base=revisions.base,
        head=revisions.head,
    )


async def find_defects(
    review: ReviewInput,
    engine: "OpencodeEngine | OutsideEngine | None" = None,
    on_planned: Callable[[], None] | None = None,
) -> Report:
    """The steps that every review has: plan the requests, ask the model, filter, verify. It gives no verdict."""
    code, why_no_model = ChangeCode(review.repo, review.change), _why_no_model(review)

    review.progress("Finding what the change touches")
    head_files = await asyncio.to_thread(unpack_head, review.repo, review.change, review.settings)
    review = replace(review, head_files=head_files)
    prior = await asyncio.to_thread(load_prior_reviews, review, code)
    focus = prior.focus(review.change)
    plan = await asyncio.to_thread(plan_requests, review, prior, () if why_no_model else focus)

    change = review.change
    with (
        TypeChecks(review, prior, plan.context) as type_checks,
        closing(LookupTools(review.repo, change.revisions.head, review.settings, change.files)) as lookups,
    ):
        plan = await type_checks.add_to_plan(plan)
        prior, plan = await asyncio.to_thread(recheck, review, code, prior, plan, has_model=not why_no_model)
        prior, plan = with_check_findings(review, prior, plan)
        if on_planned:
            on_planned()

        result = EngineResult(context=plan.context)
        if plan.context.parts and not why_no_model:
            if engine:
                result = await engine(review, plan, code)
            elif review.model:
                result = await BuiltinEngine(review, review.model, lookups, plan, code, prior).read()
        prior, result.context = await type_checks.finish(prior, result.context)
        coverage = coverage_of(review, result, focus, why_no_model)

        findings = await asyncio.to_thread(
            filter_findings, result, prior, code, review.settings, coverage.complete_sources
        )
        findings = await merge_passes(review, findings, result.only_second_pass)
        findings = await verify_findings(review, findings, result.conversations)
    findings = apply_max_findings(findings, prior, review.settings.max_findings, coverage.complete_sources)
    return build_report(review, prior, result, coverage, findings)


def limit_budget(budget: Budget, review: ReviewInput) -> Budget:
    """Sets the limit to `max_cost_usd`, or to what is left of `max_pr_cost_usd` if that is less."""
    budget.pull_cap_usd = review.settings.max_pr_cost_usd
    budget.limit_usd = min(review.settings.max_cost_usd, _left_for_pull(review))
    budget.setting = "max_pr_cost_usd" if budget.limit_usd < review.settings.max_cost_usd else "max_cost_usd"
    return budget


def runs_code(settings: Settings, runtime: Runtime) -> bool:
    return (runtime.run_checks and bool(settings.checks or settings.prove)) or settings.engine != "builtin"


def _left_for_pull(review: ReviewInput) -> float:
    return max(review.settings.max_pr_cost_usd - review.spent, 0)


def _has_optional_steps(settings: Settings, runtime: Runtime) -> bool:
    return runs_code(settings, runtime) or bool(settings.screening_model or settings.prompts_repository)


def _why_no_model(review: ReviewInput) -> ModelSkip | None:
    stoppers = review.checks if review.settings.stop_on_failed_check else ()
    if any(check.is_broken for check in stoppers):
        label = "a check fails with this change"
    elif any(check.head == "error" for check in stoppers):
        label = "the runner of the checks failed"
    elif review.model or review.has_outside_agent:
        return None
    else:
        return ModelSkip("no model is set", _MODEL_TURNED_OFF if review.settings.wants_no_model else _NO_MODEL)
    return ModelSkip(label, Reason.plain(f"{label}, so no model was asked"))
