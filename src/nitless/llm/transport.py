"""One HTTP exchange with a model server."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import httpx2
import msgspec
from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.secrets import redact_data, redact_prompt
from nitless.core.text import decode
from nitless.llm import anthropic_api, chat_api, openai_api, streams
from nitless.llm.cloud import CredentialsError
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import RequestFailure, error_in, failure_from, plain_line
from nitless.llm.usage import TokenUsage, read_usage
from nitless.llm.wire import ApiAnswer, ApiCall, Json, ModelApi
from nitless.net.retry import retry_after

MOST_REPLY_BYTES = 16 * 2**20
MOST_STREAM_BYTES = 64 * 2**20  # Each token comes in an event of some hundred bytes.
# `extra_body` cannot change these fields: the dollar cap and the parsing of the reply depend on them. Its `stream:
# false` is read separately, in `Transport`.
OUR_FIELDS = {"model", "messages", "input", "stream", "n", "max_tokens", "max_completion_tokens", "max_output_tokens"}
APIS: dict[str, ModelApi] = {"anthropic": anthropic_api, "openai": openai_api}
UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL)
_PROMPT_FIELDS = ("system", "instructions", "messages", "input")
_MODEL_ITEMS = ("reasoning", "function_call")


class HttpResult(Struct, frozen=True):
    """A model server's response. `data` is None unless it was JSON. Even a failure may report `tokens`."""

    data: Any = None
    size: int = 0
    tokens: TokenUsage | None = None
    failure: RequestFailure | None = None
    may_be_cut: bool = False  # It came through a gateway that ends a stream normally even if it was cut off.


class StreamIdle(TimeoutError):
    """A stream sent nothing for `idle_timeout_seconds`."""


