"""Join the events of a stream into the reply that the API gives without streaming.

Each function returns None for a stream that ended early. It may raise one of `MALFORMED` for events of another shape.
"""

from typing import Any

import msgspec

from nitless.llm.wire import Json

MALFORMED = (AttributeError, LookupError, TypeError, RecursionError, msgspec.DecodeError)
_CHAT_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
_REASONING_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}
_LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def join_chat(events: list[Json]) -> Json | None:
    reply: Json = {}
    message: Json = {}
    calls: dict[Any, Json] = {}
    finish = None
    for event in events:
        reply |= {name: event[name] for name in ("model", "service_tier", "usage", "error") if event.get(name)}
        for choice in event.get("choices") or ():
            if choice.get("message") and not choice.get("delta"):  # The whole reply in one event.
                return event
            if choice.get("error"):
                reply["error"] = choice["error"]
            finish = choice.get("finish_reason") or finish
            delta = choice.get("delta") or {}
            for name in _CHAT_TEXTS:
                if delta.get(name) is not None:
                    message[name] = message.get(name, "") + _text_of(delta[name])
            for name in ("reasoning_details", "thinking_blocks"):
                for piece in delta.get(name) or ():
                    _add_reasoning(message.setdefault(name, []), piece)
            for piece in delta.get("tool_calls") or ():
                _add_call(message.setdefault("tool_calls", []), calls, piece)
    if not (finish or "error" in reply):
        return None
    return reply | {"choices": [{"message": message, "finish_reason": finish}]}


def as_chat_stream(content: bytes) -> bytes:
    """The reverse of `join_chat`: a stream whose one event holds a whole reply."""
    reply = msgspec.json.decode(content, type=Json)
    for choice in reply["choices"]:
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
            call["index"] = index
    return b"data: %b\n\ndata: [DONE]\n\n" % msgspec.json.encode(reply | {"object": "chat.completion.chunk"})


def join_messages(events: list[Json]) -> Json | None:
    reply: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block = blocks[event["index"]]
                for name in {"text", "thinking", "signature", "partial_json"} & event["delta"].keys():
                    block[name] = (block.get(name) or "") + event["delta"][name]
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
                reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | counts}
            case "message_stop" if reply.get("stop_reason"):
                is_cut = reply["stop_reason"] not in ("tool_use", "end_turn")
                return reply | {"content": [_with_input(block, is_cut) for block in blocks.values()]}
            case _ if event.get("error"):
                return event
    return None


def join_responses(events: list[Json]) -> Json | None:
    """The last event holds the whole response, though some gateways leave its output empty."""
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    for event in events:
        if event.get("type") in _LAST_RESPONSE_EVENTS:
            response: Json = event["response"]
            return response | {"output": response.get("output") or items}
        if event.get("type") == "error" or event.get("error"):
            return {"error": event.get("error") or event}
    return None


def streamed_characters(event: Json) -> int:
    """How much of the answer or of the thinking an event adds, in any of the three APIs."""
    choices = event.get("choices")
    holder = choices[0] if isinstance(choices, list) and choices else event
    delta = holder.get("delta") if isinstance(holder, dict) else None
    texts = [delta.get(name) for name in (*_CHAT_TEXTS, "text", "thinking")] if isinstance(delta, dict) else [delta]
    return sum(len(text) for text in texts if isinstance(text, str))


def _text_of(content: str | list[Json]) -> str:
    """Mistral sends a list of parts, among them its thinking."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content if part.get("type", "text") == "text")


def _add_call(calls: list[Json], by_index: dict[Any, Json], piece: Json) -> None:
    """A new id starts a new call, since Gemini gives all calls the same index, or none."""
    call = by_index.get(piece.get("index"))
    if call is None or (piece.get("id") and call.get("id") not in (None, piece["id"])):
        call = by_index[piece.get("index")] = {"function": {"arguments": ""}}
        calls.append(call)
    call |= {name: piece[name] for name in ("id", "extra_content") if piece.get(name)}
    function, added = call["function"], piece.get("function") or {}
    if added.get("name"):
        function["name"] = added["name"]
    if arguments := added.get("arguments"):
        function["arguments"] += arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


def _add_reasoning(blocks: list[Json], piece: Json) -> None:
    """OpenRouter and LiteLLM send a block's text in pieces, then its signature, and take back only the whole block."""
    field = _REASONING_TEXTS.get(piece.get("type", ""))
    last = blocks[-1] if blocks else {}
    if field and not last.get("signature") and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        text = (last.get(field) or "") + (piece.get(field) or "")
        last |= {name: value for name, value in piece.items() if value} | {field: text}
    else:
        blocks.append(piece)


def _with_input(block: Json, is_cut: bool) -> Json:
    """A call's input comes as JSON text, which a reply that was stopped may leave unfinished."""
    if text := block.pop("partial_json", ""):
        try:
            block["input"] = msgspec.json.decode(text)
        except msgspec.DecodeError:
            if not is_cut:
                raise
    return block
