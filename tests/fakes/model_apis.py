"""The three APIs of the fake model server: what each refuses, and the form of its replies."""

import hashlib
import itertools
import json
import re
from typing import NamedTuple

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
CURRENT_CLAUDE, CURRENT_GPT, OLDER_GPT = r"claude-[a-z]+-5[.-]", r"gpt-(5\.6|6)", r"gpt-(4|5\.[0-5])"
GPT_MARK, CLAUDE_MARK = "prompt_cache_breakpoint", "cache_control"
BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block."
_ids = itertools.count(1)


class Usage(NamedTuple):
    prompt: int
    completion: int
    cost: float | None


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message):
    if not condition:
        raise Refusal(message)


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or ())


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def check_schema(schema, *, all_required, bounds):
    if schema.get("type") == "object" or "properties" in schema:
        require(schema.get("additionalProperties") is False, "Invalid schema: 'additionalProperties' must be false")
        missing = set(schema.get("properties", ())) - set(schema.get("required", ()))
        require(not (all_required and missing), f"Invalid schema: 'required' must list every key. Missing {missing}")
    require(bounds or not {"minimum", "maximum", "maxLength", "maxItems"} & set(schema), "Invalid schema: no bounds")
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for part in inner + ([schema["items"]] if "items" in schema else []):
        check_schema(part, all_required=all_required, bounds=bounds)


def check_tools(body):
    require(body.get("tools") != [], "Invalid 'tools': empty array")
    require("tool_choice" not in body or "tools" in body, "'tool_choice' is only allowed when 'tools' are specified")
    for tool in body.get("tools", ()):
        require(re.fullmatch(r"[\w-]{1,64}", tool.get("function", tool)["name"]), "Invalid function name")


def check_pairs(steps):
    """Each step is (ids called, id answered). Every call is answered before the conversation goes on."""
    waiting = set()
    for called, answered in [*steps, ((), None)]:
        if answered:
            require(answered in waiting, f"The result for {answered} answers no preceding call")
            waiting.remove(answered)
        else:
            require(called or not waiting, f"No result follows the calls {sorted(waiting)}")
            waiting.update(called)


def encoded(event):
    if isinstance(event, str):
        return f"{event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def parts_of(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


def digest(value):
    """Of a part of a request, without its cache marks."""
    text = re.sub(rf', "({GPT_MARK}|{CLAUDE_MARK})": {{[^}}]*}}', "", json.dumps(value))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def signature(seen, before):
    """Current Claude models bind a thinking block to the tools and to all that comes before it."""
    return "signed" + (digest([seen.body.get("tools"), before]) if re.search(CURRENT_CLAUDE, seen.served) else "")


