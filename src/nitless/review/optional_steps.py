"""The steps that only some reviews have: trusted prompts, screening, checks, another engine and proofs."""

import asyncio

from msgspec.structs import replace

from nitless.broker.model_route import ModelRoute
from nitless.checks.run import run_checks
from nitless.core.errors import GitError, ModelError
from nitless.core.report import Report
from nitless.core.text import count
from nitless.git.checkout import conflicts
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint
from nitless.review.engine.opencode import OpencodeEngine
from nitless.review.engine.proof import Prover, worth_proving
from nitless.review.engine.screening import screen
from nitless.review.input import ReviewInput
from nitless.review.pipeline import review, unreviewed
from nitless.review.runtime import Runtime
from nitless.review.target import ReviewTarget
from nitless.review.trusted_prompts import trusted_instructions
from nitless.sandbox.choose import NoSandbox, choose_backend


async def review_with_optional_steps(
    job: ReviewInput, subject: ReviewTarget, host: Runtime, endpoint: Endpoint | None, budget: Budget
) -> Report:
    settings, revisions = job.settings, job.change.revisions
    if revisions.base == revisions.head:
        return await review(job)  # It says why there is nothing to do.
    runs_checks, proves = host.run_checks and bool(settings.checks), host.run_checks and settings.prove
    if runs_checks and (paths := await asyncio.to_thread(conflicts, job.repo, revisions.rules, revisions.head)):
        more = f" and {count(len(paths) - 1, 'more file')}" if paths[1:] else ""
        return unreviewed(job, "skipped", f"merge_conflict: {paths[0]}{more}. Merge the target branch in, or rebase")
    if settings.screening_model and endpoint and (stopped := await _screened(job, host, endpoint, budget)):
        return stopped
    if settings.prompts_repository and endpoint:
        try:
            trusted = await trusted_instructions(subject.name, settings, host)
        except GitError as error:
            return unreviewed(job, "failed", f"prompts_repository could not be read: {error}")
        instructions = "\n\n".join(filter(None, [trusted, settings.review_instructions]))
        job = replace(job, settings=replace(settings, review_instructions=instructions))

    engine = None
    if settings.engine == "opencode" and endpoint:
        route = ModelRoute(endpoint, settings, budget, host.http, "opencode")
        engine = OpencodeEngine(route, host.env, trusted=subject.is_trusted)
    if host.before_sandbox and (runs_checks or engine):
        await asyncio.to_thread(host.before_sandbox)
    if runs_checks:
        job.progress(f"Running {count(len(settings.checks), 'check')} on base and head")
        checks = await run_checks(
            job.repo, revisions, settings, trusted=subject.is_trusted, data_folder=host.data_folder, env=host.env
        )
        job = replace(job, checks=checks)
    report = await review(job, engine)
    return await _with_proofs(report, job, subject, host) if proves else report


async def _screened(job: ReviewInput, host: Runtime, endpoint: Endpoint, budget: Budget) -> Report | None:
    """The report of a review that screening stops."""
    job.progress("Screening for prompt injection")
    settings = replace(job.settings, fallback_model=None, reasoning_effort=None)
    model = host.new_model(replace(endpoint, model=settings.screening_model or ""), settings, budget, host.http)
    try:
        hit = await screen(job.change, model)
    except ModelError as error:
        return unreviewed(job, "failed", f"injection_suspected: the change could not be screened, since {error}")
    return unreviewed(job, "skipped", f"injection_suspected: {hit}. A person must review this") if hit else None


async def _with_proofs(report: Report, job: ReviewInput, subject: ReviewTarget, host: Runtime) -> Report:
    if not job.model or not (chosen := worth_proving(report.findings, job.settings.max_proofs)):
        return report
    if host.before_sandbox:
        await asyncio.to_thread(host.before_sandbox)
    try:
        prover = Prover(job, job.model, await choose_backend(job.settings, trusted=subject.is_trusted, env=host.env))
    except NoSandbox as error:
        return replace(report, notices=(*report.notices, f"No finding was proved. {error}"))
    job.progress(f"Reproducing {count(len(chosen), 'finding')}")
    outcomes = {finding: await prover.prove(finding) for finding in chosen}
    findings = tuple(outcomes[finding][0] if finding in outcomes else finding for finding in report.findings)
    notices = [notice for _, notice in outcomes.values() if notice]
    return replace(report, findings=findings, notices=(*report.notices, *notices))
