"""One HTTP exchange with a model server."""

import json
import time
from collections.abc import Mapping
from typing import Any

import httpx2
import msgspec

from nitless.core.settings import Settings
from nitless.core.text import decode
from nitless.llm import anthropic_api, chat_api, openai_api
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import Failure, error_in, failure_from, redact
from nitless.llm.wire import Answer, Call, Json, Wire
from nitless.net.retry import asked_wait

MOST_REPLY_BYTES = 16 * 2**20
# `extra_body` cannot change these: the cap and the reading of the reply rest on them.
OUR_FIELDS = {"model", "messages", "input", "stream", "n", "max_tokens", "max_completion_tokens", "max_output_tokens"}
WIRES: dict[str, Wire] = {"anthropic": anthropic_api, "openai": openai_api}
UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL)


class Transport:
    def __init__(self, endpoint: Endpoint, settings: Settings, http: httpx2.AsyncClient) -> None:
        self.wire: Wire = WIRES.get(endpoint.provider, chat_api)
        self._endpoint, self._http = endpoint, http
        self._extra_body = {name: value for name, value in settings.extra_body.items() if name not in OUR_FIELDS}
        extra_headers = {name.lower(): value.strip() for name, value in settings.extra_headers.items()}
        self._headers = {"content-type": "application/json"} | self.wire.headers(endpoint.key) | extra_headers
        words = " ".join([endpoint.key or "", *extra_headers.values()]).split()
        self._secrets = [word for word in words if len(word) >= 8]

    def body(self, call: Call) -> Json:
        extra = {name: value for name, value in self._extra_body.items() if name not in call.refused}
        return _merged(self.wire.write(call), extra)

    async def post(self, body: Json) -> tuple[Any, Failure | None]:
        """The decoded reply, which may tell of usage even when it failed. The caller keeps the deadline."""
        host = self._endpoint.host
        try:
            response, content = await self._exchange(body)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            why = redact(str(error) or type(error).__name__, self._secrets)
            if isinstance(error, UNSENT):
                return None, Failure(f"could not reach {host} ({why}): check the address, and that the server is up")
            return None, Failure(f"the connection to {host} broke ({why}): try again", may_be_billed=True)
        if content is None:
            message = f"{host} sent a reply of over {MOST_REPLY_BYTES // 2**20} MB: check NITLESS_BASE_URL"
            return None, Failure(message, may_be_billed=True)
        try:
            reply = msgspec.json.decode(decode(content))
        except (msgspec.DecodeError, RecursionError):
            reply = None
        if not (problem := error_in(reply)) and response.status_code == 200:
            return reply, None
        page = b"<html" in content[:1000].lower()
        problem = problem or reply or ("" if page else decode(content[:4000]))
        failure = failure_from(response.status_code, problem, self._endpoint, body["model"], self._secrets)
        failure.wait = asked_wait(response.headers, time.time()) if "retry-after" in response.headers else None
        return reply, failure

    def read(self, reply: Any, model: str) -> Answer:
        try:
            answer = self.wire.read(reply, model)
        except msgspec.ValidationError:
            cure = "check NITLESS_BASE_URL" if self._endpoint.provider == "compatible" else "try again"
            raise Failure(f"{self._endpoint.host} sent something other than a model's answer: {cure}") from None
        if answer.declined:
            raise Failure(f"{model} declined to answer: set fallback_model, or use another model")
        return answer

    async def _exchange(self, body: Json) -> tuple[httpx2.Response, bytes | None]:
        async with self._http.stream(
            "POST",
            self._endpoint.address(self.wire.ROUTE),
            content=_encoded(body),
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=15),
        ) as response:
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MOST_REPLY_BYTES:
                    return response, None
            return response, bytes(content)


def _encoded(body: Json) -> bytes:
    # A file name that is not UTF-8 holds lone surrogates, which msgspec and the providers refuse.
    return json.dumps(body, ensure_ascii=False, default=str).encode(errors="replace")


def _merged(ours: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    merged = {**ours, **extra}
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(ours.get(name), dict):
            merged[name] = _merged(ours[name], value)
    return merged
