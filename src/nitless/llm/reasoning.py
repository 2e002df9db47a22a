"""Decide which of a model's earlier reasoning goes back to it.

Claude signs each thinking block together with the tools, the system prompt and the messages before it, and refuses
the request if any of them has changed. So a reply records a digest of what came before it, and its reasoning is left
out while that digest does not match.
"""

import hashlib
import json
from collections.abc import Collection

from msgspec.structs import asdict, replace

from nitless.llm.messages import Message, ModelRequest
from nitless.llm.wire import Feature


def with_valid_reasoning(request: ModelRequest, model: str, refused: Collection[Feature]) -> ModelRequest:
    """The request without the reasoning that `model` would refuse, which includes that of any other model."""
    if not any(message.reasoning for message in request.messages):
        return request
    prefix, messages = _Prefix(request), []
    for message in request.messages:
        if record := message.reasoning:
            is_stale = "stale_reasoning" in refused and record.get("prefix") != prefix.digest
            if is_stale or record["model"] != model or "earlier_reasoning" in refused:
                message = replace(message, reasoning=None)
        prefix.add(message)
        messages.append(message)
    return replace(request, messages=tuple(messages))


def with_origin(reply: Message, sent: ModelRequest, model: str, tokens: int) -> Message:
    """Wrap a reply's reasoning in a record of who wrote it, after what, and in how many tokens."""
    if not reply.reasoning:
        return reply
    prefix = _Prefix(sent)
    for message in sent.messages:
        prefix.add(message)
    record = {"model": model, "data": reply.reasoning, "prefix": prefix.digest, "tokens": tokens}
    return replace(reply, reasoning=record)


def reasoning_tokens(request: ModelRequest) -> int:
    """Reasoning that goes back is billed as input. It is encrypted, so its text does not show its size."""
    return sum(message.reasoning.get("tokens", 0) for message in request.messages if message.reasoning)


class _Prefix:
    """A running digest of a conversation. Cache marks are no part of it."""

    def __init__(self, request: ModelRequest) -> None:
        self._hash = hashlib.sha256(json.dumps([asdict(tool) for tool in request.tools]).encode())

    def add(self, message: Message) -> None:
        calls = [asdict(call) for call in message.calls]
        parts = [message.role, message.text, message.call_id, calls, bool(message.reasoning)]
        self._hash.update(json.dumps(parts).encode())

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]
