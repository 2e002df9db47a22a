"""Anthropic's messages API."""

from typing import Any

import msgspec
from msgspec import Struct

from nitless.llm import streams
from nitless.llm.messages import Message, ToolCall
from nitless.llm.wire import ApiAnswer, ApiCall, Json, arguments_of, reasoning_of

ROUTE = "/messages"
LEAST_THINKING = 1024
THINKING_SHARE = {"minimal": 0.1, "low": 0.2, "medium": 0.5, "high": 0.7, "xhigh": 0.8, "max": 0.9}
join = streams.join_messages


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Reply(Struct):
    content: list[_Block]
    stop_reason: str | None = None


def headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def write(call: ApiCall) -> Json:
    request = call.request
    body: Json = {"model": call.model, "max_tokens": call.output_limit, **_conversation(call), **_thinking(call)}
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        if request.must_answer:
            body["tool_choice"] = {"type": "none"}
    if request.schema and "schema" not in call.refused:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.schema}
    return body


def read(reply: Json) -> ApiAnswer:
    parsed = msgspec.convert(reply, _Reply)
    if parsed.stop_reason == "schema_enforcement_failed":  # Anthropic says to discard such a reply, calls and all.
        return ApiAnswer(Message("assistant", ""))
    text = "".join(block.text for block in parsed.content if block.type == "text")
    uses = [block for block in parsed.content if block.type == "tool_use"]
    calls = tuple(ToolCall(use.id, use.name, msgspec.json.encode(use.input or {}).decode()) for use in uses)
    thought = any(block.type.endswith("thinking") for block in parsed.content)
    # A reply may hold an empty text block, but a request may not.
    blocks = [block for block in reply["content"] if block["type"] != "text" or block.get("text", "").strip()]
    reasoning = blocks if calls and thought else None
    return ApiAnswer(
        Message("assistant", text.strip(), calls, reasoning=reasoning),
        cut_off=parsed.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        declined=parsed.stop_reason == "refusal",
    )


def _thinking(call: ApiCall) -> Json:
    if call.effort is None or "effort" in call.refused:
        return {}
    if call.effort == "none":
        return {"thinking": {"type": "disabled"}}
    if "adaptive_thinking" not in call.refused:
        effort = "low" if call.effort == "minimal" else call.effort
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    tokens = max(int(call.output_limit * THINKING_SHARE[call.effort]), LEAST_THINKING)
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}} if tokens < call.output_limit else {}


def _conversation(call: ApiCall) -> Json:
    system: list[Json] = []
    turns: list[Json] = []
    marks = call.cache_marks
    for index, message in enumerate(call.request.messages):
        if not (blocks := _blocks(message)):
            continue
        if index in marks:
            blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}
        role = "user" if message.role == "tool" else message.role
        if role == "system":
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return {"system": system, "messages": turns} if system else {"messages": turns}


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    if own := reasoning_of(message, list):
        return list(own)
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + [{"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_of(c)} for c in message.calls]
