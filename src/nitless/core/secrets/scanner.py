"""Find secrets by their content. This runs in the process and uses no network."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nitless.core.secrets.keywords import keyword_values
from nitless.core.secrets.providers import outline_of, provider_tokens
from nitless.core.text_cache import TextCache

PRIVATE_KEY = "private-key"

_AROUND_A_CUT = 600
_MAX_CACHED_SECRETS = 100
_KEY_BLOCK = re.compile(r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?:(?!-----(?:END|BEGIN)).){0,20000}", re.DOTALL)
_KEY_TEXT = re.compile(r"(?<!\\)[A-Za-z0-9+/]{32,}=*")
# A line of a key without its header, as a hunk or a search shows it: after a number, a sign or a path.
_KEY_LINE = re.compile(
    r"(?m)^(?:\S{0,300}:\d+[:-]|(?:old )?[ \t]*+\d*+[+:|-]?)[ \t\"']*+([A-Za-z0-9+/]{60,76}=*)\W{0,4}$"
)
_KEY_END = re.compile(r"(?:\\n|[\s\"'])([A-Za-z0-9+/]{4,}=*)(?:\\[rn]|old |[\s\d\"',+|-]){1,40}\Z")
_KEY_FOOTER = re.compile(r"-----END[A-Z0-9 ]{0,30} PRIVATE KEY")


class Secret(Struct, frozen=True):
    """Where a secret is in a text. `is_sure` is false for a guess from the words around it."""

    rule: str
    start: int
    end: int
    is_sure: bool


_scanned = TextCache[tuple[Secret, ...]]()


def scan(text: str) -> Sequence[Secret]:
    """In order of place. Two secrets may overlap."""
    if (found := _scanned.get(text)) is None:
        found = tuple(_scan(text))
        if len(found) <= _MAX_CACHED_SECRETS:
            _scanned.put(text, found)
    return found


def _scan(text: str) -> list[Secret]:
    found = {*_private_keys(text), *(Secret(*match, is_sure=False) for match in keyword_values(text))}
    for rule, start, end in provider_tokens(text):
        if not text.endswith("EXAMPLE", start, end):  # As in the key ids of AWS's manuals.
            found.add(Secret(rule, start, end, is_sure=not text[start - 1 : start].isalnum()))
    return sorted(found, key=lambda secret: (secret.start, -secret.end, secret.rule))


def safe_cut(text: str, offset: int) -> int:
    """Where to end `text`: at `offset`, or before a secret that a cut there would leave unrecognisable."""
    start = max(offset - _AROUND_A_CUT, 0)
    for secret in scan(text[start : offset + _AROUND_A_CUT]):
        # The character after a secret, such as a closing quote, may be what identifies it.
        if start + secret.start < offset <= start + secret.end:
            return start + secret.start
    return offset


def is_generic(rule: str) -> bool:
    return rule.startswith("generic-")


def _private_keys(text: str) -> Iterator[Secret]:
    """Only the key's own characters count, so that code between a header and a footer is not hidden."""
    for block in _KEY_BLOCK.finditer(text):
        for run in _KEY_TEXT.finditer(text, *block.span()):
            if _is_random(run[0]):
                yield Secret(PRIVATE_KEY, *run.span(), is_sure=run.start() - block.start() < 200)
    for line in _KEY_LINE.finditer(text) if b"w" * 60 in outline_of(text, "+/") else ():
        if _is_random(line[1]):
            yield Secret(PRIVATE_KEY, *line.span(1), is_sure=False)
    for footer in _KEY_FOOTER.finditer(text):
        before = max(footer.start() - 300, 0), footer.start()
        if _KEY_TEXT.search(text, *before) and (last := _KEY_END.search(text, *before)):
            yield Secret(PRIVATE_KEY, *last.span(1), is_sure=False)


def _is_random(run: str) -> bool:
    """Base64, as opposed to a checksum in hex, a path or a long name."""
    capitals = sum(map(str.isupper, run))
    return len(run) / 5 < capitals < len(run) and not re.fullmatch(r"[\dA-F]+|(?:[A-Z][a-z]+)+", run)
