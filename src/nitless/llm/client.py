"""Ask a model: the retry ladder, within the budget and the deadline."""

import asyncio
import functools
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
import msgspec
from msgspec import structs

from nitless.core.errors import ContextOverflow, InvalidReply, ModelError, OverBudget, UnknownModel
from nitless.core.settings import Settings
from nitless.core.text import CHARS_PER_TOKEN, clip, estimate_tokens, squeeze
from nitless.llm.budget import Budget, Reservation, Result
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import NO_MODEL, Failure
from nitless.llm.messages import Message, Reply, Request
from nitless.llm.prices import tariff_for
from nitless.llm.profile import DENSITY, LEAST_OUTPUT, Profile, is_overflow
from nitless.llm.transport import Transport
from nitless.llm.usage import Tokens, read_usage
from nitless.llm.wire import Call, without_tools
from nitless.net.retry import LONGEST_WAIT, backoff

T = TypeVar("T")

TRIES_A_MODEL = 2
USUAL_ANSWER = 1500
SHORTER = "Your answer was cut off at the output limit. Answer again: think less, and keep only what matters most."


class _Unusable(Failure):
    """The model answered, and `accept` refused the answer."""

    def __init__(self, reply: Reply, why: str) -> None:
        why = clip(squeeze(why), 300).rstrip(".")
        if reply.cut_off:
            super().__init__(
                f"the answer of {reply.model} was cut off at the output limit: "
                "raise max_output_tokens and max_cost_usd, or lower reasoning_effort"
            )
        else:
            super().__init__(f"{reply.model} gave no usable answer ({why}): try again, or use a stronger model")
        self.reply, self.why, self.wait = reply, why, 0


