"""Ask a model about one part of a change, and run its look-up tools until it answers."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from nitless.context.lookup_tools import REVIEW_TOOLS, LookupTools
from nitless.core.context import Part
from nitless.core.errors import InvalidReply
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.llm.schema import Schema
from nitless.review.engine.parse_answer import SCHEMA
from nitless.review.engine.prompt import Fence, PromptBackground, opening_messages
from nitless.review.input import Model, ReviewInput

T = TypeVar("T")

_MAX_CALLS_PER_ROUND = 16
_MAX_ROUND_TOKENS = 10_000  # For one round's look-up results, which every later request pays for again.
MAX_LOOKUP_TOKENS = 40_000
_MIN_LOOKUP_TOKENS = 500
_ANSWER_NOW = "No more look-ups are possible. Answer now."
_CUT_NOTE = "\nThe rest did not fit in this turn."


class Conversation:
    """The opening messages for one part and one model, shared by its phases and its verification."""

    def __init__(
        self,
        review: ReviewInput,
        model: Model,
        lookups: LookupTools,
        background: PromptBackground,
        part: Part,
        label: str,
    ) -> None:
        self.fence, self._label = Fence(), label
        self.seen = {excerpt.path for excerpt in (*part.excerpts, *background.conventions)}
        self._review, self._model, self._lookups = review, model, lookups
        self._opening = opening_messages(background, part, review.settings, self.fence)

    async def ask(self, purpose: str, task: Message, parse: Callable[[ModelReply], T], schema: Schema = SCHEMA) -> T:
        purpose += self._label
        messages = [*self._opening, task]
        rounds = self._review.settings.lookup_rounds
        tools = REVIEW_TOOLS if rounds else ()
        ceiling = _tokens(messages) + MAX_LOOKUP_TOKENS
        done = 0
        while True:
            room = min(ceiling, self._model.prompt_room()) - _tokens(messages)
            is_last = done == rounds or room < _MIN_LOOKUP_TOKENS
            request = ModelRequest(
                purpose=f"{purpose}, after look-up {done}" if done else purpose,
                messages=(*messages, Message("user", _ANSWER_NOW)) if is_last and done else tuple(messages),
                tools=tools,
                must_answer=is_last and bool(tools),
                schema=schema,
            )
            outcome = await self._model.ask(request, partial(_answer_or_calls, parse, is_last))
            if not isinstance(outcome, Message):
                return outcome
            self._review.progress("Looking up more code")
            results = await asyncio.to_thread(self._look_up, outcome, min(room * 3 // 4, _MAX_ROUND_TOKENS))
            messages += [outcome, *results]
            done += 1

    def _look_up(self, message: Message, tokens: int) -> list[Message]:
        found = [self._lookups.run(call, self.seen) for call in message.calls[:_MAX_CALLS_PER_ROUND]]
        limit = _longest_allowed(found, tokens * CHARS_PER_TOKEN)
        results = [self.fence(clip(text, limit)) + (_CUT_NOTE if len(text) > limit else "") for text in found]
        results += ["Not run: too many look-ups at once."] * (len(message.calls) - len(results))
        return [Message("tool", text, call_id=call.id) for call, text in zip(message.calls, results, strict=True)]


def _longest_allowed(texts: Sequence[str], room: int) -> int:
    """Short results stay whole, and the long ones share what is left."""
    for index, length in enumerate(sorted(map(len, texts))):
        if length > (share := room // (len(texts) - index)):
            return share
        room -= length
    return max(map(len, texts))


def _answer_or_calls(parse: Callable[[ModelReply], T], is_last: bool, reply: ModelReply) -> T | Message:
    if not reply.message.calls:
        return parse(reply)
    if is_last:
        raise InvalidReply("the model asked for a look-up when it had to answer")
    return reply.message


def _tokens(messages: list[Message]) -> int:
    return sum(estimate_tokens(message.text) for message in messages)
