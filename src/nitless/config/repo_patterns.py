"""Patterns such as `acme/*`, by which settings name repositories."""

import re

from nitless.core.errors import UsageError
from nitless.core.text import clip

_PATTERN = re.compile(r"\*|[\w.~-]+(/[\w.~-]+)*(/\*)?")


def repository_pattern(text: str, source: str) -> str:
    """In lower case. A bare owner means all that it owns."""
    pattern = text.strip().lower().rstrip("/").removesuffix(".git").replace("*/*", "*")
    if not _PATTERN.fullmatch(pattern):
        raise UsageError(f"{source}: {clip(text, 80)!r} names no repository. Write owner/repo, owner/* or *.")
    return pattern if "/" in pattern or pattern == "*" else f"{pattern}/*"
