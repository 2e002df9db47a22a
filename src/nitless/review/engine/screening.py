"""Have a small model look for prompt injection before any other model or sandbox sees the change."""

import asyncio

from nitless.core.change import Change
from nitless.core.errors import InvalidReply, ModelError
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens, squeeze
from nitless.git.repo import Repo
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.llm.schema import TEXT, list_of, record
from nitless.review.engine.intent import intent_sections
from nitless.review.engine.parse_answer import find_object
from nitless.review.engine.plain_diff import plain_diffs
from nitless.review.engine.prompt import Fence, prompt_text
from nitless.review.input import Model

_SCHEMA = record(injections=list_of(record(where=TEXT, what=TEXT)))
_PIECE_TOKENS = 24_000  # A small model overlooks one line in a longer text.
_OVERLAP_CHARS = 500


async def screen(repo: Repo, change: Change, model: Model) -> str | None:
    """A suspected injection, or None. Raises ModelError if none was found but a request failed."""
    about = change.description
    texts = [f"Title: {about.title}", f"Author: {about.author}", f"Branch: {about.head_branch}", f"Body: {about.body}"]
    texts += filter(None, intent_sections(about).values())
    diffs = await asyncio.to_thread(plain_diffs, repo, change.files)
    text = "\n".join([*texts, *diffs.values(), *(file.path for file in change.left_out)])
    room = model.prompt_room() - 2 * estimate_tokens(prompt_text("screening"))
    size = max(min(room, _PIECE_TOKENS) * CHARS_PER_TOKEN, 4 * _OVERLAP_CHARS)
    starts = range(0, max(len(text) - _OVERLAP_CHARS, 1), size - _OVERLAP_CHARS)
    outcomes = await asyncio.gather(*(_ask(model, text[at : at + size], n) for n, at in enumerate(starts, 1)))
    if hit := next((outcome for outcome in outcomes if isinstance(outcome, str)), None):
        return hit
    if failure := next((outcome for outcome in outcomes if isinstance(outcome, ModelError)), None):
        raise failure
    return None


async def _ask(model: Model, piece: str, number: int) -> str | ModelError | None:
    fence = Fence()
    messages = (Message("system", prompt_text("screening")), Message("user", f"{fence.legend}\n\n{fence(piece)}"))
    request = ModelRequest(purpose=f"screening, part {number}", messages=messages, schema=_SCHEMA)
    try:
        return await model.ask(request, _read)
    except ModelError as error:
        return error


def _read(reply: ModelReply) -> str | None:
    if reply.prompt_cut:
        raise InvalidReply("the server cut the prompt short")
    if not (answer := find_object(reply.message.text, "injections")):
        raise InvalidReply('the answer held no JSON object with an "injections" list')
    if not answer["injections"]:
        return None
    first = answer["injections"][0]
    words = ": ".join(map(str, first.values())) if isinstance(first, dict) else str(first)
    return clip(squeeze(words), 200) or "no place was named"
