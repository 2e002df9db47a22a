"""Ask a model, with retries and a fallback model, within the budget and the deadline."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import httpx2
import msgspec
from msgspec import structs

from nitless.config.settings import Settings
from nitless.core.errors import ContextOverflow, InvalidReply, ModelError, OverBudget, UnknownModel
from nitless.core.report import PRICE_CHECK
from nitless.core.text import clip, estimate_tokens, squeeze
from nitless.llm import families
from nitless.llm.billing import Billing, CallLimits
from nitless.llm.budget import AttemptResult, Budget
from nitless.llm.endpoint import Endpoint
from nitless.llm.failures import RequestFailure
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.llm.model_profile import ModelProfile
from nitless.llm.progress import StreamProgress
from nitless.llm.reasoning import reasoning_tokens, with_origin, with_valid_reasoning
from nitless.llm.token_bound import TIGHTNESS, most_tokens
from nitless.llm.transport import HttpResult, StreamIdle, Transport
from nitless.llm.usage import TokenUsage
from nitless.llm.wire import ApiCall, Json, shows_its_end, without_tools
from nitless.net.retry import LONGEST_WAIT, backoff

T = TypeVar("T")

TRIES_PER_MODEL = 2
USUAL_ANSWER_TOKENS = 1500
ASK_FOR_SHORTER = (
    "Your answer was cut off at the output limit. Answer again: think less, and keep only what matters most."
)
# A bill gives only the total. With five prompt tokens for each of the answer, both rates weigh alike in it.
PRICE_CHECK_TEXT = "Copy these words:" + " one" * 70
_PRICE_CHECK = ModelRequest(purpose=PRICE_CHECK, messages=(Message("user", PRICE_CHECK_TEXT),))


class _Unusable(RequestFailure):
    """The model answered, and `accept` refused the answer."""

    def __init__(self, reply: ModelReply, why: str) -> None:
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
    """Sends requests to one endpoint. Each is tried twice on the model, then twice on the fallback model."""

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
        self._progress = StreamProgress(lambda _: None)
        self._checking_price = asyncio.Lock()

    @functools.cached_property
    def _profiles(self) -> list[ModelProfile]:
        """The model, then its fallback. Their prices are looked up at first need."""
        endpoint, settings = self.endpoint, self._settings
        names = dict.fromkeys(endpoint.own_name(name or "") for name in (endpoint.model, settings.fallback_model))
        return [ModelProfile(name, Billing(endpoint, name, settings, self.budget), settings) for name in names if name]

    @property
    def profile(self) -> ModelProfile:
        return self._profiles[0]

    def report_progress(self, report: Callable[[str], None]) -> None:
        self._progress = StreamProgress(report)

    def notices(self) -> list[str]:
        """What the user should know about how the answers were made."""
        if not self.budget.attempts:
            return []  # Return early, so that the prices are not loaded.
        return [
            f"{self.endpoint.host} refused tools for {profile.model}, so it answered without them, from its prompt "
            "alone. Use a model and a server that take tool calls."
            for profile in self._profiles
            if "tools" in profile.refused
        ]

    def prompt_room(self) -> int:
        """The most that one request may hold, as `estimate_tokens` counts, tools and schema included."""
        first = self._profiles[0]
        affordable = first.billing.prompt_room(first.output_limit(0))
        return min(affordable, *(profile.window_room() for profile in self._profiles))

    def estimate_usd(self, prompt_tokens: int) -> float | None:
        """The likely cost of one request with an answer of the usual length. None if the price is not known."""
        pricing = self._profiles[0].billing.pricing
        answer = min(USUAL_ANSWER_TOKENS, self._profiles[0].billing.max_output)
        return None if pricing.guessed else pricing.cost(TokenUsage(prompt_tokens, answer))

    async def ask(self, request: ModelRequest, accept: Callable[[ModelReply], T], paid: Sequence[ModelReply] = ()) -> T:
        """`accept` turns a reply into a value, or raises InvalidReply to have the request retried.

        `paid` holds the replies that an interrupted run got to this request. Each stands in for one call.
        """
        errors: dict[str, str] = {}
        answered = [index for index, each in enumerate(self._profiles) if any(r.model == each.model for r in paid)]
        # Skip the models that the interrupted run had already given up on.
        for profile in self._profiles[max(answered, default=0) :]:
            sent = _sparing_the_cache(request, profile.model)
            kept = [reply for reply in paid if reply.model == profile.model]
            for tries in range(1, TRIES_PER_MODEL + 1):
                try:
                    return _accepted(kept.pop(0), accept) if kept else await self._attempt(profile, sent, accept)
                except OverBudget as error:
                    raise OverBudget("; then ".join([*errors.values(), str(error)])) from None
                except RequestFailure as error:
                    failure = error
                errors[profile.model] = str(failure)
                wait = backoff(tries) if failure.wait is None else failure.wait
                if failure.retryability != "retry" or tries == TRIES_PER_MODEL or wait > LONGEST_WAIT:
                    break
                sent = _corrected(request, failure)
                await self._sleep(wait)
            if failure.retryability == "none":
                break
        kind = UnknownModel if failure.is_unknown_model else ModelError
        raise kind("; then ".join(dict.fromkeys(errors.values())))

    async def check_price(self, profile: ModelProfile, prompt: int, output: int) -> None:
        """Before the first call at an unknown price, makes a tiny one. Its reply may give a cost or a name."""
        async with self._checking_price:
            if profile.refuses_price_check or not profile.billing.needs_price_check:
                return
            # Try the real call's reservation first: it may be unaffordable, and a pull request then takes one write.
            (await profile.billing.reserve(PRICE_CHECK, prompt, output)).reservation.release()
            try:
                await self._attempt(profile.for_price_check(), _PRICE_CHECK, lambda _: None)
            except RequestFailure as failure:
                profile.refuses_price_check = _is_refused(failure)
                if not profile.refuses_price_check and profile.billing.needs_price_check:
                    raise

    async def _attempt(self, profile: ModelProfile, request: ModelRequest, accept: Callable[[ModelReply], T]) -> T:
        """One attempt. A refused parameter costs nothing, so the request is sent again without it."""
        text = _all_text(request)
        reasoning = reasoning_tokens(with_valid_reasoning(request, profile.model, profile.refused))
        bound = most_tokens(text.encode(errors="replace"), profile.model)
        # Too low a guess costs nothing where only the window is at stake, so that gets the likelier size.
        likely = min(bound, int(max(estimate_tokens(text) * profile.billing.density, bound * TIGHTNESS))) + reasoning
        prompt = bound + reasoning
        if request is not _PRICE_CHECK:
            await self.check_price(profile, prompt, profile.output_limit(likely))
        async with self._slots:
            while True:
                limits = await profile.billing.reserve(request.purpose, prompt, profile.output_limit(likely))
                with limits.reservation as reservation:
                    call = self._call(profile, request, limits)
                    body = self._transport.body(call)
                    received = await self._post(call, body, limits)
                    if not (failure := received.failure):
                        if received.may_be_cut and "stream" not in call.refused and not self._is_whole(call, received):
                            _charge(profile.billing, limits, "invalid", received)
                            profile.refused.add("stream")
                            continue
                        return self._conclude(profile, limits, received, call, accept)
                    if failure.is_overflow:
                        if not profile.fit_window(failure, estimate_tokens(text), call.output_limit):
                            reservation.settle("error", estimate=0)
                            raise ContextOverflow(
                                f"the request is too long for {profile.model}: set context_window to the model's window"
                            )
                    elif not profile.adapt(failure, call, body, limits):
                        if request is _PRICE_CHECK and _is_refused(failure):
                            reservation.release()
                        _charge_failure(profile.billing, limits, received.tokens, failure)
                        raise failure
                    reservation.release()

    def _call(self, profile: ModelProfile, request: ModelRequest, limits: CallLimits) -> ApiCall:
        toolless = "tools" in profile.refused or (request.must_answer and "tool_choice" in profile.refused)
        request = without_tools(request) if toolless or not request.tools else request
        return ApiCall(
            request=with_valid_reasoning(request, profile.model, profile.refused),
            provider=self.endpoint.provider,
            model=profile.model,
            output_limit=limits.output_limit,
            max_price=limits.max_price,
            effort=profile.effort,
            refused=frozenset(profile.refused),
        )

    async def _post(self, call: ApiCall, body: Json, limits: CallLimits) -> HttpResult:
        seconds, idle = self._settings.request_timeout_seconds, self._settings.idle_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._transport.post(call, body, self._progress.add)
        except TimeoutError as error:
            limits.reservation.settle("timeout")
            failure = RequestFailure(
                f"{call.model} sent nothing for {idle:g} s: try again, or raise idle_timeout_seconds"
                if isinstance(error, StreamIdle)
                else f"{call.model} gave no answer in {seconds:g} s: raise request_timeout_seconds"
            )
            failure.wait = 0
            raise failure from None

    def _conclude(
        self,
        profile: ModelProfile,
        limits: CallLimits,
        received: HttpResult,
        call: ApiCall,
        accept: Callable[[ModelReply], T],
    ) -> T:
        result: AttemptResult = "error"
        try:
            answer = self._transport.read(call, received.data)
            written = received.tokens.completion if received.tokens else 0
            message = with_origin(answer.message, call.request, profile.model, written)
            may_cut = self.endpoint.provider == "compatible" or self.endpoint.is_local
            prompt_cut = may_cut and _was_cut(call.request, received.tokens)
            result = "invalid"
            value = _accepted(ModelReply(message, profile.model, answer.cut_off, prompt_cut), accept)
            result = "ok"
        finally:
            _charge(profile.billing, limits, result, received)
        return value

    def _is_whole(self, call: ApiCall, received: HttpResult) -> bool:
        try:
            answer = self._transport.read(call, received.data)
        except RequestFailure:
            return True  # It is unreadable for another reason than a cut.
        return answer.cut_off or shows_its_end(answer.message)


def _is_refused(failure: RequestFailure) -> bool:
    """Whether the server objects to the request itself, so that sending it again would not help."""
    return failure.status in (400, 422)


def _accepted(reply: ModelReply, accept: Callable[[ModelReply], T]) -> T:
    try:
        return accept(reply)
    except InvalidReply as error:
        raise _Unusable(reply, str(error)) from None


def _charge(billing: Billing, limits: CallLimits, result: AttemptResult, received: HttpResult) -> None:
    if received.tokens:
        billing.charge(limits, result, received.tokens)
    elif received.data is not None:  # With no data at all, the reservation stays unsettled and is charged in full.
        billing.charge_by_size(limits, result, received.size)


def _charge_failure(billing: Billing, limits: CallLimits, tokens: TokenUsage | None, failure: RequestFailure) -> None:
    if tokens:
        billing.charge(limits, "error", tokens)
    else:
        limits.reservation.settle("error", estimate=None if failure.may_be_billed else 0)


def _message_text(request: ModelRequest) -> str:
    return "\n".join(message.text + "".join(call.arguments for call in message.calls) for message in request.messages)


def _all_text(request: ModelRequest) -> str:
    return f"{_message_text(request)}\n{msgspec.json.encode([request.tools, request.schema]).decode()}"


def _was_cut(request: ModelRequest, tokens: TokenUsage | None) -> bool:
    """Whether the server cut the prompt. Ollama silently cuts a long one to its window, or to just over half of it."""
    if not tokens or not tokens.prompt:
        return False
    expected = estimate_tokens(squeeze(_message_text(request)))  # Runs of blanks take few tokens.
    if tokens.prompt >= 2047 and (tokens.prompt + 1) % 1024 <= 4:  # Windows come in multiples of 1,024.
        return tokens.prompt < expected * 0.85 or expected - tokens.prompt > 1000
    return tokens.prompt < expected * 0.6 and expected - tokens.prompt > 1000


def _sparing_the_cache(request: ModelRequest, model: str) -> ModelRequest:
    """Leaves `tool_choice` alone for Claude, which loses its cached messages when that changes.

    At the end of a tool loop, the last message already asks for the answer, so only a retry forbids more calls.
    """
    if request.must_answer and families.is_claude(model):
        roles = [message.role for message in request.messages[-2:]]
        return structs.replace(request, must_answer=roles != ["tool", "user"])
    return request


def _corrected(request: ModelRequest, failure: RequestFailure) -> ModelRequest:
    """The request again, with what was wrong. It forbids tool calls, so that every server can enforce the schema."""
    if not isinstance(failure, _Unusable):
        return structs.replace(request, must_answer=True) if failure.is_garbled and request.schema else request
    message = failure.reply.message
    if failure.reply.cut_off:
        added: tuple[Message, ...] = (Message("user", ASK_FOR_SHORTER),)
    else:
        echo = (Message("assistant", clip(message.text, 8000)),) if message.text else ()
        added = (*echo, Message("user", f"That answer could not be used: {failure.why}. Send the whole answer again."))
    must_answer = request.must_answer or (request.schema is not None and not message.calls)
    return structs.replace(request, messages=request.messages + added, must_answer=must_answer)
