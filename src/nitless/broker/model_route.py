"""The job's one model, paid for from the job's budget."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import msgspec

from nitless.broker.exchange import Exchange, Refused, pick, without_secrets
from nitless.core.errors import OverBudget
from nitless.core.settings import Settings
from nitless.core.text import CHARS_PER_TOKEN
from nitless.llm import chat_api
from nitless.llm.budget import Budget, Reservation
from nitless.llm.endpoint import Endpoint
from nitless.llm.prices import tariff_for
from nitless.llm.profile import DENSITY, LEAST_OUTPUT, Profile
from nitless.llm.transport import MOST_REPLY_BYTES, OUR_FIELDS, UNSENT, WIRES
from nitless.llm.usage import Tokens, read_usage
from nitless.sandbox.base import BROKER_URL

MODEL_URL = f"{BROKER_URL}/model/v1"

_MAX_REQUEST_BYTES = 16 * 2**20
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Other fields can pick another model, multiply the bill, or have the provider fetch a page, so they are left out.
_PLAIN_FIELDS = {
    *("frequency_penalty", "include", "input", "instructions", "messages", "output_config", "parallel_tool_calls"),
    *("presence_penalty", "reasoning", "reasoning_effort", "response_format", "seed", "stop", "stop_sequences"),
    *("stream", "system", "temperature", "text", "thinking", "tool_choice", "tools", "top_k", "top_p"),
}
_LINK_FIELDS = {"url", "image_url", "file_url", "video_url", "file_data", "file_id"}
_PART_FIELDS = {"content", "output", "source", "file", "image_url", "video_url", "input_audio"}


class ModelRoute:
    """A client in the sandbox uses `MODEL_URL`, the broker's token, `model`, and the API of `endpoint.provider`."""

    def __init__(
        self, endpoint: Endpoint, settings: Settings, budget: Budget, http: httpx2.AsyncClient, purpose: str
    ) -> None:
        self.endpoint = endpoint
        self.model = endpoint.model.removeprefix(f"{endpoint.provider}/" if endpoint.provider in WIRES else "")
        self.profile = Profile(self.model, tariff_for(endpoint, self.model, settings), settings)
        self.over_budget: OverBudget | None = None  # Set once a call was refused for its cost.
        self._settings, self._budget, self._http, self._purpose = settings, budget, http, purpose
        self._wire = WIRES.get(endpoint.provider, chat_api)
        self._extra_headers = {name.lower(): value.strip() for name, value in settings.extra_headers.items()}
        self._slots = asyncio.Semaphore(settings.max_parallel_requests)

    async def handle(self, exchange: Exchange, path: str) -> None:
        if (exchange.method, path.partition("?")[0]) != ("POST", f"/v1{self._wire.ROUTE}"):
            raise Refused(f"The model is at POST {MODEL_URL}{self._wire.ROUTE}, and nothing else is.", 404)
        async with self._slots:
            content = await exchange.body(_MAX_REQUEST_BYTES)
            body, limit_field, asked = self._checked(content)
            prompt = math.ceil(len(content) / CHARS_PER_TOKEN * DENSITY)
            with await self._reserve(prompt, asked) as reservation:
                body[limit_field] = min(asked, self.profile.affordable_output(prompt, reservation.usd))
                try:
                    async with asyncio.timeout(self._settings.request_timeout_seconds):
                        await self._forward(exchange, body, reservation, prompt)
                except TimeoutError:
                    reservation.settle("timeout")
                    raise
                except UNSENT:
                    reservation.release()
                    raise

    def _checked(self, content: bytes) -> tuple[dict[str, Any], str, int]:
        try:
            sent = msgspec.json.decode(content, type=dict[str, Any])
            tools = msgspec.convert(sent.get("tools") or [], list[dict[str, Any]])
            has_link = _has_link([sent.get(name) for name in ("messages", "input", "system", "instructions")])
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise Refused("The request is not a JSON object of the API's form.", 400) from None
        if sent.get("model") != self.model:
            raise Refused(f"This job may use only the model {self.model}.")
        if has_link or any(tool.get("type", "custom") not in ("function", "custom") for tool in tools):
            raise Refused("The provider may not fetch links or run tools of its own for a sandbox.")
        body = {name: value for name, value in sent.items() if name in _PLAIN_FIELDS} | {"model": self.model}
        if self._wire is chat_api and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        if self.endpoint.provider == "openai":
            body["store"] = False
        body |= {name: value for name, value in self._settings.extra_body.items() if name not in OUR_FIELDS}
        field = "max_output_tokens" if self.endpoint.provider == "openai" else "max_tokens"
        if self._wire is chat_api and "max_completion_tokens" in sent:
            field = "max_completion_tokens"
        limits = [sent[name] for name in _LIMIT_FIELDS if type(sent.get(name)) is int and sent[name] > 0]
        return body, field, min([*limits, self._settings.max_output_tokens])

    async def _reserve(self, prompt: int, output: int) -> Reservation:
        tariff = self.profile.tariff
        worst, least = tariff.worst_cost(prompt, output), tariff.worst_cost(prompt, min(output, LEAST_OUTPUT))
        try:
            return await self._budget.reserve(self._purpose, self.model, worst, least=least, guessed=tariff.guessed)
        except OverBudget as error:
            self.over_budget = error
            raise Refused(str(error), 402) from None

    async def _forward(self, exchange: Exchange, body: dict[str, Any], reservation: Reservation, prompt: int) -> None:
        headers = {"content-type": "application/json"} | self._wire.headers(self.endpoint.key) | self._extra_headers
        url, patience = self.endpoint.address(self._wire.ROUTE), httpx2.Timeout(None, connect=15)
        request = self._http.stream("POST", url, content=msgspec.json.encode(body), headers=headers, timeout=patience)
        async with request as response:
            shown = pick(response.headers, "content-type", "retry-after")
            if response.status_code != 200:
                complaint = without_secrets(
                    await response.aread(), self.endpoint.key or "", *self._extra_headers.values()
                )
                reservation.settle("error", estimate=None if response.status_code in (408, 504, 524) else 0)
                await exchange.answer(response.status_code, shown, complaint)
            else:
                await exchange.answer(200, shown, self._metered(response, reservation, prompt))

    async def _metered(self, response: httpx2.Response, reservation: Reservation, prompt: int) -> AsyncIterator[bytes]:
        """A call that is broken off stays unsettled, and so is charged in full."""
        is_stream = "text/event-stream" in response.headers.get("content-type", "")
        usage: dict[str, Any] = {}
        size, rest = 0, b""
        async for chunk in response.aiter_bytes():
            size, rest = size + len(chunk), rest + chunk
            if len(rest) > MOST_REPLY_BYTES:
                raise Refused("The model's reply is too long.", 502)
            if is_stream:
                *lines, rest = rest.split(b"\n")
                for line in lines:
                    usage |= _usage_in(line.removeprefix(b"data:"))
            yield chunk
        tariff = self.profile.tariff
        if tokens := read_usage({"usage": usage | _usage_in(rest.removeprefix(b"data:"))}):
            cost = tariff.cost(tokens)
            known = tokens.usd if tokens.usd is not None or tariff.guessed else cost
            reservation.settle("ok", tokens, usd=known, estimate=cost)
        else:
            by_size = tariff.cost(Tokens(prompt, size // CHARS_PER_TOKEN))
            reservation.settle("ok", estimate=min(by_size, reservation.usd))


def _usage_in(text: bytes) -> dict[str, Any]:
    """Anthropic's stream tells of input in its first event and of output in its last. OpenAI's nests it."""
    if b'"usage"' in text:
        with contextlib.suppress(msgspec.DecodeError):
            event = msgspec.json.decode(text, type=dict[str, Any])
            for holder in (event, event.get("message"), event.get("response")):
                if isinstance(holder, dict) and isinstance(holder.get("usage"), dict):
                    return {name: value for name, value in holder["usage"].items() if value is not None}
    return {}


def _has_link(value: Any) -> bool:
    """Looks at content parts only, since a tool's arguments may well hold a `url`."""
    if isinstance(value, list):
        return any(map(_has_link, value))
    if not isinstance(value, dict):
        return False
    if any(isinstance(value.get(name), str) and not value[name].startswith("data:") for name in _LINK_FIELDS):
        return True
    return any(_has_link(value.get(name)) for name in _PART_FIELDS)
