"""The built-in engine. Each part of the change goes to the model, in one phase or three.

Several parts get one more request that looks across them. A deep review then reads every part a second time.
"""

import asyncio
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.context.lookup_tools import LookupTools
from nitless.core.context import Part
from nitless.core.errors import ContextOverflow, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.report import FileNote
from nitless.core.text import count, estimate_tokens
from nitless.llm.messages import Message
from nitless.review.engine.across_parts import across_parts
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import ReviewAnswer, read_answer
from nitless.review.engine.planning import RequestPlan, plan_requests
from nitless.review.engine.prompt import PHASES, PromptBackground, recheck_task, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.incremental import PriorReviews
from nitless.review.findings.validate import validate_findings
from nitless.review.input import Model, ReviewInput

_MAX_OVERFLOW_RETRIES = 3

PhaseResults = dict[str | None, ReviewAnswer | ModelError]  # By phase. None is the combined one.


class _ReadPart(Struct, frozen=True):
    """A part of the code that the first pass has read."""

    label: str
    background: PromptBackground
    part: Part


class BuiltinEngine:
    """Sends the requests of one review. A `label` such as ", part 2" is added to their names in the cost report."""

    def __init__(
        self,
        review: ReviewInput,
        model: Model,
        lookups: LookupTools,
        plan: RequestPlan,
        code: ChangeCode,
        prior: PriorReviews,
    ) -> None:
        self._review, self._model, self._plan, self._code, self._prior = review, model, plan, code, prior
        self._result = EngineResult(context=plan.context)
        self._lookups = lookups
        self._read: list[_ReadPart] = []
        self._summaries: dict[str, str] = {}
        self._walkthroughs: dict[str, list[FileNote]] = {}
        self._answered = self._over_budget = False

    async def read(self) -> EngineResult:
        result = self._result
        paths = {path for part in self._plan.context.parts for path in part.changed_paths}
        self._review.progress(f"Reviewing {count(len(paths), 'file')}" if paths else "Checking earlier findings again")
        # In order of importance, so that the later steps get only the money that the earlier ones leave.
        await self._read_parts(self._plan, "", _MAX_OVERFLOW_RETRIES, low_priority=(False,))
        self._read.sort(key=lambda read: (len(read.label), read.label))
        summary = await self._look_across_parts()
        await self._read_parts(self._plan, "", _MAX_OVERFLOW_RETRIES, low_priority=(True,))
        if self._review.settings.effort == "deep":
            await self._second_pass()
        if self._summaries:  # The first part has the riskiest files.
            result.summary = summary or self._summaries[min(self._summaries)]
        labels = sorted(self._walkthroughs, key=lambda label: (len(label), label))
        result.walkthrough = [note for label in labels for note in self._walkthroughs[label]]
        result.failed = bool(result.flaws) and not (self._answered or self._over_budget)
        return result

    async def _read_parts(
        self, plan: RequestPlan, label: str, retries: int, low_priority: Sequence[bool] = (False, True)
    ) -> None:
        parts = plan.context.parts
        for is_low_priority in low_priority:
            async with asyncio.TaskGroup() as tasks:
                for number, part in enumerate(parts, 1):
                    own_label = f"{label}, part {number}" if label or len(parts) > 1 else ""
                    if part.is_low_priority == is_low_priority:
                        tasks.create_task(self._read_part(plan, part, own_label, retries))

    async def _read_part(self, plan: RequestPlan, part: Part, label: str, retries: int) -> None:
        conversation = Conversation(self._review, self._model, self._lookups, plan.background, part, label)
        outcomes = await self._run_phases(plan.background, part, conversation)
        is_too_long = any(isinstance(outcome, ContextOverflow) for outcome in outcomes.values())
        if is_too_long and retries and part.changed_paths and not _answers(outcomes):
            half = sum(estimate_tokens(excerpt.text) for excerpt in part.excerpts) // 2
            smaller = await asyncio.to_thread(plan_requests, self._review, self._prior, part.changed_paths, half)
            await self._read_parts(smaller, label or ", smaller", retries - 1)
            return
        self._result.note_sent((*plan.background.conventions, *part.excerpts))
        self._note_flaws(outcomes, part)
        await self._collect(outcomes, conversation)
        if part.changed_paths and (answers := _answers(outcomes)):
            if summary := next((answer.summary for answer in answers if answer.summary), ""):
                self._summaries[label] = summary
            notes = (note for answer in answers for note in answer.walkthrough)
            self._walkthroughs[label] = [note for note in notes if note.file in part.changed_paths]
            if not part.is_low_priority:
                self._read.append(_ReadPart(label, plan.background, part))

    async def _look_across_parts(self) -> str:
        """Returns a summary of the whole change, if there is one."""
        if len(self._read) < 2 or self._over_budget:
            return ""
        summaries = [self._summaries.get(read.label, "") for read in self._read]
        part = await asyncio.to_thread(across_parts, [read.part for read in self._read], summaries)
        self._review.progress("Looking across the parts")
        background = self._plan.background
        conversation = Conversation(self._review, self._model, self._lookups, background, part, "")
        found = sorted(self._result.findings, key=lambda finding: (finding.place, finding.title))
        task = task_message(replace(background, earlier=()), None, found, conversation.fence, "across")
        outcome = await _ask(conversation, "across parts", task)
        if isinstance(outcome, ReviewAnswer):  # This request showed too little of any file to close a finding.
            outcome = replace(outcome, fixed=())
        self._result.flaws += [f"the look across the parts failed: {flaw}" for flaw in self._flaws({None: outcome})]
        await self._collect({None: outcome}, conversation)
        return outcome.summary if isinstance(outcome, ReviewAnswer) else ""

    async def _second_pass(self) -> None:
        """Reads every part again, with a different prompt and without the first pass's findings."""
        if not self._read or self._over_budget:
            return
        self._review.progress("Making a second pass")
        model, result = self._review.second_model or self._model, self._result
        first = {finding.title for finding in result.findings}

        async def read_again(read: _ReadPart) -> None:
            label = f"{read.label}, second pass"
            conversation = Conversation(self._review, model, self._lookups, read.background, read.part, label)
            outcomes = await self._run_phases(read.background, read.part, conversation, "second_pass")
            result.flaws += [f"the second pass failed: {flaw}" for flaw in self._flaws(outcomes)]
            await self._collect(outcomes, conversation)

        async with asyncio.TaskGroup() as tasks:
            for read in self._read:
                tasks.create_task(read_again(read))
        result.only_second_pass = {finding.title for finding in result.findings} - first

    async def _run_phases(
        self, background: PromptBackground, part: Part, conversation: Conversation, approach: str = ""
    ) -> PhaseResults:
        has_diff = bool(part.changed_paths)

        async def run(phase: str | None, found: Sequence[Finding] = ()) -> ReviewAnswer | ModelError:
            task = task_message(background, phase, found, conversation.fence, approach) if has_diff else recheck_task()
            return await _ask(conversation, phase or "review", task)

        if self._review.settings.phases == "combined" or not has_diff:
            return {None: await run(None)}
        if self._review.settings.phases == "parallel":
            return dict(zip(PHASES, await asyncio.gather(*map(run, PHASES)), strict=True))
        outcomes: PhaseResults = {}
        for phase in PHASES:
            outcomes[phase] = await run(phase, _findings(outcomes))
        return outcomes

    def _note_flaws(self, outcomes: PhaseResults, part: Part) -> None:
        """Records what went wrong in each phase. The part counts as unread only if every phase had a flaw."""
        flaws = self._flaws(outcomes)
        self._result.flaws += flaws
        if len(flaws) == len(outcomes):
            self._result.unread |= dict.fromkeys(part.changed_paths, flaws[0])

    def _flaws(self, outcomes: PhaseResults) -> list[str]:
        flaws = []
        for phase, outcome in outcomes.items():
            self._over_budget |= isinstance(outcome, OverBudget)
            flaw = outcome.flaw if isinstance(outcome, ReviewAnswer) else str(outcome)
            if flaw:
                flaws.append(f"the {phase} phase failed: {flaw}" if phase else flaw)
        return flaws

    async def _collect(self, outcomes: PhaseResults, conversation: Conversation) -> None:
        result, seen = self._result, conversation.seen
        result.seen |= seen
        shown = {posted.finding.fingerprint for posted in self._prior.posted if posted.finding.file in seen}
        for answer in _answers(outcomes):
            self._answered = True
            result.note_answer(replace(answer, fixed=tuple(name for name in answer.fixed if name in shown)))
        valid, dropped = await asyncio.to_thread(
            validate_findings, _findings(outcomes), seen, self._code, self._review.settings
        )
        result.findings += valid
        result.dropped += dropped
        result.conversations |= {finding.fingerprint: conversation for finding in valid}


async def _ask(conversation: Conversation, purpose: str, task: Message) -> ReviewAnswer | ModelError:
    try:
        return await conversation.ask(purpose, task, read_answer)
    except ModelError as error:
        return error


def _answers(outcomes: PhaseResults) -> list[ReviewAnswer]:
    return [outcome for outcome in outcomes.values() if isinstance(outcome, ReviewAnswer)]


def _findings(outcomes: PhaseResults) -> list[Finding]:
    return [finding for answer in _answers(outcomes) for finding in answer.findings]
