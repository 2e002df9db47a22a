"""What a model charges for tokens."""

from msgspec import Struct, structs

from nitless.llm.usage import TokenUsage

MILLION = 1_000_000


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
    """

    tiers: tuple[Rates, ...]
    window: int | None = None
    guessed: bool = False
    fee: float = 0
    margin: float = 1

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
