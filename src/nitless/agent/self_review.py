"""Review and check a session's work before it is proposed. A failure is reported, and blocks nothing."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from nitless.agent.host_checkout import HostCheckout
from nitless.agent.state import PullProposal
from nitless.checks.run import run_checks
from nitless.core.change import Description, Revisions
from nitless.core.errors import NitlessError
from nitless.core.text import clip, count
from nitless.llm.budget import Budget
from nitless.publish.markdown import blocks
from nitless.publish.sanitise import code_span, line
from nitless.publish.wording import check_state
from nitless.review.input import ReviewInput
from nitless.review.pipeline import review_change
from nitless.review.runtime import Runtime
from nitless.review.target import read_target

_MAX_FINDINGS = 20
_STATUS_WORDS = {"partial": "is incomplete", "skipped": "was skipped", "failed": "failed"}


class SelfReviewResult(Struct, frozen=True):
    """What a self-review or its checks found: `summary` for the pull request, `problems` for the agent."""

    summary: str
    problems: tuple[str, ...] = ()


async def review_work(
    checkout: HostCheckout, runtime: Runtime, budget: Budget, proposal: PullProposal, name: str, *, is_trusted: bool
) -> SelfReviewResult:
    """Runs without the checks: there is one round of fixes, so a failing check must not skip the model's review."""

    def read() -> ReviewInput:
        description = Description(proposal.title, proposal.body)
        target = read_target(
            checkout.repo, _revisions(checkout), description, runtime.layers, checkout.base.default_tip
        )
        return replace(target, name=name, is_trusted=is_trusted)

    try:
        report = await review_change(await asyncio.to_thread(read), replace(runtime, run_checks=False), budget)
    except NitlessError as error:
        return SelfReviewResult(f"The self-review failed: {line(str(error))}")
    findings = [finding for finding in report.findings if finding.introduced][:_MAX_FINDINGS]
    rows = [f"- {line(clip(finding.title, 300))} at {code_span(clip(finding.place, 300))}" for finding in findings]
    why = line(report.reason.message) if report.reason else ""
    summary = blocks(
        "" if report.status == "complete" else f"The self-review {_STATUS_WORDS[report.status]}: {why}",
        blocks(f"The self-review found {count(len(rows), 'problem')}:", "\n".join(rows)) if rows else "",
    )
    problems = tuple(f"{f.place}: {f.title}\n{f.failure_scenario}\n{f.suggestion}".strip() for f in findings)
    return SelfReviewResult(summary or "The self-review found nothing.", problems)


async def check_work(checkout: HostCheckout, runtime: Runtime, *, is_trusted: bool) -> SelfReviewResult:
    if not checkout.settings.checks:
        return SelfReviewResult("")
    try:
        revisions = await asyncio.to_thread(_revisions, checkout)
        run = await run_checks(
            checkout.repo,
            revisions,
            checkout.settings,
            trusted=is_trusted,
            data_folder=runtime.data_folder,
            env=runtime.env,
            by_agent=True,
        )
    except NitlessError as error:
        return SelfReviewResult(f"The checks could not be run: {line(str(error))}")
    rows = "\n".join(f"- {code_span(clip(each.command, 200))} {check_state(each)}" for each in run.results)
    problems = tuple(f"The check `{each.command}` fails:\n{each.output}" for each in run.results if each.is_broken)
    return SelfReviewResult(blocks("Checks:", rows) if rows else "", problems)


def _revisions(checkout: HostCheckout) -> Revisions:
    return Revisions(checkout.fork_point(), checkout.files, checkout.base.tip)
