"""One HTTP exchange with a model server."""

import json
import time
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import httpx2
import msgspec
from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.secrets import redact_data
from nitless.core.text import decode
from nitless.llm import anthropic_api, chat_api, openai_api
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import RequestFailure, error_in, failure_from, plain_line
from nitless.llm.usage import TokenUsage, read_usage
from nitless.llm.wire import ApiAnswer, ApiCall, Json, ModelApi
from nitless.net.retry import retry_after

MOST_REPLY_BYTES = 16 * 2**20
# `extra_body` cannot change these: the cap and the parsing of the reply depend on them.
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


class Transport:
    """Encodes and sends requests in the endpoint's API format, and reads the responses."""

    def __init__(self, endpoint: Endpoint, settings: Settings, http: httpx2.AsyncClient) -> None:
        self.wire: ModelApi = APIS.get(endpoint.provider, chat_api)
        self._endpoint, self._http = endpoint, http
        self._extra_body = {name: value for name, value in settings.extra_body.items() if name not in OUR_FIELDS}
        extra_headers = {name.lower(): value.strip() for name, value in settings.extra_headers.items()}
        self._headers = {"content-type": "application/json"} | self.wire.headers(endpoint.key) | extra_headers
        self.secrets = " ".join([endpoint.key or "", *extra_headers.values()]).split()

    def body(self, call: ApiCall) -> Json:
        return self.with_extras(self.wire.write(call), call.refused)

    def with_extras(self, body: Json, refused: Collection[str] = ()) -> Json:
        return _merged(body, {name: value for name, value in self._extra_body.items() if name not in refused})

    def stream(self, body: Json) -> AbstractAsyncContextManager[httpx2.Response]:
        """It has no read timeout: the caller enforces the deadline."""
        url, timeout = self._endpoint.address(self.wire.ROUTE), httpx2.Timeout(None, connect=15)
        content = _encoded(_without_secrets(body))
        return self._http.stream("POST", url, content=content, headers=self._headers, timeout=timeout)

    async def post(self, body: Json) -> HttpResult:
        try:
            async with self.stream(body) as response:
                content = await self._content(response)
        except RequestFailure as failure:
            return HttpResult(failure=failure)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return HttpResult(failure=self._broken(error))
        try:
            data = msgspec.json.decode(decode(content))
        except (msgspec.DecodeError, RecursionError):
            data = None
        refusal = self._refusal(body["model"], response, content, data)
        return HttpResult(data, len(content), read_usage(data, response.headers), refusal)

    def read(self, reply: Any, model: str) -> ApiAnswer:
        try:
            answer = self.wire.read(reply, model)
        except msgspec.ValidationError:
            hint = "try again" if self._endpoint.is_vendor else "check NITLESS_BASE_URL"
            raise RequestFailure(f"{self._endpoint.host} sent something other than a model's answer: {hint}") from None
        if answer.declined:
            raise RequestFailure(f"{model} declined to answer: set fallback_model, or use another model")
        return answer

    async def _content(self, response: httpx2.Response) -> bytes:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MOST_REPLY_BYTES:
                message = f"{self._endpoint.host} sent a reply of over {MOST_REPLY_BYTES // 2**20} MB"
                raise RequestFailure(f"{message}: check NITLESS_BASE_URL", may_be_billed=True)
        return bytes(content)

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
        failure = failure_from(response.status_code, error or data or text, self._endpoint, model, self.secrets)
        if "retry-after" in response.headers:
            failure.wait = retry_after(response.headers, time.time())
        return failure


def _without_secrets(body: Json) -> Json:
    """Every request to a model passes here: a review's, a session's, and a sandbox's through the broker."""

    def safe(item: Any) -> Any:
        # What the model said itself must come back as it was, since providers sign it.
        is_own = isinstance(item, dict) and (item.get("role") == "assistant" or item.get("type") in _MODEL_ITEMS)
        return item if is_own else redact_data(item)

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
