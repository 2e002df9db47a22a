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
from nitless.llm.usage import paid_tiers

SET_PRICES = "set input_price and output_price, or only input_price = 0 for a free local model"
ESTIMATE = Pricing((Rates.flat(15, 75),), guessed=True)
# A listed price holds only for that name at that host. Clouds charge more in some regions, and a reply does not say so.
MARGIN = 1.6

_CLOUDS = {"aws", "azure"}  # The table's hosts whose prices depend on the region. So do Google's, on Vertex AI.
_MAKER_OR_CLOUD = re.compile(r"anthropic|openai|google|gemini|models|x-?ai|openrouter|azure|aws|bedrock|vertex|arn:")
_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")
# Nobody runs these on their own machine, so a server that offers one is a gateway to its maker.
_CLOSED_MODEL = re.compile(r"(?:^|(?<=[/.]))(?:claude-|gpt-\d|o\d|gemini-|grok-)[^/]*$", re.IGNORECASE)
_CLOSED_WORD = re.compile(r"claude|opus|mythos|gpt(?!.?oss)|(?<![a-z\d])o\d|gemini|grok", re.IGNORECASE)
_NO_PART_OF_A_FAMILY = {"latest", "instruct", "v", "claude", "anthropic"}
# Model families that the table lacks and that cost more than `ESTIMATE`.
_UNLISTED = (({"mythos"}, Pricing((Rates.flat(27.5, 137.5),))),)
# USD for each request to a model that searches the web. The table lists few of these fees.
_SEARCH_FEES = {"search": 0.05, "online": 0.05, "sonar": 0.05, "research": 1.0}


def pricing_for(endpoint: Endpoint, model: str, settings: Settings) -> Pricing:
    listed = listed_pricing(endpoint, model)
    window = settings.context_window or listed.window
    prompt, output = settings.input_price, settings.output_price
    if prompt is None and output is None:
        return structs.replace(listed, window=window)
    if not prompt and not output:  # If the only price set is 0, the model is free.
        prompt = output = 0
    top_tier = listed.tiers[-1]
    rates = Rates.flat(top_tier.input if prompt is None else prompt, top_tier.output if output is None else output)
    fee = listed.fee if (rates.input or rates.output) and not listed.guessed else 0
    if None in (prompt, output):
        return Pricing((rates,), window, listed.guessed, fee, listed.margin, premiums=None)
    return Pricing((rates,), window, fee=fee, premiums=None)


def listed_pricing(endpoint: Endpoint, model: str) -> Pricing:
    if endpoint.is_local and not _CLOSED_WORD.search(model):  # The table has no such entry, and is slow to load.
        pricing = ESTIMATE
    else:  # An OpenRouter variant such as `:nitro` is not listed.
        name = model.partition(":")[0] if endpoint.provider == "openrouter" else model
        pricing = _cached_pricing(endpoint.url, name)
    fee = max(_SEARCH_FEES.get(word, 0) for word in {"", *_words(model)})
    return structs.replace(pricing, fee=fee, guessed=True) if fee and not pricing.fee else pricing


def names_a_reseller(model: str) -> bool:
    """As in `acme/claude-sonnet-5`. Its price can be many times the maker's."""
    prefix, slash, _ = model.lower().partition("/")
    return bool(slash and _CLOSED_MODEL.search(model) and not _MAKER_OR_CLOUD.match(prefix))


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

    table, words = get_snapshot(), _words(model)
    # A gateway's alias or prefix adds words to a name, so a relative is any listed model whose words are all in it.
    entries = ((_family(entry.id), entry) for host in table.providers for entry in host.models)
    listed = [(family, _from_entry(entry)) for family, entry in entries if family and family <= words]
    relatives = [(family, pricing) for family, pricing in (*listed, *_UNLISTED) if pricing and family <= words]
    places: list[tuple[str, str | None]] = [(model, url)]
    if makers_name := _CLOSED_MODEL.search(model):
        places.append((makers_name[0], None))
    for name, api_url in places:
        with contextlib.suppress(LookupError):
            host, entry = table.find_provider_model(name, None, None, api_url)
            # The table matches the start of a name, and would price a `-pro` or `-fast` variant as the plain model.
            found = _words(entry.id) | {"preview"}
            variants = [pricing for family, pricing in relatives if not family <= found]
            if (pricing := _from_entry(entry)) and _estimate(variants).tiers[0].output == ESTIMATE.tiers[0].output:
                if not api_url and names_a_reseller(model):
                    return structs.replace(_estimate([pricing.raised(MARGIN)]), window=pricing.window)
                is_resold = not api_url or host.id in _CLOUDS or "aiplatform." in api_url
                is_exact = not is_resold and _plain_name(name) == _plain_name(entry.id)
                return pricing if is_exact else structs.replace(pricing, margin=_margin(entry, pricing))
    estimate = _estimate([pricing for _, pricing in relatives])
    highest = max((pricing.tiers[-1].output for _, pricing in relatives), default=0)
    return structs.replace(estimate, margin=max(1, MARGIN * highest / estimate.tiers[0].output))


