"""Write chat text as Slack's rich text, in which nothing is parsed, and read what people type."""

import itertools
import re
from typing import Any

from nitless.chat.text import Span, Text
from nitless.core.text import clip, squeeze

MAX_CHARACTERS, MAX_SPANS = 3000, 100
_ESCAPES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_BRACKETED = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def fields(key: str, text: Text) -> dict[str, Any]:
    """Slack keeps a block's id, which is how a post is found again. `text` is only for notifications."""
    runs = itertools.groupby(text, key=lambda span: span.style == "block")
    parts = [
        {"type": "rich_text_preformatted" if is_block else "rich_text_section", "elements": list(map(_element, run))}
        for is_block, run in runs
    ]
    prose = squeeze("".join(span.text if span.style in ("plain", "bold") else " … " for span in text))
    preview = clip(prose, 200).translate(str.maketrans(_ESCAPES | {"@": "@\u200b"}))
    return {"blocks": [{"type": "rich_text", "block_id": key, "elements": parts}], "text": preview, "parse": "none"}


def fits(text: Text) -> bool:
    return len(text) <= MAX_SPANS and sum(len(span.text) for span in text) <= MAX_CHARACTERS


def to_plain_text(text: str) -> str:
    text = _BRACKETED.sub(_unwrapped, text)
    for character, escape in _ESCAPES.items():
        text = text.replace(escape, character)
    return text


def _element(span: Span) -> dict[str, Any]:
    if span.style == "link":
        return {"type": "link", "url": span.text}
    style = {"style": {span.style: True}} if span.style in ("bold", "code") else {}
    return {"type": "text", "text": span.text, **style}


def _unwrapped(found: re.Match[str]) -> str:
    """Slack makes a link of anything like an address, `setup.py` included."""
    target, label = found[1], found[2]
    if target.startswith("@"):
        return f"<{target}>"
    if target.startswith("#"):
        return f"#{label or target[1:]}"
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    if label and label in (target, target.partition(":")[2].removeprefix("//")):
        return label
    return f"{label} ({target})" if label else target
