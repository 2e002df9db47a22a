"""A conversation with a model, as types that all providers share."""

from typing import Any, Literal

from msgspec import Struct


class Tool(Struct, frozen=True):
    """A function that the model may call. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True):
    """A model's call of a tool. `arguments` is its JSON text, not yet validated."""

    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True):
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None  # The call that a tool message answers.
    cache: bool = False  # Later requests will repeat everything up to here.
    reasoning: Any = None  # Provider data that must come back unchanged. See `llm.reasoning`.


class ModelRequest(Struct, frozen=True, kw_only=True):
    """A conversation to send, with the tools and the answer format that the model may use."""

    purpose: str  # Names the attempt in the cost report.
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    must_answer: bool = False  # Keep the tools listed, for the cache, but allow no call.
    schema: dict[str, Any] | None = None  # Strict form: every field required, no other allowed.


class ModelReply(Struct, frozen=True):
    """A model's answer to one request."""

    message: Message
    model: str
    cut_off: bool = False  # The answer hit the output limit.
    prompt_cut: bool = False  # The server read far less than we sent.
