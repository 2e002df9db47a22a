"""What a provider says that a call used."""

import contextlib
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

_MAX_NUMBER = 1e12
_TIER_FIELDS = ("service_tier", "speed")
# These cost the standard rates or less, or are paid for in advance. Any other tier is taken to cost more.
_UNPAID_TIERS = {"auto", "default", "standard", "standard_only", "on_demand", "flex", "batch", "scale", "reserved"}


class TokenUsage(Struct, frozen=True):
    """The tokens of one call. `prompt` includes cache reads and writes. `usd` is the provider's own figure."""

    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cache_written: int = 0
    usd: float | None = None
    model: str = ""  # The one that answered, as the server names it.
    paid_tiers: frozenset[str] = frozenset()


def paid_tiers(*holders: Any) -> frozenset[str]:
    """The service tiers above the standard one that a request asks for, or that a reply or its usage reports."""
    values = (_at(holder, field) for holder in holders for field in _TIER_FIELDS)
    names = (_at(value, "type") or value for value in values)  # Bedrock puts the name in an object.
    return frozenset(name.lower() for name in names if name and isinstance(name, str)) - _UNPAID_TIERS


def read_usage(reply: Any, headers: Mapping[str, str]) -> TokenUsage | None:
    """From a decoded reply or last stream chunk, in OpenAI's or Anthropic's form. Impossible numbers are ignored."""
    if not isinstance(usage := _at(reply, "usage"), dict):
        return None
    if "prompt_tokens" in usage or "total_tokens" in usage:
        prompt = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
        cached, written = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
    else:
        cached, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
        prompt = _count(usage, "input_tokens") + cached + written
    completion = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    if prompt:  # Some servers count reasoning only in the total.
        completion = max(completion, _count(usage, "total_tokens") - prompt)
    usd = _number(usage, "cost")
    if usage.get("is_byok") is True:  # OpenRouter's `cost` is then only its fee.
        upstream = _number(usage.get("cost_details"), "upstream_inference_cost")
        usd = None if upstream is None else upstream + (usd or 0)
    if gateways := _gateways_cost(headers):
        usd = max(usd or 0, gateways)
    if not (prompt or completion or usd):
        return None
    model = _at(reply, "model")
    name = model[:200] if isinstance(model, str) else ""
    return TokenUsage(prompt, completion, cached, written, usd, name, paid_tiers(reply, usage))


def _gateways_cost(headers: Mapping[str, str]) -> float | None:
    """LiteLLM says 0 for a model whose price it does not know."""
    with contextlib.suppress(ValueError):
        usd = float(headers.get("x-litellm-response-cost", ""))
        return usd if 0 < usd < _MAX_NUMBER else None
    return None


def _at(data: Any, key: str) -> Any:
    return data.get(key) if isinstance(data, dict) else None


def _number(data: Any, key: str) -> float | None:
    value = _at(data, key)
    return float(value) if type(value) in (int, float) and 0 <= value < _MAX_NUMBER else None


def _count(data: Any, key: str) -> int:
    return int(_number(data, key) or 0)