def use_cache(seen, blocks, cache):
    """The tokens read from the cache, and those written to it. Each block is a role and a part of a message.

    Claude writes at marks, and looks up to 20 blocks back from each. A current GPT model reads and writes only at
    breakpoints and at the end. With either, the tools and the schema are part of the prefix.
    """
    is_gpt = re.search(CURRENT_GPT, seen.served)
    marks = [index for index, (_, part) in enumerate(blocks) if (GPT_MARK if is_gpt else CLAUDE_MARK) in part]
    marks += [len(blocks) - 1] if is_gpt else []
    fields = ["model", "tools", "text", "response_format", "reasoning", "prompt_cache_key"]
    fields += [] if is_gpt else ["tool_choice", "thinking", "output_config"]
    key, size, prefixes = digest([seen.body.get(name) for name in fields]), 0, []
    for block in blocks if marks else ():
        key, size = digest([key, block]), size + len(block[1].get("text") or text_of(block[1].get("content")))
        prefixes.append((key, size // 4))
    looked_at = [each for mark in marks for each in prefixes[max(mark - (0 if is_gpt else 20), 0) : mark + 1]]
    read = max((tokens for key, tokens in looked_at if key in cache), default=0)
    cache.update(prefixes[mark][0] for mark in marks[-4:])
    return read, max((prefixes[mark][1] for mark in marks), default=0) - read


class Chat:
    OVERFLOW = "This model's maximum context length is {window} tokens. However, you requested {asked} tokens."
    STREAM_ERROR = "data: " + json.dumps({"error": {"code": 502, "message": "Provider disconnected"}})

    def blocks(self, messages):
        for message in messages:
            yield from ((message["role"], part) for part in parts_of(message.get("content")))
            yield from ((message["role"], call) for call in message.get("tool_calls") or ())
            yield from ((message["role"], {"of": each["signature"]}) for each in message.get("reasoning_details", ()))

    def key(self, headers):
        return headers.get("api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def refusal(self, refusal):
        return {"error": {"message": str(refusal), "type": "invalid_request_error", "param": None, "code": None}}

    def check(self, seen):
        body, messages = seen.body, seen.body.get("messages")
        require(body.get("model") and messages, "Missing required parameter: 'model' or 'messages'")
        require("stream_options" not in body or body.get("stream"), "'stream_options' is only allowed with 'stream'")
        require(json.dumps(messages).count('"cache_control": {') <= 4, "A maximum of 4 marked blocks is allowed")
        check_tools(body)
        check_pairs([([c["id"] for c in m.get("tool_calls") or ()], m.get("tool_call_id")) for m in messages])
        for call in (call for message in messages for call in message.get("tool_calls") or ()):
            require(is_object(call["function"]["arguments"]), "invalid tool call arguments")  # As Ollama has it.
        if (form := body.get("response_format", {}).get("json_schema")) and form.get("strict"):
            check_schema(form["schema"], all_required=True, bounds=True)
        self.check_model(seen)
        return [(message["role"], text_of(message.get("content"))) for message in messages]

    def check_model(self, seen):
        body, messages = seen.body, seen.body["messages"]
        if re.search(CURRENT_GPT, seen.served) and "tools" in body and "provider" not in body:  # Not at OpenRouter.
            complaint = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
            require(body.get("reasoning_effort") == "none", f"{complaint} Please use /v1/responses instead.")
        if "deepseek" in seen.served and "tools" in body:
            complaint = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require(all("reasoning_content" in each for each in messages if each["role"] == "assistant"), complaint)
        for index, message in enumerate(messages):
            for detail in message.get("reasoning_details", ()):
                require(detail.get("signature") == signature(seen, list(self.blocks(messages[:index]))), BOUND)

    def reply(self, seen, say, usage, cache):
        message = {"role": "assistant", "content": say.text or (None if say.calls else "")}
        if say.calls:
            message["tool_calls"] = [
                {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
                for n, a in say.calls
            ]
        blocks = list(self.blocks(seen.body["messages"]))
        if "deepseek" in seen.served:
            message["reasoning_content"] = say.thinking or ""
        elif say.thinking:
            detail = {"type": "reasoning.text", "index": 0, "text": say.thinking, "signature": signature(seen, blocks)}
            message["reasoning_details"] = [detail]
        finish = {"stop": "tool_calls" if say.calls else "stop", "refusal": "content_filter"}.get(say.finish, "length")
        counts = {"prompt_tokens": usage.prompt, "completion_tokens": usage.completion}
        counts |= {"total_tokens": usage.prompt + usage.completion}
        read, written = use_cache(seen, blocks, cache)
        counts["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        return {
            "id": f"chatcmpl-{next(_ids)}",
            "object": "chat.completion",
            "created": 1_700_000_000,
            "model": seen.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": counts | ({} if usage.cost is None else {"cost": usage.cost}),
        }

    def events(self, seen, body):
        head = {name: body[name] for name in ("id", "created", "model", "service_tier") if name in body}
        head |= {"object": "chat.completion.chunk"}
        choice = body["choices"][0]
        message, deltas = choice["message"], [{"role": "assistant"}]
        if "reasoning_content" in message:
            deltas += [{"reasoning_content": text} for text in halves(message["reasoning_content"])]
        for detail in message.get("reasoning_details", ()):
            pieces = [{"text": text} for text in halves(detail["text"])] + [{"signature": detail["signature"]}]
            deltas += [{"reasoning_details": [{"type": detail["type"], "index": 0} | piece]} for piece in pieces]
        deltas += [{"content": text} for text in halves(message["content"] or "")]
        for index, call in enumerate(message.get("tool_calls", ())):
            pieces = [call | {"function": call["function"] | {"arguments": ""}}]
            pieces += [{"function": {"arguments": text}} for text in halves(call["function"]["arguments"])]
            deltas += [{"tool_calls": [{"index": index} | piece]} for piece in pieces]
        yield ": PROCESSING"
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if seen.body.get("stream_options", {}).get("include_usage") or "cost" in body["usage"]:
            yield head | {"choices": [], "usage": body["usage"]}
        yield "data: [DONE]"

    def last_events(self, events):
        """Where the events begin that say that the answer is whole."""
        return -3 if "usage" in events[-2] else -2


class Messages:
    OVERFLOW = "prompt is too long: {asked} tokens > {window} maximum"
    FIELDS = "model max_tokens messages system tools tool_choice thinking output_config metadata stream temperature"
    STREAM_ERROR = "event: error\ndata: " + json.dumps(
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    )

    def key(self, headers):
        return headers.get("x-api-key")

    def refusal(self, refusal):
        kind = {401: "authentication_error", 404: "not_found_error"}.get(refusal.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(refusal)}}

    def blocks(self, body):
        for turn in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
            content = turn["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                yield turn["role"], block

    def check(self, seen):
        body = seen.body
        require(seen.headers.get("anthropic-version"), "anthropic-version: header is required")
        require(not (extra := set(body) - set(self.FIELDS.split())), f"{extra}: Extra inputs are not permitted")
        require(body.get("max_tokens") and body.get("messages"), "max_tokens, messages: Field required")
        require({turn["role"] for turn in body["messages"]} <= {"user", "assistant"}, "messages: Unexpected role")
        thinking = body.get("thinking", {}).get("budget_tokens")
        require(thinking is None or 1024 <= thinking < body["max_tokens"], "budget_tokens: out of range")
        blocks = list(self.blocks(body))
        require(all(b["text"].strip() for _, b in blocks if b["type"] == "text"), "text blocks must be non-empty")
        require(sum("cache_control" in b for _, b in blocks) <= 4, "A maximum of 4 marked blocks is allowed")
        for index, (_, block) in enumerate(blocks):
            require(block["type"] != "thinking" or block["signature"] == signature(seen, blocks[:index]), BOUND)
        kind = body.get("thinking", {}).get("type", "adaptive")
        advice = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
        complaint = f'"thinking.type.{kind}" is not supported for this model. {advice}'
        require(kind == "adaptive" or not re.search(CURRENT_CLAUDE, seen.served), complaint)
        if "identity" in seen.headers.get("x-api-key", ""):
            complaint = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
            require(seen.headers.get("anthropic-workspace-id"), complaint)
        check_tools(body)
        check_pairs([([b["id"]] if b["type"] == "tool_use" else [], b.get("tool_use_id")) for _, b in blocks])
        if form := body.get("output_config", {}).get("format"):
            check_schema(form["schema"], all_required=False, bounds=False)
        return [
            ("tool", text_of(block["content"])) if block["type"] == "tool_result" else (role, block.get("text", ""))
            for role, block in blocks
        ]

    def reply(self, seen, say, usage, cache):
        blocks = list(self.blocks(seen.body))
        read, written = use_cache(seen, blocks, cache)
        thought = {"type": "thinking", "thinking": say.thinking, "signature": signature(seen, blocks)}
        content = [thought] if say.thinking else []
        content += [{"type": "text", "text": say.text}] if say.text else []
        content += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": n, "input": a} for n, a in say.calls]
        stop = {"stop": "tool_use" if say.calls else "end_turn", "length": "max_tokens"}.get(say.finish, "refusal")
        counts = {"input_tokens": max(usage.prompt - read - written, 0), "output_tokens": usage.completion}
        counts |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": seen.model}
        return head | {"content": content, "stop_reason": stop, "stop_sequence": None, "usage": counts}

    def events(self, seen, body):
        opening = body | {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": opening}
        for index, block in enumerate(body["content"]):
            if (kind := block["type"]) == "tool_use":
                start = block | {"input": {}}
                texts = ("", *halves(json.dumps(block["input"])))
                deltas = [{"type": "input_json_delta", "partial_json": text} for text in texts]
            else:
                start = block | {kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: text} for text in halves(block[kind])]
            if kind == "thinking":
                start["signature"] = ""
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield {"type": "ping"}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": body["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}

    def last_events(self, events):
        return -2


class Responses(Chat):
    OVERFLOW = "Your input exceeds the context window of this model."
    FIELDS = (
        "model input max_output_tokens store stream tools tool_choice include text reasoning temperature service_tier"
        " prompt_cache_key"
    )
    STREAM_ERROR = "event: error\ndata: " + json.dumps(
        {"type": "error", "code": "server_error", "message": "The server had an error", "sequence_number": 99}
    )

    def blocks(self, items):
        for item in items:
            parts = parts_of(item.get("output") or item.get("content"), "input_text") or [item]
            yield from ((item.get("role", item.get("type")), part) for part in parts)

    def check(self, seen):
        body = seen.body
        require(not (extra := set(body) - set(self.FIELDS.split())), f"Unknown parameter: {extra}")
        require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': integer below minimum value")
        items = [item for item in body["input"] if item.get("type") != "reasoning"]
        thoughts = [item for item in body["input"] if item.get("type") == "reasoning"]
        require(all("encrypted_content" in item for item in thoughts), "Item not found: `store` is false")
        is_marked = any(GPT_MARK in part for _, part in self.blocks(items))
        require(not (is_marked and re.search(OLDER_GPT, seen.served)), f"{GPT_MARK} is not supported on this model")
        check_tools(body)
        check_pairs([([i["call_id"]], None) if "arguments" in i else ((), i.get("call_id")) for i in items])
        if form := body.get("text", {}).get("format"):
            check_schema(form["schema"], all_required=True, bounds=True)
        return [
            ("tool", text_of(item["output"]))
            if "output" in item
            else (item.get("role", "assistant"), text_of(item.get("content")))
            for item in items
        ]

    def reply(self, seen, say, usage, cache):
        sealed = {"encrypted_content": "signed"} if "include" in seen.body else {}
        output = [{"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": []} | sealed] if say.thinking else []
        part = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
        if say.text or say.finish == "refusal":
            content = [{"type": "refusal", "refusal": "No."} if say.finish == "refusal" else part]
            head = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
            output.append(head | {"content": content})
        for name, arguments in say.calls:
            call = {"call_id": f"call_{next(_ids)}", "name": name, "arguments": json.dumps(arguments)}
            output.append({"type": "function_call", "id": f"fc_{next(_ids)}", **call})
        cut = say.finish == "length"
        read, written = use_cache(seen, list(self.blocks(seen.body["input"])), cache)
        counts = {"input_tokens": usage.prompt, "output_tokens": usage.completion}
        counts["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        counts["output_tokens_details"] = {"reasoning_tokens": 0}
        return {
            "id": f"resp_{next(_ids)}",
            "object": "response",
            "created_at": 1_700_000_000,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "model": seen.model,
            "status": "incomplete" if cut else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "usage": counts | {"total_tokens": usage.prompt + usage.completion},
        }

    def events(self, seen, body):
        opening = body | {"status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": opening}]
        for index, item in enumerate(body["output"]):
            events.append({"type": "response.output_item.added", "output_index": index, "item": item})
            place = {"item_id": item["id"], "output_index": index}
            for text in (text for part in item.get("content", ()) for text in halves(part.get("text", ""))):
                delta = {"content_index": 0, "delta": text, "logprobs": []}
                events.append({"type": "response.output_text.delta"} | place | delta)
            done = item | {"status": "completed"}
            events.append({"type": "response.output_item.done", "output_index": index, "item": done})
        events.append({"type": f"response.{body['status']}", "response": body})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def last_events(self, events):
        return -1


ROUTES = {"/v1/chat/completions": Chat(), "/v1/messages": Messages(), "/v1/responses": Responses()}
