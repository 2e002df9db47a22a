"""Keep a long history within the model's window: first drop old output, then have the model sum up the rest."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.agent.briefing import prompt_text
from nitless.core.errors import InvalidReply
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens
from nitless.llm.messages import Message, Reply, Request
from nitless.review.job import Model

MAX_TOKENS = 120_000  # A longer history costs more than it helps, whatever the window.
_KEPT_RESULTS = 6
_OLD_RESULT_CHARS = 400
_SUMMARY = "The earlier part of this session is left out. Your own notes on it:\n\n"


def tokens(messages: Sequence[Message]) -> int:
    return sum(estimate_tokens(m.text + "".join(call.arguments for call in m.calls)) + 5 for m in messages)


async def compacted(messages: list[Message], room: int, model: Model) -> list[Message]:
    """It shrinks to well below `room`, since every change to the history voids the provider's cache."""
    results = [index for index, message in enumerate(messages) if message.role == "tool"]
    old = set(results[:-_KEPT_RESULTS])
    messages = [_cut(m, _OLD_RESULT_CHARS if index in old else room) for index, m in enumerate(messages)]
    if tokens(messages) <= room * 2 // 3:
        return messages
    cut, kept = len(messages), 0
    for index in range(len(messages) - 1, 0, -1):
        if (kept := kept + tokens([messages[index]])) > room // 3:
            break
        cut = cut if messages[index].role == "tool" else index  # A result stays with its call.
    told = as_text(messages[:cut], room * CHARS_PER_TOKEN * 3 // 4)
    request = Request(purpose="summary", messages=(Message("system", prompt_text("summary")), Message("user", told)))
    summary = Message("user", _SUMMARY + clip(await model.ask(request, _text), room * CHARS_PER_TOKEN // 4))
    prompt = max(index for index, message in enumerate(messages) if message.role == "user")
    task = [_cut(messages[prompt], room, "user")] if prompt < cut else []
    return [summary, *task, *messages[cut:]]


def as_text(messages: Sequence[Message], room: int) -> str:
    """Past `room` characters, the middle goes: the task is at the start, and the state of things at the end."""
    rows = []
    for message in messages:
        rows += [f"[{message.role}] {message.text}"] if message.text else []
        rows += [f"[call] {call.name} {clip(call.arguments, 1000)}" for call in message.calls]
    return _ends("\n\n".join(rows), room)


def _cut(message: Message, chars: int, role: str = "tool") -> Message:
    return replace(message, text=_ends(message.text, chars)) if message.role == role else message


def _ends(text: str, chars: int) -> str:
    gap = "\n[Left out for length]\n"
    return text if len(text) <= chars + len(gap) else text[: chars // 3] + gap + text[len(text) - chars * 2 // 3 :]


def _text(reply: Reply) -> str:
    if not reply.message.text.strip():
        raise InvalidReply("the summary is empty")
    return reply.message.text
