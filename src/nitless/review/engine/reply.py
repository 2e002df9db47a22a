"""Ask the model whether a person's reply disproves a finding. It may look up code, and can run none."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import closing
from typing import Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless.context.lookup_tools import LookupTools
from nitless.core.context import Excerpt, Part
from nitless.core.errors import InvalidReply, ModelError
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets import redact, remembering
from nitless.core.text import clip
from nitless.git.masked_files import remember_all_secrets
from nitless.llm.messages import Message, ModelReply, ToolCall
from nitless.llm.schema import NUMBER, TEXT, list_of, record
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import PROMPT_CUT, NonBlank, find_object
from nitless.review.engine.plain_diff import plain_diffs
from nitless.review.engine.prompt import PromptBackground, prompt_text
from nitless.review.input import Model, ReviewInput

Decision = Literal["withdraw", "hold", "silent"]

_SCHEMA = record(
    answer=TEXT,
    decision={"type": "string", "enum": list(get_args(Decision))},
    evidence=list_of(record(file=TEXT, line=NUMBER)),
    fact=TEXT,
)
_LINES_AROUND = 40
_MAX_DIFF_CHARS = 8000
_MAX_COMMENTS, _MAX_COMMENT_CHARS = 8, 3000


class ReplyJudgement(Struct, frozen=True):
    """The model's decision on a reply. `fact` is worth remembering."""

    decision: Decision
    answer: str = ""
    evidence: tuple[CodeLocation, ...] = ()
    fact: str | None = None


async def judge_reply(
    review: ReviewInput, model: Model, finding: Finding, thread: Sequence[tuple[str, str]]
) -> ReplyJudgement:
    """`thread` holds the writer and the text of each reply, and ends with the one to answer."""
    change = review.change
    with (
        remembering(file.path for file in change.files),
        closing(LookupTools(review.repo, change.revisions.head, review.settings, change.files)) as lookups,
    ):
        part = await asyncio.to_thread(_code_of, finding, review, lookups)
        conversation = Conversation(review, model, lookups, PromptBackground(change.description), part, "")
        fence = conversation.fence
        posted = f"{finding.place}: {finding.title}\n{finding.quote}\nScenario: {finding.failure_scenario}"
        replies = (f"{who} wrote:\n{clip(redact(text), _MAX_COMMENT_CHARS)}" for who, text in thread[-_MAX_COMMENTS:])
        sections = ["## Your finding", fence(posted), "## Its thread", *map(fence, replies), prompt_text("reply")]
        judgement = await conversation.ask("reply", Message("user", "\n\n".join(sections)), _read, _SCHEMA)
    seen = [site for site in judgement.evidence if site.file in conversation.seen and site.line > 0]
    return replace(judgement, evidence=tuple(seen[:2]))


def _code_of(finding: Finding, review: ReviewInput, lookups: LookupTools) -> Part:
    remember_all_secrets(review.repo, review.change.revisions.head)
    lines = {"start_line": max(finding.line - _LINES_AROUND, 1), "end_line": finding.end_line + _LINES_AROUND}
    code = lookups.run(ToolCall("", "read_file", json.dumps({"path": finding.file, **lines})))
    paths = {finding.file, finding.cause.file if finding.cause else ""}
    texts = plain_diffs(review.repo, [file for file in review.change.files if file.path in paths])
    diffs = [Excerpt("diff", path, "changed", clip(text, _MAX_DIFF_CHARS)) for path, text in texts.items()]
    return Part((*diffs, Excerpt("code", finding.file, "around the finding", code)))


def _read(reply: ModelReply) -> ReplyJudgement:
    if reply.prompt_cut:  # The model may not have seen the code.
        raise ModelError(PROMPT_CUT)
    found = None if reply.cut_off else find_object(reply.message.text, "evidence")
    try:
        judgement = msgspec.convert(found, ReplyJudgement, strict=False)
        if judgement.decision != "silent":
            msgspec.convert(judgement.answer, NonBlank)
    except msgspec.ValidationError:
        raise InvalidReply('the answer held no JSON object with a valid "decision", "answer" and "evidence"') from None
    return judgement
