"""A conversation with a model, in the same words for every provider."""

from typing import Any, Literal

from msgspec import Struct


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True):
    """`arguments` is the model's JSON text, not yet validated."""

    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None  # The call that a tool message answers.
    cache: bool = False  # Later requests will repeat everything up to here.
    reasoning: Any = None  # Provider data that must come back unchanged in a tool loop.


class ModelRequest(Struct, frozen=True, kw_only=True):
    purpose: str  # Names the attempt in the cost report.
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    must_answer: bool = False  # Keep the tools listed, for the cache, but allow no call.
    schema: dict[str, Any] | None = None  # Strict form: every field required, no other allowed.


class ModelReply(Struct, frozen=True):
    message: Message
    model: str
    cut_off: bool = False  # The answer hit the output limit.
    prompt_cut: bool = False  # The server read far less than we sent.
