"""OpenAI's responses API. Its newer models take tools and reasoning together only here."""

import hashlib

import msgspec
from msgspec import Struct

from nitless.llm import chat_api, families, streams
from nitless.llm.messages import Message, ToolCall
from nitless.llm.wire import ApiAnswer, ApiCall, Json, reasoning_of

ROUTE = "/responses"
headers = chat_api.headers
join = streams.join_responses


class _Part(Struct):
    type: str
    text: str = ""


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    phase: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    encrypted_content: str | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None


def write(call: ApiCall) -> Json:
    request = call.request
    # A name that is not OpenAI's is most likely an Azure deployment of a current model.
    takes_marks = families.has_cache_breakpoints(call.model) or not families.is_gpt(call.model)
    marks = call.cache_marks if takes_marks else set()
    items = [item for index, message in enumerate(request.messages) for item in _items(message, index in marks)]
    body: Json = {"model": call.model, "input": items, "max_output_tokens": call.output_limit, "store": False}
    if call.cache_marks:
        body["prompt_cache_key"] = _cache_key(request.messages)
    if request.tools:
        body["tools"] = [{"type": "function", "strict": False, **msgspec.to_builtins(tool)} for tool in request.tools]
        if request.must_answer:
            body["tool_choice"] = "none"
        elif "encrypted_reasoning" not in call.refused:
            body["include"] = ["reasoning.encrypted_content"]
    if request.schema and "schema" not in call.refused:
        body["text"] = {"format": {"type": "json_schema", "name": "answer", "strict": True, "schema": request.schema}}
    if call.effort and "effort" not in call.refused:
        body["reasoning"] = {"effort": call.effort}
    return body


def read(reply: Json) -> ApiAnswer:
    parsed = msgspec.convert(reply, _Response)
    calls = tuple(ToolCall(item.call_id, item.name, item.arguments) for item in parsed.output if item.call_id)
    messages = [item for item in parsed.output if item.type == "message" and (calls or item.phase != "commentary")]
    parts = [part for item in messages for part in item.content or ()]
    reasoning = reply["output"] if calls and any(item.encrypted_content for item in parsed.output) else None
    reason = parsed.incomplete_details and parsed.incomplete_details.reason
    return ApiAnswer(
        Message("assistant", "".join(part.text for part in parts).strip(), calls, reasoning=reasoning),
        cut_off=parsed.status not in (None, "completed"),
        declined=reason == "content_filter" or any(part.type == "refusal" for part in parts),
    )


def _cache_key(messages: tuple[Message, ...]) -> str:
    """Requests with one key go to one cache. A conversation's first two messages stay the same as it grows."""
    return hashlib.sha256("".join(message.text for message in messages[:2]).encode(errors="replace")).hexdigest()[:32]


def _items(message: Message, is_marked: bool) -> list[Json]:
    content = [{"type": "input_text", "text": message.text, **chat_api.GPT_CACHE_MARK}] if is_marked else message.text
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    if own := reasoning_of(message, list):
        return list(own)
    text: list[Json] = [{"role": message.role, "content": content}] if message.text else []
    return text + [
        {"type": "function_call", "call_id": asked.id, "name": asked.name, "arguments": asked.arguments}
        for asked in message.calls
    ]
