"""The engine for an outside agent, such as the user's coding agent: requests go out as text, and answers come back."""

import asyncio
import hashlib
import posixpath
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.context import Part
from nitless.core.errors import InvalidReply, UsageError
from nitless.core.finding import OUTSIDE_AGENT
from nitless.core.ignore import withheld
from nitless.core.secrets import redact_prompt
from nitless.core.text import clip
from nitless.llm.messages import Message, ModelReply
from nitless.review.engine.parse_answer import ReviewAnswer, find_object, read_answer
from nitless.review.engine.planning import RequestPlan
from nitless.review.engine.prompt import Fence, opening_messages, prompt_text, recheck_task, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.incremental import patch_id
from nitless.review.findings.validate import validate_findings
from nitless.review.input import ReviewInput

MAX_PART_TOKENS = 16_000  # Agents cut a tool's output short at about 25,000 tokens, instructions included.
_MAX_OTHER_FILES_CHARS = 3000


class OutsideAnswer(Struct, frozen=True):
    """An outside agent's answer to one request. `request_id` is None if it gave none."""

    request_id: str | None
    answer: ReviewAnswer

    @classmethod
    def parse(cls, text: str) -> "OutsideAnswer":
        try:
            answer = read_answer(ModelReply(Message("assistant", text), OUTSIDE_AGENT))
        except InvalidReply as error:
            raise UsageError(
                f"The answer cannot be used: {str(error).rstrip('.')}. Give the JSON object that the request asks for."
            ) from error
        given = (find_object(text, "findings") or {}).get("change_id")
        return cls(None if given in (None, "") else str(given).strip().lower(), answer)

    def is_for(self, review: ReviewInput) -> bool:
        return self.request_id is not None and self.request_id.partition("-")[0] == change_id(review)


def change_id(review: ReviewInput) -> str:
    """A hash of everything that decides the requests, including whether they build on an earlier review."""
    history = review.history
    follows = bool(history.reviewed) or any(posted.state == "open" and posted.trusted for posted in history.posted)
    facts = (review.change.revisions.base, patch_id(review.change), review.settings.context_budget_tokens, follows)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


class OutsideEngine:
    """Takes the `answers` for one review. After the run, `requests` holds the text of each request."""

    def __init__(self, answers: Sequence[OutsideAnswer] = ()) -> None:
        self._answers = answers
        self.requests: list[str] = []
        self.notices: list[str] = []
        self.is_unfinished = False  # Some request has no answer.

    def check_ids(self, review: ReviewInput) -> None:
        for each in self._answers:
            if each.request_id is not None and not each.is_for(review):
                raise UsageError(
                    f"The answer is for change {clip(each.request_id, 40)}, but this is change {change_id(review)}. "
                    "The code or the arguments differ from those of the request. Get the request again, and answer it."
                )

    async def __call__(self, review: ReviewInput, plan: RequestPlan, code: ChangeCode) -> EngineResult:
        parts, name = plan.context.parts, change_id(review)
        ids = [f"{name}-{number}" for number in range(1, len(parts) + 1)] if parts[1:] else [name]
        self.requests = [_request(review, plan, index, request_id) for index, request_id in enumerate(ids)]
        answered = self._answered(ids)
        result = EngineResult(context=plan.context)
        for number, (request_id, part) in enumerate(zip(ids, parts, strict=True), 1):
            if request_id in answered:
                shown = (*plan.background.conventions, *part.excerpts)
                result.note_sent(shown)
                result.seen |= {excerpt.path for excerpt in shown}
            else:
                why = f"request {number} of {len(parts)} has no answer"
                result.flaws.append(why)
                result.unread |= dict.fromkeys(part.changed_paths, why)
                self.is_unfinished = True
        await asyncio.to_thread(_collect, [each.answer for each in self._answers], result, review, code)
        return result

    def _answered(self, ids: Sequence[str]) -> set[str]:
        given = [each.request_id for each in self._answers]
        if unknown := [name for name in given if name is not None and name not in ids]:
            raise UsageError(f"No request has the id {clip(unknown[0], 40)}. The ids are {', '.join(ids)}.")
        named = {name for name in given if name is not None}
        if None not in given:
            return named
        if given.count(None) >= len(ids) - len(named):
            self.notices.append("An answer has no change_id, so it was assumed to be for this change.")
            return set(ids)
        self.notices.append("An answer has no change_id, so its findings are taken but no part counts as read by it.")
        return named


def _request(review: ReviewInput, plan: RequestPlan, index: int, request_id: str) -> str:
    parts, fence = plan.context.parts, Fence()
    part, revisions = parts[index], review.change.revisions
    system, data = opening_messages(plan.background, part, replace(review.settings, explore_steps=0), fence)
    task = task_message(plan.background, None, (), fence) if part.changed_paths else recheck_task()
    if review.work is None:
        where = f"The change goes from commit {revisions.base} to {revisions.head}, which may not be checked out."
    else:
        where = f"The change is in the {'index' if review.work.staged else 'work tree'}."
    sections = [
        f"# Review request {index + 1} of {len(parts)}",
        system.text,
        data.text,
        _other_files(parts, part, fence),
        f"## Your task\n\n{task.text}",
        prompt_text("outside").format(where=where, request_id=request_id),
    ]
    return redact_prompt("\n\n".join(filter(None, sections)))


def _other_files(parts: Sequence[Part], own: Part, fence: Fence) -> str:
    paths = dict.fromkeys(path for part in parts for path in part.changed_paths if path not in own.changed_paths)
    listing = fence(clip("\n".join(paths), _MAX_OTHER_FILES_CHARS))
    return f"## Changed files in other requests. Check that this part agrees with them\n{listing}" if paths else ""


def _collect(answers: Sequence[ReviewAnswer], result: EngineResult, review: ReviewInput, code: ChangeCode) -> None:
    """The agent has its own tools, so a finding may name any file that is not withheld."""
    findings = [finding for answer in answers for finding in answer.findings]
    is_withheld = withheld(review.settings.ignore, code.diffs)
    named = {posixpath.normpath(finding.file.strip().replace("\\", "/")) for finding in findings}
    readable = {path for path in review.repo.entries(review.change.revisions.head, named) if not is_withheld(path)}
    for answer in answers:
        result.note_answer(answer)
        result.flaws += filter(None, [answer.flaw])
        result.summary = result.summary or answer.summary
    result.findings, dropped = validate_findings(findings, result.seen | readable, code, review.settings)
    result.dropped += dropped
