"""The interface between the client and the module for each provider's API."""

import contextlib
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from nitless.core.report import Effort
from nitless.llm.endpoint import Provider
from nitless.llm.messages import Message, ModelRequest, ToolCall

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
]
MAX_CACHE_MARKS = 4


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
    def cache_marks(self) -> set[int]:
        """Indexes of messages. The first mark guards the shared prefix, and the last ones a growing loop."""
        marks = [i for i, message in enumerate(self.request.messages) if message.cache and message.text]
        return set() if "cache" in self.refused else {*marks[:1], *marks[1 - MAX_CACHE_MARKS :]}

    def own_reasoning(self, message: Message) -> Any:
        """Reasoning is signed, and only the model that wrote it takes it back."""
        record = message.reasoning
        return record["data"] if record and record["model"] == self.model else None


class ApiAnswer(Struct, frozen=True):
    """A provider's reply, decoded."""

    message: Message
    cut_off: bool = False
    declined: bool = False


class ModelApi(Protocol):
    """A module that encodes requests and decodes replies for one provider's API."""

    ROUTE: str

    def headers(self, key: str | None) -> dict[str, str]: ...

    def write(self, call: ApiCall) -> Json: ...

    def read(self, reply: Json, model: str) -> ApiAnswer:
        """Raises msgspec.ValidationError for a reply of another shape."""


def reasoning_record(model: str, data: Any) -> Json | None:
    """The value of `Message.reasoning`: provider data, with the model that wrote it."""
    return {"model": model, "data": data} if data else None


def arguments_of(call: ToolCall) -> Json:
    """Servers parse the calls in a conversation, and refuse it all if the model once wrote broken JSON."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(call.arguments, type=Json)
    return {}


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
