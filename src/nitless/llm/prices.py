"""What a model charges for tokens."""

from collections.abc import Collection

from msgspec import Struct, structs

from nitless.llm.usage import TokenUsage

MILLION = 1_000_000
HIGHEST_PREMIUM = 6  # The most that the price table lists for any service tier.


class Rates(Struct, frozen=True):
    """USD per million tokens, for prompts longer than `above`."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = 0

    @classmethod
    def flat(cls, prompt: float, output: float) -> "Rates":
        """Rates at which cache reads and writes cost the same as other input."""
        return cls(prompt, output, prompt, prompt)


class Pricing(Struct, frozen=True):
    """A model's rates and context window.

    If `guessed`, the rates are an estimate: the cost counts against the cap, and is never shown. `fee` is a fixed cost
    for each request. Where the host may charge more than is listed, a cost counts `margin` times against the cap.
    `premiums` has the factor of each listed service tier. It is None for the user's prices, which hold for any tier.
    """

    tiers: tuple[Rates, ...]
    window: int | None = None
    guessed: bool = False
    fee: float = 0
    margin: float = 1
    premiums: dict[str, float] | None = {}

    def rates(self, prompt: int) -> Rates:
        return next((rates for rates in reversed(self.tiers) if prompt > rates.above), self.tiers[0])

    def cost(self, tokens: TokenUsage) -> float:
        rates = self.rates(tokens.prompt)
        fresh = max(tokens.prompt - tokens.cached - tokens.cache_written, 0)
        cache = tokens.cached * rates.cache_read + tokens.cache_written * rates.cache_write
        return (fresh * rates.input + cache + tokens.completion * rates.output) / MILLION + self.fee

    def worst_cost(self, prompt: int, output: int) -> float:
        rates = self.rates(prompt)
        return (prompt * max(rates.input, rates.cache_write) + output * rates.output) / MILLION + self.fee

    def premium(self, service_tiers: Collection[str]) -> float:
        if self.premiums is None:
            return 1
        return max([1, *(self.premiums.get(name, HIGHEST_PREMIUM) for name in service_tiers)])

    def at(self, service_tiers: Collection[str]) -> "Pricing":
        """The rates at the most expensive of these service tiers. For one that is not listed they are an estimate."""
        if self.premiums is None or not service_tiers:
            return self
        is_listed = all(name in self.premiums for name in service_tiers)
        return structs.replace(self.raised(self.premium(service_tiers)), guessed=self.guessed or not is_listed)

    def at_least(self, other: "Pricing") -> "Pricing":
        """The higher of our rate and the other's, for each kind of token and each size of prompt."""
        starts = sorted({rates.above for rates in (*self.tiers, *other.tiers)})
        pairs = ((structs.astuple(self.rates(start + 1)), structs.astuple(other.rates(start + 1))) for start in starts)
        tiers = tuple(Rates(*map(max, ours, theirs)) for ours, theirs in pairs)
        return structs.replace(self, tiers=tiers, fee=max(self.fee, other.fee))

    def raised(self, factor: float, prompt: float = 0, output: float = 0) -> "Pricing":
        """Every rate times `factor`, plus `prompt` or `output`."""
        tiers = tuple(
            Rates(
                input=rates.input * factor + prompt,
                output=rates.output * factor + output,
                cache_read=rates.cache_read * factor + prompt,
                cache_write=rates.cache_write * factor + prompt,
                above=rates.above,
            )
            for rates in self.tiers
        )
        return structs.replace(self, tiers=tiers)