class ModelClient:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: Settings,
        budget: Budget,
        http: httpx2.AsyncClient,
        *,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.endpoint, self.budget = endpoint, budget
        self._settings, self._sleep = settings, sleep
        self._transport = Transport(endpoint, settings, http)
        self._slots = asyncio.Semaphore(settings.max_parallel_requests)

    @functools.cached_property
    def _profiles(self) -> list[Profile]:
        endpoint, settings = self.endpoint, self._settings
        names = [name.strip() for name in (endpoint.model, settings.fallback_model) if name and name.strip()]
        if endpoint.provider in ("anthropic", "openai"):  # People bring OpenRouter's names to the maker's own API.
            names = [name.removeprefix(f"{endpoint.provider}/") for name in names]
        return [Profile(name, tariff_for(endpoint, name, settings), settings) for name in dict.fromkeys(names)]

    def prompt_room(self) -> int:
        """The most that one request may hold, as `estimate_tokens` counts, tools and schema included."""
        affordable = self._profiles[0].affordable_room(self.budget.remaining)
        return min(affordable, *(profile.window_room() for profile in self._profiles))

    def estimate_usd(self, prompt_tokens: int) -> float | None:
        """The likely cost of one request with an answer of the usual length. None if the price is not known."""
        tariff = self._profiles[0].tariff
        answer = min(USUAL_ANSWER, self._settings.max_output_tokens)
        return None if tariff.guessed else tariff.cost(Tokens(prompt_tokens, answer))

    async def ask(self, request: Request, accept: Callable[[Reply], T]) -> T:
        """`accept` turns a reply into a value, or raises InvalidReply to move one step down the ladder."""
        last_words: dict[str, str] = {}
        for profile in self._profiles:
            sent = request
            for tries in range(1, TRIES_A_MODEL + 1):
                try:
                    async with self._slots:
                        return await self._attempt(profile, sent, accept)
                except OverBudget as error:
                    raise OverBudget("; then ".join([*last_words.values(), str(error)])) from None
                except Failure as error:
                    failure = error
                last_words[profile.model] = str(failure)
                wait = backoff(tries) if failure.wait is None else failure.wait
                if failure.hope != "retry" or tries == TRIES_A_MODEL or wait > LONGEST_WAIT:
                    break
                if isinstance(failure, _Unusable):
                    sent = _corrected(request, failure)
                await self._sleep(wait)
            if failure.hope == "none":
                break
        kind = UnknownModel if failure.status < 500 and NO_MODEL.search(failure.said) else ModelError
        raise kind("; then ".join(dict.fromkeys(last_words.values())))

    async def _attempt(self, profile: Profile, request: Request, accept: Callable[[Reply], T]) -> T:
        """One step of the ladder. A refused parameter costs nothing, so the request is sent again without it."""
        text = _all_text(request)
        prompt = math.ceil(len(text.encode(errors="replace")) / CHARS_PER_TOKEN * DENSITY)
        while True:
            with await self._reserve(profile, request.purpose, prompt) as reservation:
                call = self._call(profile, request, profile.affordable_output(prompt, reservation.usd))
                body = self._transport.body(call)
                reply, failure = await self._post(body, reservation)
                if not failure:
                    return self._conclude(profile, reservation, reply, text, accept)
                if is_overflow(failure):
                    if profile.overflowed(failure, estimate_tokens(text), call.output_limit):
                        reservation.settle("error", estimate=0)
                        raise ContextOverflow(
                            f"the request is too long for {profile.model}: set context_window to the model's window"
                        )
                elif not profile.adapt(failure, call, body):
                    _charge(profile, reservation, "error", read_usage(reply), None if failure.may_be_billed else 0)
                    raise failure
                reservation.release()

    async def _reserve(self, profile: Profile, purpose: str, prompt: int) -> Reservation:
        tariff, output = profile.tariff, profile.output_limit(prompt)
        worst, least = tariff.worst_cost(prompt, output), tariff.worst_cost(prompt, min(output, LEAST_OUTPUT))
        return await self.budget.reserve(purpose, profile.model, worst, least=least, guessed=tariff.guessed)

    def _call(self, profile: Profile, request: Request, output_limit: int) -> Call:
        toolless = "tools" in profile.refused or (request.must_answer and "tool_choice" in profile.refused)
        return Call(
            request=without_tools(request) if toolless or not request.tools else request,
            provider=self.endpoint.provider,
            model=profile.model,
            output_limit=output_limit,
            effort=self._settings.reasoning_effort,
            refused=frozenset(profile.refused),
        )

    async def _post(self, body: dict[str, Any], reservation: Reservation) -> tuple[Any, Failure | None]:
        seconds = self._settings.request_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._transport.post(body)
        except TimeoutError:
            reservation.settle("timeout")
            failure = Failure(f"{reservation.model} gave no answer in {seconds:g} s: raise request_timeout_seconds")
            failure.wait = 0
            raise failure from None

    def _conclude(
        self, profile: Profile, reservation: Reservation, data: Any, sent: str, accept: Callable[[Reply], T]
    ) -> T:
        tokens = read_usage(data)
        result: Result = "error"
        try:
            answer = self._transport.read(data, profile.model)
            prompt_cut = self.endpoint.provider == "compatible" and _was_cut(sent, tokens)
            reply = Reply(answer.message, profile.model, answer.cut_off, prompt_cut)
            value = accept(reply)
            result = "ok"
        except InvalidReply as error:
            result = "invalid"
            raise _Unusable(reply, str(error)) from None
        finally:
            by_size = Tokens(estimate_tokens(sent), len(msgspec.json.encode(data)) // CHARS_PER_TOKEN)
            estimate = min(profile.tariff.cost(by_size), reservation.usd)
            _charge(profile, reservation, result, tokens, None if data is None else estimate)
        return value


def _charge(
    profile: Profile, reservation: Reservation, result: Result, tokens: Tokens | None, estimate: float | None
) -> None:
    """`estimate` counts when the reply tells of no usage."""
    tariff = profile.tariff
    if tokens is None:
        reservation.settle(result, usd=0.0 if result == "ok" and not reservation.usd else None, estimate=estimate)
    elif tokens.usd is not None:
        reservation.settle(result, tokens, usd=tokens.usd)
    else:
        cost = tariff.cost(tokens)
        reservation.settle(result, tokens, usd=None if tariff.guessed else cost, estimate=cost)


def _all_text(request: Request) -> str:
    parts = [message.text + "".join(call.arguments for call in message.calls) for message in request.messages]
    return "\n".join([*parts, msgspec.json.encode([request.tools, request.schema]).decode()])


def _was_cut(sent: str, tokens: Tokens | None) -> bool:
    """Ollama drops what passes its window and says nothing. Runs of blanks are left out, as they take few tokens."""
    if not tokens or not tokens.prompt:
        return False
    expected = estimate_tokens(squeeze(sent.rpartition("\n")[0]))
    fills_a_window = tokens.prompt >= 2047 and tokens.prompt % 1024 in (0, 1023)
    return expected - tokens.prompt > 1000 and (fills_a_window or tokens.prompt < expected * 0.6)


def _corrected(request: Request, failure: _Unusable) -> Request:
    """The request again, with what was wrong. Shutting off the tools lets every server enforce the schema."""
    said = failure.reply.message
    if failure.reply.cut_off:
        added: tuple[Message, ...] = (Message("user", SHORTER),)
    else:
        echo = (Message("assistant", clip(said.text, 8000)),) if said.text else ()
        added = (*echo, Message("user", f"That answer could not be used: {failure.why}. Send the whole answer again."))
    must_answer = request.must_answer or (request.schema is not None and not said.calls)
    return structs.replace(request, messages=request.messages + added, must_answer=must_answer)
