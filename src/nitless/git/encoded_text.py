"""Find the parts of printed text that are in an everyday encoding: Base64, hex, a quoted string or a URL's."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote_to_bytes

TIMESTAMP = r"\d{4}-\d\d-\d\dT[\d:.]+Z"  # CI systems put the time before each line.
_LINE_BREAK = re.compile(rf"\r?\n(?:{TIMESTAMP})?[ \t]*")
_SHORTEST_PLAIN_STRING = 16  # Many a short word in quotes is also a line of some file.


def _wrapped(letters: str, shortest: int, ending: str = "") -> re.Pattern[str]:
    """Tools break a long run into lines of 60 letters or more."""
    more = rf"(?:(?<=[{letters}]{{60}}){_LINE_BREAK.pattern}(?:[{letters}]++{ending}(?![^\s\"'])))*"
    return re.compile(rf"(?<![{letters}])[{letters}]{{{shortest},}}+{more}{ending}")


def _from_base64(text: str) -> Iterator[bytes]:
    for run in _runs(text):
        letters = run.rstrip("=")
        yield base64.b64decode(letters[: -1 if len(letters) % 4 == 1 else None] + "==", b"-_")


def _from_hex(text: str) -> Iterator[bytes]:
    return (bytes.fromhex(run[: len(run) // 2 * 2]) for run in _runs(text))


def _runs(text: str) -> list[str]:
    """The lines as one run, and each alone: they may be separate values, and the last may be an ordinary word."""
    lines = _LINE_BREAK.split(text)
    return ["".join(lines), "".join(lines[:-1]), *lines] if lines[1:] else lines


def _from_quoted(text: str) -> Iterator[bytes]:
    if "\\" in text or len(text) - 2 >= _SHORTEST_PLAIN_STRING:
        inner = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), text[1:-1])
        with suppress(ValueError):
            yield json.loads(f'"{inner}"', strict=False).encode(errors="replace")


def _from_url(text: str) -> Iterator[bytes]:
    return map(unquote_to_bytes, {text, text.replace("+", " ")})


_ENCODINGS: list[tuple[re.Pattern[str], Callable[[str], Iterator[bytes]]]] = [
    (_wrapped("A-Za-z0-9+/_-", 11, "={0,2}"), _from_base64),
    (_wrapped("0-9A-Fa-f", 16), _from_hex),
    (re.compile(r'(?<!\\)"(?>[^"\\\n]|\\.)*+"'), _from_quoted),
    (re.compile(r"(?<![\\ac-zA-Z])'(?>[^'\\\n]|\\.)*+'"), _from_quoted),  # As Python prints text and bytes.
    (re.compile(r"(?<![\w.~+/%-])[\w.~+/-]*+(?>%[0-9A-Fa-f]{2}[\w.~+/-]*+)++", re.ASCII), _from_url),
]


def encoded_parts(text: str, depth: int = 2) -> Iterator[tuple[tuple[int, int], bytes]]:
    """Each part's start and end, with each thing that it may stand for. Encodings nest, as Base64 does in JSON."""
    for pattern, read in _ENCODINGS:
        for found in pattern.finditer(text):
            for data in read(found[0]):
                yield found.span(), data
                if depth > 1 and data.isascii():
                    yield from ((found.span(), inner) for _, inner in encoded_parts(data.decode(), depth - 1))
