"""The secret values that one review or turn has come across, so that they are masked under any name too."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct

from nitless.core.secrets.known import MASK
from nitless.core.secrets.providers import looks_random

_MAX_VALUES = 5000
_SHORTEST, _SHORTEST_WORDS, _LONGEST = 8, 12, 4000
_NAME = re.compile(r"[A-Za-z_./:$@-]+=?|[\d.]{1,11}")
_WORDS = re.compile(r"(?!.*(?:pass|secret|key|token))[a-z]+(?:-[a-z]+)*")
# Code and URLs have words between their punctuation. A generated password seldom does.
_MAY_BE_CODE = re.compile(r"\s|://|\$\{|^\.\.?/|\.(?:sh|py|js|rb|php)$|^(?=.*[=;|&<>(`][^=])(?=.*\b[a-z_]{2,}\b)")


class Memory(Struct):
    """What is known within one `remembering` block."""

    public: str  # Text that must stay as it is, such as the changed paths.
    values: dict[str, bool]  # True if masking the value cannot hide code.
    files: dict[tuple[str, str], str]  # Masked texts, by path and text.


# Masking happens in many layers, down to the request to the model. Tasks and `to_thread` inherit this.
_memory: ContextVar[Memory | None] = ContextVar("secrets", default=None)


@contextmanager
def remembering(public: Iterable[str] = ()) -> Iterator[None]:
    """An inner block starts with what the outer one knows."""
    outer, text = _memory.get(), "\n".join(public)
    values = {value: is_safe for value, is_safe in outer.values.items() if value not in text} if outer else {}
    token = _memory.set(Memory(text, values, {}))
    try:
        yield
    finally:
        _memory.reset(token)


def memory() -> Memory:
    """The current memory. Outside a `remembering` block it is a new, empty one on each call."""
    return _memory.get() or Memory("", {}, {})


def remember(values: Iterable[str]) -> None:
    """A short value, or one that reads like a name or a number, is left out: ordinary text holds those too."""
    known = memory()
    for value in values:
        if not _SHORTEST <= len(value) <= _LONGEST or len(known.values) >= _MAX_VALUES:
            continue
        is_words = len(value) >= _SHORTEST_WORDS and _WORDS.fullmatch(value)
        is_name = _NAME.fullmatch(value) and not (is_words or looks_random(value))
        if not (is_name or MASK in value or value in known.public):
            known.values |= dict.fromkeys((value, json.dumps(value)[1:-1]), not _MAY_BE_CODE.search(value))


def without_remembered(text: str, *, is_output: bool = False) -> str:
    """Masks the remembered values. One that may be code is masked only in a command's output.

    Otherwise a change could hide its code from the review by also writing it as a secret's value.
    """
    known = memory().values.copy() if len(text) >= _SHORTEST else {}  # Other threads add to it.
    found = [value for value, is_safe in known.items() if (is_safe or is_output) and value in text]
    for value in sorted(found, key=len, reverse=True):
        text = re.sub(re.escape(value) + r"(?!\()", MASK, text)  # A call is code, whatever its name.
    return text