class Transport:
    """Encodes and sends requests in the endpoint's API format, and reads the responses."""

    def __init__(self, endpoint: Endpoint, settings: Settings, http: httpx2.AsyncClient) -> None:
        self.wire: ModelApi = APIS.get(endpoint.provider, chat_api)
        self._endpoint, self._http = endpoint, http
        self._idle_seconds = settings.idle_timeout_seconds
        self._may_stream = settings.extra_body.get("stream") is not False
        self._extra_body = {name: value for name, value in settings.extra_body.items() if name not in OUR_FIELDS}
        if endpoint.provider == "openai" and endpoint.is_vendor:  # Else the project's settings may choose a paid tier.
            self._extra_body.setdefault("service_tier", "default")
        extra_headers = {name.lower(): value.strip() for name, value in settings.extra_headers.items()}
        own_headers = {"content-type": "application/json"} | self.wire.headers(endpoint.key)
        if endpoint.workspace:
            own_headers["anthropic-workspace-id"] = endpoint.workspace
        self._headers = own_headers | extra_headers
        self.secrets = " ".join([endpoint.key or "", *extra_headers.values()]).split()

    def body(self, call: ApiCall) -> Json:
        wire = self._wire_for(call)
        body = wire.write(call)
        if self._may_stream and "stream" not in call.refused:
            body["stream"] = True
            if wire is chat_api and "stream_options" not in call.refused:
                body["stream_options"] = {"include_usage": True}
        return self.with_extras(body, call.refused)

    def with_extras(self, body: Json, refused: Collection[str] = ()) -> Json:
        return _merged(body, {name: value for name, value in self._extra_body.items() if name not in refused})

    def stream(self, body: Json, wire: ModelApi | None = None) -> AbstractAsyncContextManager[httpx2.Response]:
        """The caller enforces the deadline, and reads the response with `chunks`."""
        url = self._endpoint.address((wire or self.wire).ROUTE)
        # Only a known vendor must start its stream within the idle timeout. Other servers may ignore `stream`, or read
        # a long prompt for minutes.
        must_start = self._endpoint.is_vendor and body.get("stream")
        timeout = httpx2.Timeout(None, connect=15, read=self._idle_seconds if must_start else None)
        content = _encoded(_without_secrets(body))
        return self._http.stream(
            "POST", url, content=content, headers=self._headers, timeout=timeout, auth=self._endpoint.auth
        )

    async def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        """A response's body. Raises StreamIdle if a stream falls silent once it has begun."""
        chunks, seconds = response.aiter_bytes(), None
        while True:
            try:
                async with asyncio.timeout(seconds):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                raise StreamIdle from None
            if chunk is None:
                return
            seconds = self._idle_seconds if is_stream(response) else None
            yield chunk

    async def post(self, call: ApiCall, body: Json, on_text: Callable[[int], None]) -> HttpResult:
        """`on_text` gets the number of characters in each event of a stream."""
        try:
            async with self.stream(body, self._wire_for(call)) as response:
                if response.status_code == 200 and is_stream(response):
                    return await self._streamed(call, response, self._limited(response, MOST_STREAM_BYTES), on_text)
                content = b"".join([chunk async for chunk in self._limited(response, MOST_REPLY_BYTES)])
            # A stream with the wrong content type.
            if response.status_code == 200 and content.startswith((b"data:", b"event:")):
                return await self._streamed(call, response, content, on_text)
        except RequestFailure as failure:
            return HttpResult(failure=failure)
        except CredentialsError as error:
            detail = plain_line(error.detail, self.secrets)
            return HttpResult(failure=RequestFailure(f"{error} ({detail})" if detail else str(error), "none"))
        except httpx2.ReadTimeout:
            raise StreamIdle from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return HttpResult(failure=self._broken(error))
        try:
            data = msgspec.json.decode(decode(content))
        except (msgspec.DecodeError, RecursionError):
            data = None
        refusal = self._refusal(call.model, response, content, data)
        return HttpResult(data, len(content), read_usage(data, response.headers), refusal)

    def read(self, call: ApiCall, reply: Any) -> ApiAnswer:
        try:
            answer = self._wire_for(call).read(reply)
        except msgspec.ValidationError:
            raise self._not_an_answer() from None
        if answer.declined:
            raise RequestFailure(f"{call.model} declined to answer: set fallback_model, or use another model")
        return answer

    def secrets_of(self, response: httpx2.Response) -> list[str]:
        """The secrets to mask in a response, including the request's short-lived ones, which AWS quotes in errors."""
        sent = response.request.headers
        return [*self.secrets, sent.get("authorization", "").rpartition(" ")[2], sent.get("x-amz-security-token", "")]

    def _wire_for(self, call: ApiCall) -> ModelApi:
        return openai_api if call.moved_to_responses else self.wire

    async def _streamed(
        self,
        call: ApiCall,
        response: httpx2.Response,
        content: bytes | AsyncIterator[bytes],
        on_text: Callable[[int], None],
    ) -> HttpResult:
        """A stream that ends early is a failure with no usage, since its first counts are far too low."""
        events: list[Json] = []
        characters = 0
        headers = {"content-type": "text/event-stream"}
        stream = httpx2.Response(200, headers=headers, content=content, request=response.request)
        try:
            async for event in httpx2.EventSource(stream, MOST_REPLY_BYTES):
                if event.data.strip() not in ("", "[DONE]"):
                    events.append(msgspec.json.decode(event.data, type=Json))
                    added = streams.streamed_characters(events[-1])
                    characters += added
                    on_text(added)
            data = self._wire_for(call).join(events)
        except streams.MALFORMED:
            raise self._not_an_answer() from None
        if data is None:
            message = f"the answer from {self._endpoint.host} ended before it was complete: try again"
            raise RequestFailure(message, may_be_billed=True)
        if (refusal := self._refusal(call.model, response, b"", data)) and characters:
            refusal.may_be_billed = True
        return HttpResult(data, len(_encoded(data)), read_usage(data, response.headers), refusal, hides_cuts(response))

    async def _limited(self, response: httpx2.Response, most_bytes: int) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.chunks(response):
            size += len(chunk)
            if size > most_bytes:
                message = f"{self._endpoint.host} sent a reply of over {most_bytes // 2**20} MB"
                raise RequestFailure(f"{message}: check NITLESS_BASE_URL", may_be_billed=True)
            yield chunk

    def _not_an_answer(self) -> RequestFailure:
        hint = "try again" if self._endpoint.is_vendor else "check NITLESS_BASE_URL"
        message = f"{self._endpoint.host} sent something other than a model's answer: {hint}"
        return RequestFailure(message, may_be_billed=True)

    def _broken(self, error: Exception) -> RequestFailure:
        host, why = self._endpoint.host, plain_line(str(error) or type(error).__name__, self.secrets)
        if isinstance(error, UNSENT):
            return RequestFailure(f"could not reach {host} ({why}): check the address, and that the server is up")
        return RequestFailure(f"the connection to {host} broke ({why}): try again", may_be_billed=True)

    def _refusal(self, model: str, response: httpx2.Response, content: bytes, data: Any) -> RequestFailure | None:
        error = error_in(data)
        if not error and response.status_code == 200:
            return None
        text = "" if b"<html" in content[:1000].lower() else decode(content[:8000])
        failure = failure_from(
            response.status_code, error or data or text, self._endpoint, model, self.secrets_of(response)
        )
        if "retry-after" in response.headers:
            failure.wait = retry_after(response.headers, time.time())
        return failure


def is_stream(response: httpx2.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "").lower()


def hides_cuts(response: httpx2.Response) -> bool:
    """LiteLLM ends a stream normally even if its provider closed it early. Without streaming, it reports an error."""
    return any(name.startswith("x-litellm-") for name in response.headers)


def _without_secrets(body: Json) -> Json:
    """Every request to a model passes here: a review's, a session's, and a sandbox's through the broker."""

    def safe(item: Any) -> Any:
        # What the model said itself must come back as it was, since providers sign it.
        is_own = isinstance(item, dict) and (item.get("role") == "assistant" or item.get("type") in _MODEL_ITEMS)
        return item if is_own else redact_data(item, mask=redact_prompt)

    prompt = {name: body[name] for name in _PROMPT_FIELDS if name in body}
    return body | {name: list(map(safe, it)) if isinstance(it, list) else safe(it) for name, it in prompt.items()}


def _encoded(body: Json) -> bytes:
    # A file name that is not UTF-8 holds lone surrogates, which msgspec and the providers refuse.
    return json.dumps(body, ensure_ascii=False, default=str).encode(errors="replace")


def _merged(ours: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    merged = {**ours, **extra}
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(ours.get(name), dict):
            merged[name] = _merged(ours[name], value)
    return merged
