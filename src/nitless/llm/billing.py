"""Pay for the calls to one model: reserve the worst case first, then charge the highest cost that is known."""

import asyncio
import bisect

from msgspec import Struct, structs

from nitless.config.settings import Settings
from nitless.core.errors import OverBudget
from nitless.core.text import CHARS_PER_TOKEN
from nitless.llm import families
from nitless.llm.budget import ROUNDING, AttemptResult, Budget, Reservation
from nitless.llm.endpoint import Endpoint
from nitless.llm.price_list import SET_PRICES, listed_pricing, names_a_reseller, pricing_for
from nitless.llm.prices import Pricing
from nitless.llm.token_bound import DENSITY, TIGHTNESS
from nitless.llm.usage import TokenUsage, paid_tiers

LEAST_OUTPUT = 1024
NO_LIMIT = 10_000_000

# A bill gives only the total, so raise the rates by a margin: output may cost 8 times the input, where we guess 5.
_LEARNING_MARGIN = 1.6
_MAX_INPUT_RATE, _MAX_OUTPUT_RATE = 160, 1000  # USD per million tokens, above any real model's rates.


class CallLimits(Struct, frozen=True):
    """What one call may use. `max_price` is for OpenRouter, which then serves it at these rates or not at all."""

    reservation: Reservation
    prompt: int
    output_limit: int
    max_price: dict[str, str] | None


