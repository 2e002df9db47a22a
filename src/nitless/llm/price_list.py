"""A model's prices and window: from the settings, else from the genai-prices table, else an estimate that errs high."""

import contextlib
import hashlib
import os
import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import structs

from nitless import __version__
from nitless.config.folders import data_folder
from nitless.config.settings import Settings
from nitless.core.files import write_atomically
from nitless.llm.endpoint import Endpoint
from nitless.llm.prices import Pricing, Rates

SET_PRICES = "set input_price and output_price, or only input_price = 0 for a free local model"
ESTIMATE = Pricing((Rates.flat(15, 75),), guessed=True)

# Nobody runs these on their own machine, so a server that offers one is a gateway to its maker.
_CLOSED_MODEL = re.compile(r"(?:^|(?<=[/.]))(?:claude-|gpt-\d|o\d|gemini-|grok-)[^/]*$", re.IGNORECASE)
_NO_PART_OF_A_FAMILY = {"latest", "instruct", "v"}


def pricing_for(endpoint: Endpoint, model: str, settings: Settings) -> Pricing:
    listed = listed_pricing(endpoint, model)
    window = settings.context_window or listed.window
    prompt, output = settings.input_price, settings.output_price
    if prompt is None and output is None:
        return structs.replace(listed, window=window)
    if not prompt and not output:  # One zero is enough to say that a model is free.
        prompt = output = 0
    top_tier = listed.tiers[-1]
    rates = Rates.flat(top_tier.input if prompt is None else prompt, top_tier.output if output is None else output)
    return Pricing((rates,), window, guessed=listed.guessed and None in (prompt, output))


def listed_pricing(endpoint: Endpoint, model: str) -> Pricing:
    if endpoint.is_local and not _CLOSED_MODEL.search(model):  # The table has no such entry, and is slow to load.
        return ESTIMATE
    # An OpenRouter variant such as `:nitro` is not listed.
    return _cached_pricing(endpoint.url, model.partition(":")[0] if endpoint.provider == "openrouter" else model)


def _cached_pricing(url: str, model: str) -> Pricing:
    """The table takes a tenth of a second to load, so each answer is kept for the day."""
    today = datetime.now(UTC).date().isoformat()
    key = f"{__version__} {url} {model}"
    file = data_folder(os.environ) / "prices" / hashlib.sha256(key.encode()).hexdigest()[:32]
    with contextlib.suppress(OSError, msgspec.DecodeError):
        day, pricing = msgspec.json.decode(file.read_bytes(), type=tuple[str, Pricing])
        if day == today:
            return pricing
    pricing = _look_up_pricing(url, model)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, msgspec.json.encode((today, pricing)))
    return pricing


def _look_up_pricing(url: str, model: str) -> Pricing:
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    places: list[tuple[str, str | None]] = [(model, url)]
    if makers_name := _CLOSED_MODEL.search(model):
        places.append((makers_name[0], None))
    for name, api_url in places:
        with contextlib.suppress(LookupError):
            _, entry = table.find_provider_model(name, None, None, api_url)
            if pricing := _from_entry(entry):
                return pricing
    family = _family(model)
    return _estimate([entry for host in table.providers for entry in host.models if _family(entry.id) == family])


def _family(model: str) -> set[str]:
    """A name without its host and its numbers, but for a window such as 32k.

    `us.anthropic.claude-opus-9-v1:0` gives claude and opus.
    """
    makers_name = _CLOSED_MODEL.search(model)
    name = makers_name[0] if makers_name else model.rpartition("/")[2]
    return set(re.findall(r"(?<![a-z\d])(?:[a-z]+|\d+k\b)", name.lower())) - _NO_PART_OF_A_FAMILY


def _estimate(relatives: list[Any]) -> Pricing:
    """The one estimate for an unknown price, raised for a family that has a more expensive member."""
    tiers = [pricing.tiers[-1] for pricing in (ESTIMATE, *map(_from_entry, relatives)) if pricing]
    prompt = max(max(rates.input, rates.cache_write) for rates in tiers)
    return Pricing((Rates.flat(prompt, max(rates.output for rates in tiers)),), guessed=True)


def _from_entry(entry: Any) -> Pricing | None:
    prices = entry.get_prices(datetime.now(UTC))
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    cache = (prices.cache_read_mtok or prices.input_mtok, prices.cache_write_mtok or prices.input_mtok)
    columns = [_steps(price) for price in (prices.input_mtok, prices.output_mtok, *cache)]
    tiers = []
    for start in sorted({start for column in columns for start in column}):
        prompt, output, read, write = (column[max(s for s in column if s <= start)] for column in columns)
        tiers.append(Rates(prompt, output, read, write, above=start))
    return Pricing(tuple(tiers), entry.context_window)


def _steps(price: Any) -> dict[int, float]:
    """One price of the table, by the size of prompt above which it holds."""
    tiers = {tier.start: float(tier.price) for tier in getattr(price, "tiers", ())}
    return {0: float(getattr(price, "base", price))} | tiers