def _plain_name(name: str) -> str:
    return _DATE.sub("", name.lower().rpartition("/")[2]).replace(".", "-")


def _margin(entry: Any, pricing: Pricing) -> float:
    """`MARGIN`, or more if the model once cost more: another host may not have followed a price cut."""
    now = pricing.tiers[0]
    ever = [each.tiers[0] for terms in _dated_prices(entry) if (each := _from_prices(terms.prices))]
    pairs = [pair for rates in ever for pair in ((rates.input, now.input), (rates.output, now.output))]
    return max([MARGIN, *(then / today for then, today in pairs if today)])


def _words(name: str) -> set[str]:
    """A name's words, without numbers except a window such as 32k. Every name in OpenAI's o series becomes `o1`."""
    # gpt-oss is not priced like GPT.
    name = re.sub(r"(?<![a-z\d])o\d", "o1", name.lower()).replace("gpt-oss", "gptoss")
    return set(re.findall(r"(?<![a-z\d])o1|\d+k(?![a-z])|[a-z]+", name)) - _NO_PART_OF_A_FAMILY


def _family(listed_name: str) -> set[str]:
    """The words of a name without its host: `global.openai.gpt-9-pro` gives gpt and pro."""
    makers_name = _CLOSED_MODEL.search(listed_name)
    return _words(makers_name[0] if makers_name else listed_name.rpartition("/")[2])


def _estimate(relatives: list[Pricing]) -> Pricing:
    """`ESTIMATE`, the rates for an unknown model, raised to those of its most expensive relative."""
    tiers = [pricing.tiers[-1] for pricing in (ESTIMATE, *relatives)]
    prompt = max(max(rates.input, rates.cache_write) for rates in tiers)
    return Pricing((Rates.flat(prompt, max(rates.output for rates in tiers)),), guessed=True)


def _from_entry(entry: Any) -> Pricing | None:
    """Today's price at the hour when it is highest, since it is kept for the day."""
    now = datetime.now(UTC)
    hours = [
        getattr(terms.constraint, name, None) for terms in _dated_prices(entry) for name in ("start_time", "end_time")
    ]
    moments = [now, *(datetime.combine(now.date(), hour) for hour in hours if hour)]
    found = [pricing for moment in moments if (pricing := _from_prices(entry.get_prices(moment)))]
    highest = max(found, key=lambda pricing: pricing.tiers[0].output, default=None)
    return highest and structs.replace(highest, window=entry.context_window, premiums=_premiums(entry, highest))


def _premiums(entry: Any, standard: Pricing) -> dict[str, float]:
    """How many times the standard rates each paid service tier costs, at most."""
    premiums: dict[str, float] = {}
    for variant in entry.price_variants or ():
        if pricing := _from_prices(variant.prices):
            ours = [(rates, standard.rates(rates.above + 1)) for rates in pricing.tiers]
            pairs = [pair for paid, plain in ours for pair in ((paid.input, plain.input), (paid.output, plain.output))]
            for name in paid_tiers(variant.when):
                premiums[name] = max([premiums.get(name, 1), *(paid / plain for paid, plain in pairs if plain)])
    return premiums


def _dated_prices(entry: Any) -> list[Any]:
    """The prices that hold from a date or at a time of day. Empty if the entry has only one price."""
    return entry.prices if isinstance(entry.prices, list) else []


def _from_prices(prices: Any) -> Pricing | None:
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    cache = (prices.cache_read_mtok or prices.input_mtok, prices.cache_write_mtok or prices.input_mtok)
    columns = [_steps(price) for price in (prices.input_mtok, prices.output_mtok, *cache)]
    tiers = []
    for start in sorted({start for column in columns for start in column}):
        prompt, output, read, write = (column[max(s for s in column if s <= start)] for column in columns)
        tiers.append(Rates(prompt, output, read, write, above=start))
    return Pricing(tuple(tiers), fee=float(prices.requests_kcount or 0) / 1000)


def _steps(price: Any) -> dict[int, float]:
    """A price from the table, as a map from the prompt size at which each tier starts to that tier's rate."""
    tiers = {tier.start: float(tier.price) for tier in getattr(price, "tiers", ())}
    return {0: float(getattr(price, "base", price))} | tiers
