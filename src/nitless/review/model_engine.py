"""The built-in engine: each part of the change goes to the model, in one phase or three, then gets a second look."""

import asyncio
from collections.abc import Sequence

from nitless.core.context import Part
from nitless.core.errors import ContextOverflow, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.report import Sent
from nitless.core.text import count, estimate_tokens
from nitless.review.code import Code
from nitless.review.conversation import Conversation
from nitless.review.earlier import Earlier
from nitless.review.intake import admit, drop
from nitless.review.job import Job, Model, Reading
from nitless.review.planning import Plan, plan
from nitless.review.prompt import PHASES, task
from nitless.review.reply import Answer, read_answer
from nitless.review.sameness import merge
from nitless.review.second_look import refute
from nitless.review.sifting import worth_verifying

_MAX_SHRINKS = 3

Outcomes = dict[str | None, Answer | ModelError]


class ModelEngine:
    def __init__(self, job: Job, model: Model, code: Code, earlier: Earlier) -> None:
        self._job, self._model, self._code, self._earlier = job, model, code, earlier
        self._summaries: dict[str, str] = {}
        self._answered = self._out_of_money = False

    async def read(self, first: Plan) -> Reading:
        reading = Reading(context=first.context)
        self._job.progress(f"Reviewing {count(len({p for t in first.context.parts for p in t.changed_paths}), 'file')}")
        await self._read_parts(first, reading, "", _MAX_SHRINKS)
        reading.summary = self._summaries[min(self._summaries)] if self._summaries else ""
        reading.failed = bool(reading.flaws) and not (self._answered or self._out_of_money)
        return reading

    async def _read_parts(self, planned: Plan, reading: Reading, label: str, shrinks: int) -> None:
        parts = planned.context.parts
        reading.unread |= {file.path: file.reason or "" for file in planned.context.unread}
        labels = [f"{label}, part {n}" if label or len(parts) > 1 else "" for n in range(1, len(parts) + 1)]
        async with asyncio.TaskGroup() as tasks:
            for part, own in zip(parts, labels, strict=True):
                tasks.create_task(self._read_part(planned, part, reading, own, shrinks))

    async def _read_part(self, planned: Plan, part: Part, reading: Reading, label: str, shrinks: int) -> None:
        conversation = Conversation(self._job, self._model, planned.background, part)
        outcomes = await self._run_phases(planned, conversation, label)
        answers = [outcome for outcome in outcomes.values() if isinstance(outcome, Answer)]
        if not answers and shrinks and any(isinstance(outcome, ContextOverflow) for outcome in outcomes.values()):
            ceiling = sum(estimate_tokens(excerpt.text) for excerpt in part.excerpts) // 2
            smaller = await asyncio.to_thread(plan, self._job, self._earlier, part.changed_paths, ceiling)
            return await self._read_parts(smaller, reading, label or ", smaller", shrinks - 1)
        self._record(outcomes, part, reading, label)
        reading.seen |= conversation.seen
        shown = (*planned.background.conventions, *part.excerpts)
        reading.sent += [Sent(e.kind, e.path, e.why, estimate_tokens(e.text)) for e in shown]
        if reported := [finding for answer in answers for finding in answer.findings]:
            await self._weigh(reported, conversation, reading, label)
        return None

    async def _run_phases(self, planned: Plan, conversation: Conversation, label: str) -> Outcomes:
        async def run(phase: str | None, found: Sequence[Finding] = ()) -> Answer | ModelError:
            message = task(planned.background, phase, found, conversation.fence)
            try:
                return await conversation.ask(f"{phase or 'review'}{label}", message, read_answer)
            except ModelError as error:
                return error

        if self._job.settings.phases == "combined":
            return {None: await run(None)}
        if self._job.settings.phases == "parallel":
            return dict(zip(PHASES, await asyncio.gather(*map(run, PHASES)), strict=True))
        outcomes: Outcomes = {}
        for phase in PHASES:
            found = [f for outcome in outcomes.values() if isinstance(outcome, Answer) for f in outcome.findings]
            outcomes[phase] = await run(phase, found)
        return outcomes

    def _record(self, outcomes: Outcomes, part: Part, reading: Reading, label: str) -> None:
        flaws = {}
        for phase, outcome in outcomes.items():
            if isinstance(outcome, Answer):
                self._answered = True
                reading.dropped += outcome.dropped
                reading.fixed.update(outcome.fixed)
                if outcome.summary:
                    self._summaries.setdefault(label, outcome.summary)
            self._out_of_money |= isinstance(outcome, OverBudget)
            if flaw := outcome.flaw if isinstance(outcome, Answer) else str(outcome):
                flaws[phase] = f"the {phase} phase failed: {flaw}" if phase else flaw
        reading.flaws += flaws.values()
        if len(flaws) == len(outcomes):
            reading.unread |= dict.fromkeys(part.changed_paths, next(iter(flaws.values())))

    async def _weigh(self, reported: list[Finding], conversation: Conversation, reading: Reading, label: str) -> None:
        settings = self._job.settings
        reading.upheld.update(finding.repeats for finding in reported if finding.repeats)
        admitted, dropped = await asyncio.to_thread(admit, reported, conversation.seen, self._code, settings)
        candidates, merged = merge(admitted)
        reading.dropped += [*dropped, *(drop(finding, "duplicate") for finding in merged)]
        if settings.verify and (doubted := worth_verifying(candidates, reading, self._earlier, self._code, settings)):
            self._job.progress(f"Taking a second look at {count(len(doubted), 'finding')}")
            fallen, notice = await refute(conversation, f"second look{label}", doubted)
            candidates = [finding for finding in candidates if finding not in fallen]
            reading.dropped += fallen.values()
            reading.notices += filter(None, [notice])
            reading.unverified |= bool(notice)
        reading.findings += candidates
