"""Small facts about text that many packages share."""

import re
from collections.abc import Iterator

CHARS_PER_TOKEN = 4
# Terminal escapes, marks that reorder text on screen, and halves of a surrogate pair.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def estimate_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def decode(data: bytes) -> str:
    return data.decode(errors="replace")


def split_lines(text: str) -> list[str]:
    """Lines as git counts them: only LF ends one, and a CR stays in the line."""
    return text.removesuffix("\n").split("\n") if text else []


def squeeze(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").removesuffix("\r"))


def ancestors(path: str) -> Iterator[str]:
    """The folders above a relative path, nearest first. The last is the root, as an empty string."""
    while path:
        path = path.rpartition("/")[0]
        yield path
