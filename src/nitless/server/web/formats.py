"""The templates' filters for times, money and untrusted text."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

from nitless.chat.markdown import from_markdown
from nitless.core.text import clip, count

_FENCE = re.compile(r"^```[^\n`]*\n(.*?)(?:^```[ \t]*$\n?|\Z)", re.DOTALL | re.MULTILINE)
_SPAN = re.compile(r"`([^`\n]{1,500})`")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_MARKDOWN = 20_000
_TAGS = {
    "plain": Markup("{}"),
    "bold": Markup("<strong>{}</strong>"),
    "code": Markup("<code>{}</code>"),
    "block": Markup("<pre>{}</pre>"),
}
EVENT_LABELS = {
    **{f"pull_{what}": f"PR {what}" for what in ("opened", "ready", "reopened", "closed")},
    "pull_pushed": "Push",
    "pull_noticed": "Update",
    "ci_failed": "CI failed",
    "ci_started": "CI started",
}


def usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def grouped(number: float) -> str:
    return f"{number:,.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "\u2013"
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def day(at: float) -> str:
    date = datetime.fromtimestamp(at, UTC)
    return f"{date.day} {date:%b}"


def ago(at: float) -> str:
    seconds = time.time() - at
    if seconds < 60:
        return "just now"
    for limit, unit, name in ((3600, 60, "min"), (86_400, 3600, "h"), (7 * 86_400, 86_400, "d")):
        if seconds < limit:
            return f"{seconds // unit:.0f} {name} ago"
    return f"{day(at)} {moment(at)[:4]}"


def prose(text: str) -> Markup:
    """Escape untrusted text and render only its code spans and fences: never links, images or HTML."""
    parts = _FENCE.split(text)
    return Markup().join(
        Markup("<pre>{}</pre>").format(part.rstrip("\n")) if index % 2 else _with_spans(part)
        for index, part in enumerate(parts)
    )


def markdown(text: str) -> Markup:
    """As `prose`, with the bold text, headings and lists of a longer answer."""
    if len(text) > _LONGEST_MARKDOWN:  # Parsing it would hold up every other request.
        return prose(text)
    return Markup().join(_TAGS[span.style].format(span.text) for span in from_markdown(text))


def _with_spans(text: str) -> Markup:
    parts = _SPAN.split(text.strip("\n"))
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in enumerate(parts))


def link(url: str | None) -> str:
    """Allow only http(s) URLs, since HTML escaping does not stop `javascript:`."""
    return url if url and url.startswith(("https://", "http://")) else "#"


def sentence(code: str) -> str:
    return "OK" if code == "ok" else code.replace("_", " ").capitalize()


def event_label(kind: str) -> str:
    return EVENT_LABELS.get(kind) or sentence(kind)


FILTERS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (usd, duration, moment, day, ago, prose, link, sentence, clip)},
    "markdown": markdown,
    "counted": lambda number, noun: count(round(number), noun),
    "grouped": grouped,
    "event_label": event_label,
    "host": lambda site: site.partition("://")[2],
    "uncoloured": lambda output: _COLOUR.sub("", output).replace("\r\n", "\n").replace("\r", "\n"),
}