class Billing:
    """Reserves and charges the cost of calls to one model.

    It uses one price: set by the user, listed, or else estimated. A bill above the worst case raises it.
    """

    def __init__(self, endpoint: Endpoint, model: str, settings: Settings, budget: Budget) -> None:
        self._standard = pricing_for(endpoint, model, settings)
        self._paid_tiers = paid_tiers(settings.extra_body)
        self.pricing = self._standard.at(self._paid_tiers)
        self.density = DENSITY * families.token_factor(model)
        self.max_output = settings.max_output_tokens or families.default_output_limit(model)
        self._endpoint, self._model, self._budget = endpoint, model, budget
        self._is_priced_by_user = settings.input_price is not None or settings.output_price is not None
        terms = settings.extra_body.get("provider")
        has_own_ceiling = isinstance(terms, dict) and "max_price" in terms
        self._has_ceiling = endpoint.provider == "openrouter" and not (self._is_priced_by_user or has_own_ceiling)
        # The rates that we reserve at. OpenRouter has several hosts for a model, some well above its listed price.
        self._worst = (
            self.pricing.raised(1.25, prompt=0.5, output=2)
            if self._has_ceiling
            else self.pricing.raised(self.pricing.margin)
        )
        # An estimate may be too low, so calls go one at a time until a reply has had the chance to correct it.
        self._is_untested = self.pricing.guessed and not self._has_ceiling
        self._may_be_alias = not (endpoint.is_vendor or endpoint.provider == "openrouter" or self._is_priced_by_user)
        self._has_learned = False
        self._trial: Reservation | None = None
        self._lock = asyncio.Lock()

    def prompt_room(self, max_output: int) -> int:
        """The largest prompt that the money left can pay for. The answer takes at most half of that money."""
        usd = self._budget.remaining
        output = max(self._affordable_output(0, max_output, usd / 2), min(LEAST_OUTPUT, max_output))
        tokens = bisect.bisect(range(1, NO_LIMIT), usd, key=lambda prompt: self._worst.worst_cost(prompt, output))
        return int(tokens * TIGHTNESS / self.density)

    @property
    def needs_price_check(self) -> bool:
        """Whether the model's name may be an alias for one that costs many times the estimate."""
        return self._is_untested and self._may_be_alias

    async def reserve(self, purpose: str, prompt: int, output: int) -> CallLimits:
        """With little money left, the output limit falls below `output`. Raises OverBudget."""
        async with self._lock:
            if self._trial:
                await self._trial.closed.wait()
            try:
                limits = await self._reserve(purpose, prompt, output)
            except OverBudget as error:
                if not self.pricing.guessed:
                    raise
                raise OverBudget(f"{error}. The price is an estimate: {SET_PRICES}") from None
            self._trial = limits.reservation if self._is_untested else None
            return limits

    def raise_ceiling(self, refused: CallLimits) -> bool:
        """No host would serve the call at its `max_price`. True if the next call will have a higher one."""
        if not refused.max_price:
            return False
        if refused.max_price == self._max_price(refused.prompt):
            if self._worst.tiers[0].input >= _MAX_INPUT_RATE:
                return False
            self._worst = self._worst.raised(2)
        return True

    def charge(self, limits: CallLimits, result: AttemptResult, tokens: TokenUsage) -> None:
        self._count_tiers(tokens.paid_tiers)
        least_prompt = int(limits.prompt / self.density)
        used = structs.replace(tokens, prompt=tokens.prompt or least_prompt)
        known = self._known_cost(used)
        is_reported = used.usd or self._is_openrouters_bill(used)
        usd = (known or 0) if is_reported else self._estimated_cost(used)
        for named in self._pricings(used)[1:]:
            if not named.guessed:
                self._worst = self._worst.at_least(named.raised(named.margin))
        self._learn(usd, max(tokens.prompt, least_prompt), tokens.completion)
        limits.reservation.settle(result, tokens, usd=known, estimate=usd)

    def charge_by_size(self, limits: CallLimits, result: AttemptResult, reply_bytes: int) -> None:
        """Charges an estimate from the sizes of the prompt and the reply, for a reply that reports no usage."""
        reservation, self._is_untested = limits.reservation, False
        estimate = self.pricing.cost(TokenUsage(limits.prompt, reply_bytes // CHARS_PER_TOKEN)) * self.pricing.margin
        is_free = result == "ok" and not reservation.usd
        reservation.settle(result, usd=0.0 if is_free else None, estimate=min(estimate, reservation.usd))

    async def _reserve(self, purpose: str, prompt: int, output: int) -> CallLimits:
        while True:
            worst = self._worst
            most, least = worst.worst_cost(prompt, output), worst.worst_cost(prompt, min(output, LEAST_OUTPUT))
            reservation = await self._budget.reserve(purpose, self._model, most, least=least)
            if worst is self._worst:
                output_limit = self._affordable_output(prompt, output, reservation.usd)
                return CallLimits(reservation, prompt, output_limit, self._max_price(prompt))
            reservation.release()  # While we waited, another call showed that the model costs more.

    def _known_cost(self, tokens: TokenUsage) -> float | None:
        """The highest of the reply's cost and the known prices. A gateway says 0 when it knows no price."""
        if self._is_openrouters_bill(tokens):
            return tokens.usd  # The price table has only one of the hosts that serve a model.
        costs = [pricing.cost(tokens) for pricing in self._pricings(tokens) if not pricing.guessed]
        return max([*costs, tokens.usd] if tokens.usd else costs, default=None)

    def _estimated_cost(self, tokens: TokenUsage) -> float:
        """For a reply that reports no cost. A listed price replaces the estimate, unless a reseller sets its own."""
        pricings = self._pricings(tokens)
        listed = [] if names_a_reseller(self._model) else [pricing for pricing in pricings if not pricing.guessed]
        learned = self._worst.cost(tokens) if self._has_learned and not listed else 0
        return max(learned, *(pricing.cost(tokens) * pricing.margin for pricing in listed or pricings))

    def _pricings(self, tokens: TokenUsage) -> list[Pricing]:
        """At Azure or a gateway, the name that we ask for is an alias. The reply may name the model behind it."""
        if not self._may_be_alias or tokens.model in ("", self._model):
            return [self.pricing]
        return [self.pricing, listed_pricing(self._endpoint, tokens.model).at(self._paid_tiers)]

    def _count_tiers(self, served: frozenset[str]) -> None:
        """An account or a gateway can choose a paid tier unasked. All later calls are then expected to get it too."""
        before = self._standard.premium(self._paid_tiers)
        self._paid_tiers |= served
        if (after := self._standard.premium(self._paid_tiers)) > before:
            self.pricing, self._worst = self._standard.at(self._paid_tiers), self._worst.raised(after / before)

    def _is_openrouters_bill(self, tokens: TokenUsage) -> bool:
        return tokens.usd is not None and self._endpoint.provider == "openrouter" and not self._is_priced_by_user

    def _learn(self, usd: float, prompt: int, output: int) -> None:
        """A call that cost more than its worst case shows that our rates are too low."""
        self._is_untested = False
        worst = self._worst
        expected = worst.worst_cost(prompt, output)
        if usd <= expected + ROUNDING:
            return
        self._has_learned = True
        for_tokens = expected - worst.fee
        factor = (usd - worst.fee) / for_tokens if for_tokens > ROUNDING else None
        rates = worst.tiers[0]
        if factor and factor * rates.input < _MAX_INPUT_RATE and factor * rates.output < _MAX_OUTPUT_RATE:
            self._worst = worst.raised(factor * _LEARNING_MARGIN)
        else:  # No plausible rate explains this bill, so treat the excess as a fee for each request.
            self._worst = structs.replace(worst, fee=usd - for_tokens)

    def _affordable_output(self, prompt: int, most: int, usd: float) -> int:
        tokens = bisect.bisect(range(1, most + 1), usd + ROUNDING, key=lambda out: self._worst.worst_cost(prompt, out))
        return max(tokens, 1)

    def _max_price(self, prompt: int) -> dict[str, str] | None:
        rates = self._worst.rates(prompt)
        return {"prompt": f"{rates.input:g}", "completion": f"{rates.output:g}"} if self._has_ceiling else None
