"""The steps that only some reviews have: trusted prompts, screening, checks, another engine and proofs."""

import asyncio

from msgspec.structs import replace

from nitless.broker.model_route import ModelRoute
from nitless.checks.line_findings import is_from
from nitless.checks.run import CheckRun, run_checks
from nitless.core.errors import GitError, ModelError
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.text import count
from nitless.git.checkout import conflicts
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint
from nitless.review.engine.opencode import OpencodeEngine
from nitless.review.engine.proof import Prover, worth_proving
from nitless.review.engine.screening import screen
from nitless.review.input import ReviewInput
from nitless.review.report import unreviewed
from nitless.review.runtime import Runtime
from nitless.review.trusted_prompts import trusted_instructions
from nitless.sandbox.choose import NoSandbox, choose_backend


async def prepare(
    review: ReviewInput, runtime: Runtime, endpoint: Endpoint | None, budget: Budget
) -> tuple[ReviewInput, OpencodeEngine | None] | Report:
    """Runs the steps before the model's review. Returns its input and engine, or a report if a step stops it."""
    settings, revisions = review.settings, review.change.revisions
    runs_checks = runtime.run_checks and bool(settings.checks)
    if runs_checks and (paths := await asyncio.to_thread(conflicts, review.repo, revisions.rules, revisions.head)):
        more = f" and {count(len(paths) - 1, 'more file')}" if paths[1:] else ""
        why = f"the change conflicts with the target branch in {paths[0]}{more}, so the checks cannot run"
        return unreviewed(review, "skipped", Reason("merge_conflict", f"{why}. Merge that branch in, or rebase"))
    if settings.screening_model and endpoint and (stopped := await _screened(review, runtime, endpoint, budget)):
        return stopped
    if settings.prompts_repository and (endpoint or review.has_outside_agent):
        try:
            trusted = await trusted_instructions(review.name, settings, runtime)
        except GitError as error:
            label = "prompts_repository could not be read"
            return unreviewed(review, "failed", Reason.plain(f"{label}: {error}"), label)
        instructions = "\n\n".join(filter(None, [trusted, settings.review_instructions]))
        review = replace(review, settings=replace(settings, review_instructions=instructions))

    engine = None
    if settings.engine == "opencode" and endpoint:
        route = ModelRoute(endpoint, settings, budget, runtime.http, "opencode")
        engine = OpencodeEngine(route, runtime.env, trusted=review.is_trusted)
    if runtime.before_sandbox and (runs_checks or engine):
        await asyncio.to_thread(runtime.before_sandbox)
    if runs_checks:
        review.progress(f"Running {count(len(settings.checks), 'check')} on base and head")
        run = await run_checks(
            review.repo,
            revisions,
            settings,
            trusted=review.is_trusted,
            data_folder=runtime.data_folder,
            env=runtime.env,
            by_agent=review.is_by_agent,
        )
        review = _with_check_run(review, run)
    return review, engine


def _with_check_run(review: ReviewInput, run: CheckRun) -> ReviewInput:
    unread = {file.path for file in review.change.left_out if file.state == "failed"}
    rechecked = frozenset(
        finding.fingerprint
        for finding in (posted.finding for posted in review.history.posted)
        if finding.source == "check" and finding.file not in unread
        if not any(is_from(finding, command) for command in run.unsettled)
    )
    return replace(
        review, checks=run.results, check_findings=run.findings, check_notices=run.notices, rechecked=rechecked
    )


async def _screened(review: ReviewInput, runtime: Runtime, endpoint: Endpoint, budget: Budget) -> Report | None:
    """The report of a review that screening stops."""
    review.progress("Screening for prompt injection")
    settings = replace(review.settings, fallback_model=None, reasoning_effort=None)
    model = runtime.new_model(replace(endpoint, model=settings.screening_model or ""), settings, budget, runtime.http)
    try:
        hit = await screen(review.repo, review.change, model)
    except ModelError as error:
        return unreviewed(
            review, "failed", Reason("injection_suspected", f"the change could not be screened, since {error}")
        )
    return (
        unreviewed(review, "skipped", Reason("injection_suspected", f"{hit}. A person must review this"))
        if hit
        else None
    )


async def prove(report: Report, review: ReviewInput, runtime: Runtime) -> Report:
    """With `prove` set, tries to reproduce the findings in a sandbox."""
    if not (runtime.run_checks and review.settings.prove and review.model):
        return report
    if not (chosen := worth_proving(report.findings, review.settings.max_proofs)):
        return report
    if runtime.before_sandbox:
        await asyncio.to_thread(runtime.before_sandbox)
    try:
        prover = Prover(
            review, review.model, await choose_backend(review.settings, trusted=review.is_trusted, env=runtime.env)
        )
    except NoSandbox as error:
        return replace(report, notices=(*report.notices, f"No finding was proved. {error}"))
    review.progress(f"Reproducing {count(len(chosen), 'finding')}")
    outcomes = {finding: await prover.prove(finding) for finding in chosen}
    findings = tuple(outcomes[finding][0] if finding in outcomes else finding for finding in report.findings)
    notices = [notice for _, notice in outcomes.values() if notice]
    return replace(report, findings=findings, notices=(*report.notices, *notices))
