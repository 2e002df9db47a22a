"""Small facts about text that many packages share."""

import codecs
import re
from collections.abc import Iterator

from nitless.core.secrets import safe_cut

CHARS_PER_TOKEN = 4
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Terminal escapes, marks that reorder text on screen, and halves of a surrogate pair.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def estimate_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def decode(data: bytes) -> str:
    """UTF-8, unless a byte order mark says UTF-16.

    The mark counts only if the data has a NUL byte. Otherwise a plain script could be made unreadable by adding one.
    """
    encoding = _UTF16[data[:2]] if data[:2] in _UTF16 and b"\0" in data else "utf-8"
    return data.decode(encoding, errors="replace")


def split_lines(text: str) -> list[str]:
    """Lines as git counts them: only LF ends one, and a CR stays in the line."""
    return text.removesuffix("\n").split("\n") if text else []


def squeeze(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    """Never cuts through a secret, whose first part would not be masked later."""
    return text if len(text) <= limit else text[: safe_cut(text, limit - 1)] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").removesuffix("\r"))


def ancestors(path: str) -> Iterator[str]:
    """The folders above a relative path, nearest first. The last is the root, as an empty string."""
    while path:
        path = path.rpartition("/")[0]
        yield path
