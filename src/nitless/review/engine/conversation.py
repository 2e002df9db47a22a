"""Ask a model about one part of a change, and run its look-up tools until it answers."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from nitless.context.lookup_tools import TOOLS, LookupTools
from nitless.core.context import Part
from nitless.core.errors import InvalidReply
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.review.engine.parse_answer import SCHEMA
from nitless.review.engine.prompt import Fence, PromptBackground, opening_messages
from nitless.review.input import Model, ReviewInput

T = TypeVar("T")

_MAX_CALLS_PER_STEP = 8
MAX_LOOKUP_TOKENS = 40_000
_MIN_LOOKUP_TOKENS = 500
_ANSWER_NOW = "No more look-ups are possible. Answer now."


class Conversation:
    """The opening messages and look-up tools for one part, shared by its phases and its verification."""

    def __init__(self, review: ReviewInput, model: Model, background: PromptBackground, part: Part, label: str) -> None:
        self.fence, self.label = Fence(), label
        self._review, self._model = review, model
        self._opening = opening_messages(background, part, review.settings, self.fence)
        self._lookups = LookupTools(review.repo, review.change.revisions.head, review.settings, part.changed_paths)
        self._shown = {excerpt.path for excerpt in (*part.excerpts, *background.conventions)}

    @property
    def seen(self) -> set[str]:
        return self._shown | self._lookups.seen

    async def ask(self, purpose: str, task: Message, parse: Callable[[ModelReply], T]) -> T:
        purpose += self.label
        messages = [*self._opening, task]
        steps = self._review.settings.explore_steps
        tools = TOOLS if steps else ()
        ceiling = _tokens(messages) + MAX_LOOKUP_TOKENS
        step = 0
        while True:
            room = min(ceiling, self._model.prompt_room()) - _tokens(messages)
            is_last = step == steps or room < _MIN_LOOKUP_TOKENS
            request = ModelRequest(
                purpose=f"{purpose}, after look-up {step}" if step else purpose,
                messages=(*messages, Message("user", _ANSWER_NOW)) if is_last and step else tuple(messages),
                tools=tools,
                must_answer=is_last and bool(tools),
                schema=SCHEMA,
            )
            outcome = await self._model.ask(request, partial(_answer_or_calls, parse, is_last))
            if not isinstance(outcome, Message):
                return outcome
            self._review.progress("Looking up more code")
            messages += [outcome, *await asyncio.to_thread(self._look_up, outcome, room)]
            step += 1

    def _look_up(self, message: Message, room: int) -> list[Message]:
        share = room * CHARS_PER_TOKEN * 3 // 4 // min(len(message.calls), _MAX_CALLS_PER_STEP)
        results = [self.fence(clip(self._lookups.run(call), share)) for call in message.calls[:_MAX_CALLS_PER_STEP]]
        results += ["Not run: too many look-ups at once."] * (len(message.calls) - len(results))
        return [Message("tool", text, call_id=call.id) for call, text in zip(message.calls, results, strict=True)]


def _answer_or_calls(parse: Callable[[ModelReply], T], is_last: bool, reply: ModelReply) -> T | Message:
    if not reply.message.calls:
        return parse(reply)
    if is_last:
        raise InvalidReply("the model asked for a look-up when it had to answer")
    return reply.message


def _tokens(messages: list[Message]) -> int:
    return sum(estimate_tokens(message.text) for message in messages)
