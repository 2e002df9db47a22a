"""A model's prices and window: from the settings, else from the genai-prices table, else a guess."""

import contextlib
import hashlib
import os
import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, structs

from nitless.core.folders import data_folder
from nitless.core.settings import Settings
from nitless.llm.endpoint import Endpoint
from nitless.llm.usage import Tokens

MILLION = 1_000_000
# Nobody runs these on their own machine, so a server that offers one is a gateway to its maker.
CLOSED_MODEL = re.compile(r"(\w+/)?(claude-|gpt-\d|o\d|gemini-|grok-)")


class Rates(Struct, frozen=True):
    """USD per million tokens, for prompts longer than `above`."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = 0


GUESS = Rates(3, 15, 3, 3)


class Tariff(Struct, frozen=True):
    tiers: tuple[Rates, ...] = (GUESS,)
    window: int | None = None
    guessed: bool = True

    def cost(self, tokens: Tokens) -> float:
        rates = self._rates(tokens.prompt)
        fresh = max(tokens.prompt - tokens.cached - tokens.cache_written, 0)
        cache = tokens.cached * rates.cache_read + tokens.cache_written * rates.cache_write
        return (fresh * rates.input + cache + tokens.completion * rates.output) / MILLION

    def worst_cost(self, prompt: int, output: int) -> float:
        rates = self._rates(prompt)
        return (prompt * max(rates.input, rates.cache_write) + output * rates.output) / MILLION

    def _rates(self, prompt: int) -> Rates:
        return next((rates for rates in reversed(self.tiers) if prompt > rates.above), self.tiers[0])


def tariff_for(endpoint: Endpoint, model: str, settings: Settings) -> Tariff:
    if endpoint.provider == "openrouter":  # A variant such as `:nitro` is not listed.
        model = model.partition(":")[0]
    listed = Tariff() if endpoint.is_local and not CLOSED_MODEL.match(model) else _remembered(endpoint.url, model)
    tariff = structs.replace(listed, window=settings.context_window or listed.window)
    prompt, output = settings.input_price, settings.output_price
    if prompt is None and output is None:
        return tariff
    if 0 in (prompt, output) and not (prompt or output):  # One zero is enough to say that a model is free.
        prompt = output = 0
    guessed = listed.guessed and None in (prompt, output)
    prompt = listed.tiers[-1].input if prompt is None else prompt
    output = listed.tiers[-1].output if output is None else output
    return Tariff((Rates(prompt, output, prompt, prompt),), tariff.window, guessed)


def _remembered(url: str, model: str) -> Tariff:
    """The table takes a tenth of a second to load, so each answer is kept for the day."""
    today = datetime.now(UTC).date().isoformat()
    file = data_folder(os.environ) / "prices" / hashlib.sha256(f"{url} {model}".encode()).hexdigest()[:32]
    with contextlib.suppress(OSError, msgspec.DecodeError):
        day, tariff = msgspec.json.decode(file.read_bytes(), type=tuple[str, Tariff])
        if day == today:
            return tariff
    tariff = _listed(url, model)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(msgspec.json.encode((today, tariff)))
    return tariff


def _listed(url: str, model: str) -> Tariff:
    from genai_prices.data_snapshot import get_snapshot

    places: list[tuple[str, str | None]] = [(model, url)]
    if CLOSED_MODEL.match(model):
        places.append((model.rpartition("/")[2], None))
    for name, api_url in places:
        with contextlib.suppress(LookupError):
            _, info = get_snapshot().find_provider_model(name, None, None, api_url)
            return _from_table(info.get_prices(datetime.now(UTC)), info.context_window)
    return Tariff()


def _from_table(prices: Any, window: int | None) -> Tariff:
    if prices.input_mtok is None or prices.output_mtok is None:
        return Tariff(window=window)
    cache = (prices.cache_read_mtok or prices.input_mtok, prices.cache_write_mtok or prices.input_mtok)
    columns = [_steps(price) for price in (prices.input_mtok, prices.output_mtok, *cache)]
    tiers = []
    for start in sorted({start for column in columns for start in column}):
        prompt, output, read, write = (column[max(s for s in column if s <= start)] for column in columns)
        tiers.append(Rates(prompt, output, read, write, above=start))
    return Tariff(tuple(tiers), window, guessed=False)


def _steps(price: Any) -> dict[int, float]:
    tiers = {tier.start: float(tier.price) for tier in getattr(price, "tiers", ())}
    return {0: float(getattr(price, "base", price))} | tiers
