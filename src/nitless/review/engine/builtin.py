"""The built-in engine: each part of the change goes to the model, in one phase or three."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.context import Part
from nitless.core.errors import ContextOverflow, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.text import count, estimate_tokens
from nitless.review.change_code import ChangeCode
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import ReviewAnswer, read_answer
from nitless.review.engine.planning import RequestPlan, plan_requests
from nitless.review.engine.prompt import PHASES, recheck_task, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.incremental import PriorReviews
from nitless.review.findings.validate import validate_findings
from nitless.review.input import Model, ReviewInput

_MAX_SHRINKS = 3

PhaseResults = dict[str | None, ReviewAnswer | ModelError]  # By phase. None is the combined one.


class BuiltinEngine:
    """For one review. A `label` such as ", part 2" follows the name of each request in the cost report."""

    def __init__(
        self, job: ReviewInput, model: Model, planned: RequestPlan, code: ChangeCode, earlier: PriorReviews
    ) -> None:
        self._job, self._model, self._planned, self._code, self._earlier = job, model, planned, code, earlier
        self._reading = EngineResult(context=planned.context)
        self._summaries: dict[str, str] = {}
        self._answered = self._out_of_money = False

    async def read(self) -> EngineResult:
        reading = self._reading
        paths = {path for part in self._planned.context.parts for path in part.changed_paths}
        self._job.progress(f"Reviewing {count(len(paths), 'file')}" if paths else "Checking earlier findings again")
        await self._read_parts(self._planned, "", _MAX_SHRINKS)
        if self._summaries:  # That of the first part, which is the riskiest.
            reading.summary = self._summaries[min(self._summaries)]
        reading.failed = bool(reading.flaws) and not (self._answered or self._out_of_money)
        return reading

    async def _read_parts(self, planned: RequestPlan, label: str, shrinks: int) -> None:
        parts = planned.context.parts
        for is_low_priority in (False, True):  # So that generated files get only the money that the code leaves.
            async with asyncio.TaskGroup() as tasks:
                for number, part in enumerate(parts, 1):
                    own_label = f"{label}, part {number}" if label or len(parts) > 1 else ""
                    if part.is_low_priority == is_low_priority:
                        tasks.create_task(self._read_part(planned, part, own_label, shrinks))

    async def _read_part(self, planned: RequestPlan, part: Part, label: str, shrinks: int) -> None:
        conversation = Conversation(self._job, self._model, planned.background, part, label)
        outcomes = await self._run_phases(planned, part, conversation)
        is_too_long = any(isinstance(outcome, ContextOverflow) for outcome in outcomes.values())
        if is_too_long and shrinks and part.changed_paths and not _answers(outcomes):
            half = sum(estimate_tokens(excerpt.text) for excerpt in part.excerpts) // 2
            smaller = await asyncio.to_thread(plan_requests, self._job, self._earlier, part.changed_paths, half)
            await self._read_parts(smaller, label or ", smaller", shrinks - 1)
            return
        self._reading.note_sent((*planned.background.conventions, *part.excerpts))
        self._note_flaws(outcomes, part)
        await self._take(outcomes, part, conversation)

    async def _run_phases(self, planned: RequestPlan, part: Part, conversation: Conversation) -> PhaseResults:
        has_diff = bool(part.changed_paths)

        async def run(phase: str | None, found: Sequence[Finding] = ()) -> ReviewAnswer | ModelError:
            message = task_message(planned.background, phase, found, conversation.fence) if has_diff else recheck_task()
            try:
                return await conversation.ask(phase or "review", message, read_answer)
            except ModelError as error:
                return error

        if self._job.settings.phases == "combined" or not has_diff:
            return {None: await run(None)}
        if self._job.settings.phases == "parallel":
            return dict(zip(PHASES, await asyncio.gather(*map(run, PHASES)), strict=True))
        outcomes: PhaseResults = {}
        for phase in PHASES:
            outcomes[phase] = await run(phase, _findings(outcomes))
        return outcomes

    def _note_flaws(self, outcomes: PhaseResults, part: Part) -> None:
        """A part counts as read if any one phase read it well."""
        flaws = []
        for phase, outcome in outcomes.items():
            self._out_of_money |= isinstance(outcome, OverBudget)
            flaw = outcome.flaw if isinstance(outcome, ReviewAnswer) else str(outcome)
            if flaw:
                flaws.append(f"the {phase} phase failed: {flaw}" if phase else flaw)
        self._reading.flaws += flaws
        if len(flaws) == len(outcomes):
            self._reading.unread |= dict.fromkeys(part.changed_paths, flaws[0])

    async def _take(self, outcomes: PhaseResults, part: Part, conversation: Conversation) -> None:
        reading, seen = self._reading, conversation.seen
        reading.seen |= seen
        shown = {posted.finding.fingerprint for posted in self._earlier.posted if posted.finding.file in seen}
        for answer in _answers(outcomes):
            self._answered = True
            reading.note_answer(replace(answer, fixed=tuple(name for name in answer.fixed if name in shown)))
            if answer.summary and part.changed_paths:
                self._summaries.setdefault(conversation.label, answer.summary)
        admitted, dropped = await asyncio.to_thread(
            validate_findings, _findings(outcomes), seen, self._code, self._job.settings
        )
        reading.findings += admitted
        reading.dropped += dropped
        reading.conversations |= {finding.fingerprint: conversation for finding in admitted}


def _answers(outcomes: PhaseResults) -> list[ReviewAnswer]:
    return [outcome for outcome in outcomes.values() if isinstance(outcome, ReviewAnswer)]


def _findings(outcomes: PhaseResults) -> list[Finding]:
    return [finding for answer in _answers(outcomes) for finding in answer.findings]
