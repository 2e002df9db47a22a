"""Keep a long history within the model's window: first cut old tool output, then have the model summarise."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.agent.prompting import prompt_text
from nitless.core.errors import InvalidReply
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.review.input import Model

MAX_TOKENS = 120_000  # A longer history costs more than it helps, whatever the window.
_KEPT_RESULTS = 6
_OLD_RESULT_CHARS = 400
_SUMMARY = "The earlier part of this session is left out. Your own notes on it:\n\n"


def count_tokens(messages: Sequence[Message]) -> int:
    return sum(estimate_tokens(m.text + "".join(call.arguments for call in m.calls)) + 5 for m in messages)


async def compact_history(messages: list[Message], max_tokens: int, model: Model) -> list[Message]:
    """Shrink to well below `max_tokens`, since every change to the history invalidates the provider's cache."""
    messages = with_short_results(messages, max_tokens)
    if count_tokens(messages) <= max_tokens * 2 // 3:
        return messages
    cut = _start_of_tail(messages, max_tokens // 3)
    transcript = as_text(messages[:cut], max_tokens * CHARS_PER_TOKEN * 3 // 4)
    request = ModelRequest(
        purpose="summary", messages=(Message("system", prompt_text("summary")), Message("user", transcript))
    )
    summary = Message(
        "user", _SUMMARY + clip(await model.ask(request, _require_text), max_tokens * CHARS_PER_TOKEN // 4)
    )
    prompt = max(index for index, message in enumerate(messages) if message.role == "user")
    task = [_shortened(messages[prompt], max_tokens)] if prompt < cut else []
    return [summary, *task, *messages[cut:]]


def with_short_results(messages: Sequence[Message], newest_chars: int) -> list[Message]:
    """Cut the newest tool results to `newest_chars`, and older ones to their first and last lines."""
    short = list(messages)
    results = [index for index, message in enumerate(messages) if message.role == "tool"]
    for age, index in enumerate(reversed(results)):
        short[index] = _shortened(short[index], newest_chars if age < _KEPT_RESULTS else _OLD_RESULT_CHARS)
    return short


def as_text(messages: Sequence[Message], max_chars: int) -> str:
    """Cut the middle if it is too long: the task is at the start, and the current state at the end."""
    rows = []
    for message in messages:
        rows += [f"[{message.role}] {message.text}"] if message.text else []
        rows += [f"[call] {call.name} {clip(call.arguments, 1000)}" for call in message.calls]
    return _cut_middle("\n\n".join(rows), max_chars)


def _start_of_tail(messages: Sequence[Message], max_tokens: int) -> int:
    """Where the last messages that fit in `max_tokens` tokens begin. A result stays with its call."""
    start, size = len(messages), 0
    for index in range(len(messages) - 1, 0, -1):
        size += count_tokens([messages[index]])
        if size > max_tokens:
            break
        if messages[index].role != "tool":
            start = index
    return start


def _shortened(message: Message, chars: int) -> Message:
    return replace(message, text=_cut_middle(message.text, chars))


def _cut_middle(text: str, chars: int) -> str:
    gap = "\n[Left out for length]\n"
    return text if len(text) <= chars + len(gap) else text[: chars // 3] + gap + text[len(text) - chars * 2 // 3 :]


def _require_text(reply: ModelReply) -> str:
    if reply.cut_off or not reply.message.text.strip():
        raise InvalidReply("the summary is empty or cut off")
    return reply.message.text
