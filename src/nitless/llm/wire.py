"""The interface between the client and the module for each provider's API."""

import contextlib
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from nitless.core.report import Effort
from nitless.llm.endpoint import Provider
from nitless.llm.messages import Message, ModelRequest, ToolCall

T = TypeVar("T")
Json = dict[str, Any]
Feature = Literal[
    "max_tokens",
    "encrypted_reasoning",
    "schema",
    "routing",
    "tool_choice",
    "tools",
    "effort",
    "adaptive_thinking",
    "cache",
    "system",
    "temperature",
    "top_p",
    "stream",
    "stream_options",
    "no_thinking",  # The effort "none".
    "chat_tools",  # Tools on chat completions. The responses API may still take them.
    "stale_reasoning",  # Reasoning whose conversation has changed since.
    "earlier_reasoning",  # Any reasoning that is sent back.
    "missing_reasoning",  # An assistant's message without `reasoning_content`.
]


class ApiCall(Struct, frozen=True, kw_only=True):
    """A request with all that is needed to encode it. `refused` lists features that the server rejected."""

    request: ModelRequest
    provider: Provider
    model: str
    output_limit: int
    max_price: dict[str, str] | None
    effort: Effort | None
    refused: frozenset[Feature]

    @property
    def moved_to_responses(self) -> bool:
        """Current GPT models take tools only on the responses API, which has the same base address."""
        return self.provider == "compatible" and "chat_tools" in self.refused and "tools" not in self.refused

    @property
    def cache_marks(self) -> set[int]:
        """Indexes of at most four messages that end a prefix to cache.

        They are the first and last that the caller marked and, in a tool loop, the ends of the request before and of
        this one. A provider finds a cached prefix only at or shortly before a mark.
        """
        messages = self.request.messages
        marked = [index for index, message in enumerate(messages) if message.cache]
        marks = {*marked[:1], *marked[-1:]}
        if self.request.tools:
            marks.update([index - 1 for index, message in enumerate(messages) if message.role == "assistant"][-1:])
            if not self.request.must_answer:
                marks.add(len(messages) - 1)
        usable = {index for index, message in enumerate(messages) if message.text and message.role != "assistant"}
        return set() if "cache" in self.refused else marks & usable


class ApiAnswer(Struct, frozen=True):
    """A provider's reply, decoded. The message's `reasoning` is still the provider's bare data."""

    message: Message
    cut_off: bool = False
    declined: bool = False


class ModelApi(Protocol):
    """A module that encodes requests and decodes replies for one provider's API."""

    ROUTE: str

    def headers(self, key: str | None) -> dict[str, str]: ...

    def write(self, call: ApiCall) -> Json: ...

    def join(self, events: list[Json]) -> Json | None:
        """The reply that a stream's events add up to. None if the stream ended early."""

    def read(self, reply: Json) -> ApiAnswer:
        """Raises msgspec.ValidationError for a reply of another shape."""


def reasoning_of(message: Message, shape: type[T]) -> T | None:
    """The provider's data in a message. Data of another shape came through another API."""
    data = message.reasoning and message.reasoning["data"]
    return data if isinstance(data, shape) else None


def arguments_of(call: ToolCall) -> Json:
    """A call's arguments, or none if they are broken JSON, for which a server would refuse the whole conversation."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(call.arguments, type=Json)
    return {}


def shows_its_end(message: Message) -> bool:
    """Whether the message is certainly complete, as whole JSON is. Prose, or a call with no arguments, may be cut."""
    if message.calls:
        return all(map(arguments_of, message.calls))
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return bool(msgspec.json.decode(message.text.strip("`").removeprefix("json"), type=Json))
    return False


def without_tools(request: ModelRequest) -> ModelRequest:
    """The same conversation for a model that has no tools: earlier look-ups become plain text."""
    messages = []
    for message in request.messages:
        if message.role == "tool":
            message = Message("user", f"The look-up gave:\n{message.text}", cache=message.cache)
        elif message.calls:
            asked = [f"Looking up {call.name} {call.arguments}" for call in message.calls]
            message = Message("assistant", "\n".join([message.text, *asked]).strip(), cache=message.cache)
        messages.append(message)
    return ModelRequest(purpose=request.purpose, messages=tuple(messages), schema=request.schema)
