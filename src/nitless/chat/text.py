"""Text for any chat: runs of literal characters, each in a style. No character in one is ever markup."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from nitless.core.text import printable

SpanStyle = Literal["plain", "bold", "code", "block", "link"]

_ADDRESS = re.compile(
    r"((?:[a-z][a-z0-9+.-]{0,20}:/|www\.|discord(?:app)?\.(?:gg|com)/|mailto:)\S*[^\s.,;:)])", re.IGNORECASE
)
_LINK = re.compile(r"https?://[!#-;=?-~]{1,500}")
_PIECE = re.compile(r"[^\n]{0,299}\n|[^\n]{1,300}\Z|[^\n]{0,299} |[^\n]{300}")


class Span(Struct, frozen=True):
    """A run of literal text in one style."""

    text: str
    style: SpanStyle = "plain"


Text = Sequence[Span]


def text_of(*parts: str | Span) -> list[Span]:
    """Join strings and spans. A URL in prose becomes code, so that the platform neither links nor fetches it."""
    spans = []
    for span in joined(Span(part) if isinstance(part, str) else part for part in parts):
        pieces = [span.text] if span.style not in ("plain", "bold") else _ADDRESS.split(span.text)
        spans += [Span(printable(piece), "code" if odd % 2 else span.style) for odd, piece in enumerate(pieces)]
    return joined(spans)


def link(url: str) -> Span:
    """For an address that we or the forge gave, never for one from a model or a comment."""
    return Span(url, "link" if _LINK.fullmatch(url) else "code")


def joined(spans: Iterable[Span]) -> list[Span]:
    runs = itertools.groupby((span for span in spans if span.text), key=lambda span: span.style)
    return [Span("".join(span.text for span in run), style) for style, run in runs]


def split(text: Text, fits: Callable[[Text], bool]) -> Iterator[list[Span]]:
    """Split text into messages that fit, at line ends where possible. Each piece keeps its style."""
    message: list[Span] = []
    for line in _lines(text):
        for part in [line] if fits(joined(line)) else [[piece] for piece in line]:
            if not fits(joined(message + part)):
                yield from _unless_blank(message)
                message = []
            message = joined(message + part)
    yield from _unless_blank(message)


def _lines(text: Text) -> Iterator[list[Span]]:
    line: list[Span] = []
    for span in text:
        for piece in [span.text] if span.style == "link" else _PIECE.findall(span.text):
            line.append(Span(piece, span.style))
            if piece.endswith("\n"):
                yield line
                line = []
    yield line


def _unless_blank(message: list[Span]) -> list[list[Span]]:
    return [message] if any(span.text.strip() for span in message) else []
