"""What a model's name tells about it. A gateway's alias tells nothing, so `ModelProfile` also learns from refusals."""

import re

from nitless.config.settings import USUAL_OUTPUT_TOKENS

_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[.-](\d)(?!\d))?", re.IGNORECASE)
_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?", re.IGNORECASE)
_GEMINI = re.compile(r"gemini-(\d+)(?:\.(\d+))?", re.IGNORECASE)


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def is_gpt(model: str) -> bool:
    return bool(_GPT.search(model) or re.match(r"o\d", model))


def has_cache_breakpoints(model: str) -> bool:
    """From GPT-5.6, a prefix is cached only up to a breakpoint. Earlier models refuse breakpoints."""
    return _version(_GPT, model) >= (5, 6)


def token_factor(model: str) -> float:
    """From Claude 4.7, the same text takes about 30% more tokens."""
    return 1.3 if _version(_CLAUDE, model) >= (4, 7) else 1


def default_output_limit(model: str) -> int:
    """Models that think unless told not to need room for that beside the answer."""
    thinks = _version(_CLAUDE, model) >= (5, 0) or _version(_GPT, model) >= (5, 6) or _version(_GEMINI, model) >= (3, 0)
    return USUAL_OUTPUT_TOKENS * (2 if thinks else 1)


def _version(family: re.Pattern[str], model: str) -> tuple[int, int]:
    found = family.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
