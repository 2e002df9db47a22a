"""Forward a sandbox's model calls, and charge them to the job's budget."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
import msgspec

from nitless.broker.exchange import Exchange, RequestRefused, pick_headers
from nitless.config.settings import Settings
from nitless.core.errors import OverBudget
from nitless.core.secrets import masked
from nitless.core.text import decode
from nitless.llm import chat_api, streams
from nitless.llm.billing import CallLimits
from nitless.llm.budget import Budget, SpendingBlocked
from nitless.llm.client import ModelClient
from nitless.llm.cloud import CredentialsError
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import CREDIT_IN_FLIGHT, OVER_CEILING, TIMED_OUT, RequestFailure
from nitless.llm.token_bound import most_tokens
from nitless.llm.transport import MOST_REPLY_BYTES, UNSENT, Transport, hides_cuts, is_stream
from nitless.llm.usage import read_usage
from nitless.sandbox.base import BROKER_URL

MODEL_URL = f"{BROKER_URL}/model/v1"

_MAX_REQUEST_BYTES = 16 * 2**20
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Other fields can pick another model, multiply the bill, or have the provider fetch a page, so they are left out.
_ALLOWED_FIELDS = {
    *("frequency_penalty", "include", "input", "instructions", "messages", "output_config", "parallel_tool_calls"),
    *("presence_penalty", "prompt_cache_key", "reasoning", "reasoning_effort", "response_format", "seed", "stop"),
    *(
        "stop_sequences",
        "stream",
        "system",
        "temperature",
        "text",
        "thinking",
        "tool_choice",
        "tools",
        "top_k",
        "top_p",
    ),
}
_STREAM_END = re.compile(
    rb'data: ?(\[DONE\]|.*"(finish_reason": ?"|type": ?"(message_stop|response\.(completed|incomplete|failed))"))'
)
_LINK_FIELDS = {"url", "image_url", "file_url", "video_url", "file_data", "file_id"}
_PART_FIELDS = {"content", "output", "source", "file", "image_url", "video_url", "input_audio"}


class ModelRoute:
    """The broker's route to the job's one model. It is at `MODEL_URL`, and speaks the API of `endpoint.provider`."""

    def __init__(
        self, endpoint: Endpoint, settings: Settings, budget: Budget, http: httpx2.AsyncClient, purpose: str
    ) -> None:
        self.endpoint, self.model = endpoint, endpoint.own_name(endpoint.model)
        self.over_budget: OverBudget | SpendingBlocked | None = None  # Set once a call was refused for its cost.
        # These two let a resumed turn reuse replies. They cover only an agent's steps: streamed calls that offer tools.
        self.paid_replies: list[bytes] = []  # Given in this order before the model is asked again.
        self.on_reply: Callable[[bytes], Awaitable[None]] | None = None
        self._settings, self._budget, self._purpose = settings, budget, purpose
        self._client = ModelClient(endpoint, settings, budget, http)
        self._billing = self._client.profile.billing
        self._transport = Transport(endpoint, settings, http)
        self._wire = self._transport.wire
        self._may_stream = True
        self._slots = asyncio.Semaphore(settings.max_parallel_requests)

    @property
    def window(self) -> int | None:
        return self._billing.pricing.window

    @property
    def max_output(self) -> int:
        return self._billing.max_output

    async def handle(self, exchange: Exchange, path: str) -> None:
        if (exchange.method, path.partition("?")[0]) != ("POST", f"/v1{self._wire.ROUTE}"):
            raise RequestRefused(f"The model is at POST {MODEL_URL}{self._wire.ROUTE}, and nothing else is.", 404)
        async with self._slots:
            content = await exchange.body(_MAX_REQUEST_BYTES)
            body, limit_field, max_output = self._checked(content)
            if self.paid_replies and _is_step(body):
                await exchange.answer(200, {"content-type": "text/event-stream"}, self.paid_replies.pop(0))
                return
            is_answered = False
            while not is_answered:
                limits = await self._reserve(most_tokens(content, self.model), max_output)
                body[limit_field] = limits.output_limit
                if self.endpoint.provider == "openrouter":
                    body |= chat_api.routing(limits.max_price)
                with limits.reservation as reservation:
                    try:
                        async with asyncio.timeout(self._settings.request_timeout_seconds):
                            is_answered = await self._forward(exchange, body, limits)
                    except (TimeoutError, httpx2.ReadTimeout):
                        reservation.settle("timeout")
                        raise
                    except CredentialsError as error:
                        reservation.release()
                        raise RequestRefused(str(error), 401) from None
                    except UNSENT:
                        reservation.release()
                        raise

    def _checked(self, content: bytes) -> tuple[dict[str, Any], str, int]:
        """Return the body to forward, the name of its field for the output limit, and that limit."""
        try:
            sent = msgspec.json.decode(content, type=dict[str, Any])
            tools = msgspec.convert(sent.get("tools") or [], list[dict[str, Any]])
            has_link = _has_link([sent.get(name) for name in ("messages", "input", "system", "instructions")])
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise RequestRefused("The request is not a JSON object of the API's form.", 400) from None
        if sent.get("model") != self.model:
            raise RequestRefused(f"This job may use only the model {self.model}.")
        if has_link or any(tool.get("type", "custom") not in ("function", "custom") for tool in tools):
            raise RequestRefused("The provider may not fetch links or run tools of its own for a sandbox.")
        body = {name: value for name, value in sent.items() if name in _ALLOWED_FIELDS} | {"model": self.model}
        if self._wire is chat_api and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        if self.endpoint.provider == "openai":
            body["store"] = False
        field = "max_output_tokens" if self.endpoint.provider == "openai" else "max_tokens"
        if self._wire is chat_api and "max_completion_tokens" in sent:
            field = "max_completion_tokens"
        limits = [sent[name] for name in _LIMIT_FIELDS if type(sent.get(name)) is int and sent[name] > 0]
        return body, field, min([*limits, self.max_output])

    async def _reserve(self, prompt: int, output: int) -> CallLimits:
        try:
            await self._client.check_price(self._client.profile, prompt, output)
            return await self._billing.reserve(self._purpose, prompt, output)
        except RequestFailure as failure:
            raise RequestRefused(str(failure), failure.status if failure.status >= 400 else 502) from None
        except (OverBudget, SpendingBlocked) as error:
            self.over_budget = error
            raise RequestRefused(str(error), 402) from None

    async def _forward(self, exchange: Exchange, body: dict[str, Any], limits: CallLimits) -> bool:
        """False if the call must be made again: the price ceiling was too low, or a stream cannot be trusted."""
        sent = {name: value for name, value in body.items() if self._may_stream or not name.startswith("stream")}
        async with self._transport.stream(self._transport.with_extras(sent)) as response:
            status, headers = response.status_code, pick_headers(response.headers, "content-type", "retry-after")
            if status == 200 and body.get("stream") and self._wire is chat_api and hides_cuts(response):
                return await self._answer_whole(exchange, response, limits, is_step=_is_step(body))
            if status == 200:
                await exchange.answer(200, headers, self._metered(response, limits, is_step=_is_step(body)))
                return True
            error_text = masked(decode(await response.aread()), self._transport.secrets_of(response))
            if status == 404 and re.search(OVER_CEILING, error_text) and self._billing.raise_ceiling(limits):
                limits.reservation.release()
                return False
            limits.reservation.settle("error", estimate=None if status in TIMED_OUT else 0)
            if status == 402 and re.search(CREDIT_IN_FLIGHT, error_text):
                status = 429  # An agent waits and tries again after this, but gives up after a 402.
            await exchange.answer(status, headers, error_text.encode())
            return True

    async def _answer_whole(
        self, exchange: Exchange, response: httpx2.Response, limits: CallLimits, *, is_step: bool
    ) -> bool:
        """For a gateway that can cut a stream unnoticed: gets the reply unstreamed, and sends it as one event."""
        content = b"".join([chunk async for chunk in self._metered(response, limits, is_step=False)])
        if is_stream(response) and self._may_stream:
            self._may_stream = False
            return False
        try:
            event = streams.as_chat_stream(content)
        except streams.MALFORMED:
            raise RequestRefused(f"{self.endpoint.host} sent something other than a model's answer.", 502) from None
        if self.on_reply and is_step:
            await self.on_reply(event)
        await exchange.answer(200, {"content-type": "text/event-stream"}, event)
        return True

    async def _metered(self, response: httpx2.Response, limits: CallLimits, *, is_step: bool) -> AsyncIterator[bytes]:
        """A call that is broken off stays unsettled, and so is charged in full."""
        reported: dict[str, Any] = {"usage": {}}
        size, rest, is_whole = 0, b"", not is_stream(response)
        on_reply, reply = self.on_reply if is_step and is_stream(response) else None, bytearray()
        async for chunk in self._transport.chunks(response):
            size, rest = size + len(chunk), rest + chunk
            if len(rest) > MOST_REPLY_BYTES:
                raise RequestRefused("The model's reply is too long.", 502)
            if is_stream(response):
                *lines, rest = rest.split(b"\n")
                for line in lines:
                    _collect_usage(line, reported)
                    is_whole = is_whole or bool(_STREAM_END.match(line))
            if on_reply:
                reply += chunk
            yield chunk
        _collect_usage(rest, reported)
        if not (is_whole or _STREAM_END.match(rest)):
            return
        if tokens := read_usage(reported, response.headers):
            self._billing.charge(limits, "ok", tokens)
        else:
            self._billing.charge_by_size(limits, "ok", size)
        if on_reply:
            await on_reply(bytes(reply))
        await self._budget.flush()


def _is_step(body: dict[str, Any]) -> bool:
    return bool(body.get("stream") and body.get("tools"))


def _collect_usage(text: bytes, reported: dict[str, Any]) -> None:
    """Anthropic's stream has input tokens in its first event and output tokens in its last. OpenAI's nests them."""
    if b'"usage"' in text:
        with contextlib.suppress(msgspec.DecodeError):
            event = msgspec.json.decode(text.removeprefix(b"data:"), type=dict[str, Any])
            for holder in (event, event.get("message"), event.get("response")):
                if isinstance(holder, dict) and isinstance(holder.get("usage"), dict):
                    given = {name: value for name, value in holder["usage"].items() if value is not None}
                    # A zero in a later event must not erase a count.
                    reported["usage"] = given | reported["usage"] | {name: n for name, n in given.items() if n}
                    reported |= {name: holder[name] for name in ("model", "service_tier") if holder.get(name)}


def _has_link(value: Any) -> bool:
    """Whether the content holds a URL for the provider to fetch. A `url` in a tool's arguments does not count."""
    if isinstance(value, list):
        return any(map(_has_link, value))
    if not isinstance(value, dict):
        return False
    if any(isinstance(value.get(name), str) and not value[name].startswith("data:") for name in _LINK_FIELDS):
        return True
    return any(_has_link(value.get(name)) for name in _PART_FIELDS)
