"""The chat-completions API of OpenRouter and of OpenAI-compatible servers."""

import re
import secrets
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nitless.core.secrets import redact_data
from nitless.llm import families, streams
from nitless.llm.messages import Message, ToolCall
from nitless.llm.wire import ApiAnswer, ApiCall, Json, arguments_of, reasoning_of

ROUTE = "/chat/completions"
# Some chat templates open the block themselves, so that only its end is in the reply.
THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)|\A(?!\s*[{`]).*?^</think>$", re.DOTALL | re.MULTILINE)
GPT_CACHE_MARK: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}
join = streams.join_chat


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None
    extra_content: Any = None  # Gemini's signature of its reasoning.


class _Part(Struct):
    type: str = "text"
    text: str | None = None


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning_details: Any = None
    thinking_blocks: Any = None  # LiteLLM's name for the reasoning.
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(Struct):
    message: _Message | None = None  # Azure leaves it out when its filter stops the answer.
    finish_reason: str | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


def headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def write(call: ApiCall) -> Json:
    request, refused = call.request, call.refused
    body: Json = {"model": call.model, "messages": _messages(call)}
    body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = call.output_limit
    if request.tools:
        body["tools"] = [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in request.tools]
        if request.must_answer:
            body["tool_choice"] = "none"
    if request.schema and "schema" not in refused and _schema_allows_tools(call):
        json_schema = {"name": "answer", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    if call.effort and "effort" not in refused:
        routed = call.provider == "openrouter"
        body |= {"reasoning": {"effort": call.effort}} if routed else {"reasoning_effort": call.effort}
    if call.provider == "openrouter":
        body |= routing(call.max_price, strict="response_format" in body and "routing" not in refused)
    return body


def routing(max_price: dict[str, str] | None, *, strict: bool = False) -> Json:
    """OpenRouter's own fields. Unless told not to, it silently cuts the middle out of a prompt for a small window."""
    terms: Json = {"max_price": max_price} if max_price else {}
    if strict:
        terms["require_parameters"] = True
    return {"provider": terms, "plugins": [{"id": "context-compression", "enabled": False}]}


def read(reply: Json) -> ApiAnswer:
    choice = msgspec.convert(reply, _Completion).choices[0]
    parsed = choice.message or _Message()
    content = parsed.content or ""
    text = content if isinstance(content, str) else "".join(part.text or "" for part in content if part.type == "text")
    calls, signatures = [], {}
    for asked in parsed.tool_calls or ():
        arguments = asked.function.arguments or {}
        arguments = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        calls.append(ToolCall(asked.id or f"call_{secrets.token_hex(8)}", asked.function.name, arguments))
        if asked.extra_content:
            signatures[calls[-1].id] = {"extra_content": asked.extra_content}
    fields = _reasoning(parsed)
    # Without tool calls, only DeepSeek wants its reasoning back. That is not signed, so it can be masked.
    if not calls:
        fields = {name: redact_data(value) for name, value in fields.items() if name == "reasoning_content"}
    reasoning = {"fields": fields, "calls": signatures} if fields or signatures else None
    return ApiAnswer(
        Message("assistant", THINKING.sub("", text, count=1).strip(), tuple(calls), reasoning=reasoning),
        cut_off=choice.finish_reason in ("length", "model_length", "max_tokens"),
        declined=bool(parsed.refusal) or choice.finish_reason == "content_filter",
    )


def _reasoning(parsed: _Message) -> Json:
    """The reasoning, under the field name that the server used and expects back. The fullest form is tried first."""
    for name in ("reasoning_details", "thinking_blocks", "reasoning_content", "reasoning"):
        if value := getattr(parsed, name):
            return {name: value}
    return {"reasoning_content": ""} if parsed.reasoning_content == "" else {}  # DeepSeek wants it back even if empty.


def _schema_allows_tools(call: ApiCall) -> bool:
    """Most servers enforce a schema with a grammar under which no tool can be called."""
    if not call.request.tools or call.request.must_answer:
        return True
    return _routed_maker(call) in ("anthropic", "openai") or families.has_cache_breakpoints(call.model)


def _routed_maker(call: ApiCall) -> str | None:
    """On OpenRouter, a name starts with its maker, after a `~` if it stands for their latest model."""
    return call.model.lstrip("~").partition("/")[0] if call.provider == "openrouter" else None


def _cache_mark(model: str) -> Json:
    """Empty for the other models, which cache a repeated prefix by themselves."""
    if families.is_claude(model):
        return {"cache_control": {"type": "ephemeral"}}
    return GPT_CACHE_MARK if families.has_cache_breakpoints(model) else {}


def _messages(call: ApiCall) -> list[Json]:
    mark, marks = {} if "cache" in call.refused else _cache_mark(call.model), call.cache_marks
    written: list[Json] = []
    for index, message in enumerate(call.request.messages):
        entry = _message(call, message)
        if mark and message.text and message.role != "assistant":
            # Use a list of parts even without a cache mark, so that a message keeps its form when the marks move.
            entry["content"] = [{"type": "text", "text": message.text} | (mark if index in marks else {})]
        # Many open models' templates insist that the roles take turns.
        if written and written[-1]["role"] == entry["role"] in ("user", "system"):
            written[-1]["content"] = _joined(written[-1]["content"], entry["content"])
        else:
            written.append(entry)
    return written


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    parts = [[{"type": "text", "text": text}] if isinstance(text, str) else text for text in (first, second)]
    return parts[0] + parts[1]


def _message(call: ApiCall, message: Message) -> Json:
    role = "user" if message.role == "system" and "system" in call.refused else message.role
    entry: Json = {"role": role, "content": message.text}
    if message.call_id:
        entry["tool_call_id"] = message.call_id
    if role == "assistant" and "missing_reasoning" in call.refused:
        entry["reasoning_content"] = ""
    own = reasoning_of(message, dict) or {"fields": {}, "calls": {}}
    if call.request.tools:
        entry |= own["fields"]
    if message.calls:
        entry["content"] = message.text or None
        entry["tool_calls"] = [_tool_call(asked) | own["calls"].get(asked.id, {}) for asked in message.calls]
    return entry


def _tool_call(asked: ToolCall) -> Json:
    arguments = asked.arguments if arguments_of(asked) else "{}"
    return {"id": asked.id, "type": "function", "function": {"name": asked.name, "arguments": arguments}}
