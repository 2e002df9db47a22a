"""The built-in engine: each part of the change goes to the model, in one phase or three."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.context import Part
from nitless.core.errors import ContextOverflow, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.text import count, estimate_tokens
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import ReviewAnswer, read_answer
from nitless.review.engine.planning import RequestPlan, plan_requests
from nitless.review.engine.prompt import PHASES, recheck_task, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.incremental import PriorReviews
from nitless.review.findings.validate import validate_findings
from nitless.review.input import Model, ReviewInput

_MAX_OVERFLOW_RETRIES = 3

PhaseResults = dict[str | None, ReviewAnswer | ModelError]  # By phase. None is the combined one.


class BuiltinEngine:
    """Sends the requests of one review. A `label` such as ", part 2" is added to their names in the cost report."""

    def __init__(
        self, review: ReviewInput, model: Model, plan: RequestPlan, code: ChangeCode, prior: PriorReviews
    ) -> None:
        self._review, self._model, self._plan, self._code, self._prior = review, model, plan, code, prior
        self._result = EngineResult(context=plan.context)
        self._summaries: dict[str, str] = {}
        self._answered = self._over_budget = False

    async def read(self) -> EngineResult:
        result = self._result
        paths = {path for part in self._plan.context.parts for path in part.changed_paths}
        self._review.progress(f"Reviewing {count(len(paths), 'file')}" if paths else "Checking earlier findings again")
        await self._read_parts(self._plan, "", _MAX_OVERFLOW_RETRIES)
        if self._summaries:  # Use the first part's summary: it has the riskiest files.
            result.summary = self._summaries[min(self._summaries)]
        result.failed = bool(result.flaws) and not (self._answered or self._over_budget)
        return result

    async def _read_parts(self, plan: RequestPlan, label: str, retries: int) -> None:
        parts = plan.context.parts
        for is_low_priority in (False, True):  # So that generated files get only the money that the code leaves.
            async with asyncio.TaskGroup() as tasks:
                for number, part in enumerate(parts, 1):
                    own_label = f"{label}, part {number}" if label or len(parts) > 1 else ""
                    if part.is_low_priority == is_low_priority:
                        tasks.create_task(self._read_part(plan, part, own_label, retries))

    async def _read_part(self, plan: RequestPlan, part: Part, label: str, retries: int) -> None:
        conversation = Conversation(self._review, self._model, plan.background, part, label)
        outcomes = await self._run_phases(plan, part, conversation)
        is_too_long = any(isinstance(outcome, ContextOverflow) for outcome in outcomes.values())
        if is_too_long and retries and part.changed_paths and not _answers(outcomes):
            half = sum(estimate_tokens(excerpt.text) for excerpt in part.excerpts) // 2
            smaller = await asyncio.to_thread(plan_requests, self._review, self._prior, part.changed_paths, half)
            await self._read_parts(smaller, label or ", smaller", retries - 1)
            return
        self._result.note_sent((*plan.background.conventions, *part.excerpts))
        self._note_flaws(outcomes, part)
        await self._collect(outcomes, part, conversation)

    async def _run_phases(self, plan: RequestPlan, part: Part, conversation: Conversation) -> PhaseResults:
        has_diff = bool(part.changed_paths)

        async def run(phase: str | None, found: Sequence[Finding] = ()) -> ReviewAnswer | ModelError:
            message = task_message(plan.background, phase, found, conversation.fence) if has_diff else recheck_task()
            try:
                return await conversation.ask(phase or "review", message, read_answer)
            except ModelError as error:
                return error

        if self._review.settings.phases == "combined" or not has_diff:
            return {None: await run(None)}
        if self._review.settings.phases == "parallel":
            return dict(zip(PHASES, await asyncio.gather(*map(run, PHASES)), strict=True))
        outcomes: PhaseResults = {}
        for phase in PHASES:
            outcomes[phase] = await run(phase, _findings(outcomes))
        return outcomes

    def _note_flaws(self, outcomes: PhaseResults, part: Part) -> None:
        """A part counts as read if any one phase read it well."""
        flaws = []
        for phase, outcome in outcomes.items():
            self._over_budget |= isinstance(outcome, OverBudget)
            flaw = outcome.flaw if isinstance(outcome, ReviewAnswer) else str(outcome)
            if flaw:
                flaws.append(f"the {phase} phase failed: {flaw}" if phase else flaw)
        self._result.flaws += flaws
        if len(flaws) == len(outcomes):
            self._result.unread |= dict.fromkeys(part.changed_paths, flaws[0])

    async def _collect(self, outcomes: PhaseResults, part: Part, conversation: Conversation) -> None:
        result, seen = self._result, conversation.seen
        result.seen |= seen
        shown = {posted.finding.fingerprint for posted in self._prior.posted if posted.finding.file in seen}
        for answer in _answers(outcomes):
            self._answered = True
            result.note_answer(replace(answer, fixed=tuple(name for name in answer.fixed if name in shown)))
            if answer.summary and part.changed_paths:
                self._summaries.setdefault(conversation.label, answer.summary)
        valid, dropped = await asyncio.to_thread(
            validate_findings, _findings(outcomes), seen, self._code, self._review.settings
        )
        result.findings += valid
        result.dropped += dropped
        result.conversations |= {finding.fingerprint: conversation for finding in valid}


def _answers(outcomes: PhaseResults) -> list[ReviewAnswer]:
    return [outcome for outcome in outcomes.values() if isinstance(outcome, ReviewAnswer)]


def _findings(outcomes: PhaseResults) -> list[Finding]:
    return [finding for answer in _answers(outcomes) for finding in answer.findings]
