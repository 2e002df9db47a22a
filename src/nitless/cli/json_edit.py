"""Add an entry to a JSON file that a person keeps, leaving its comments, order and layout as they are."""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING}|/\*(?!.*?\*/).*)|//[^\r\n]*|/\*.*?\*/", re.DOTALL)  # An unclosed one stays.
_TRAILING_COMMA = re.compile(rf"({_STRING}|[{{\[]\s*,)|,(?=\s*[}}\]])")
_KEY = re.compile(rf"[\s,]*({_STRING})\s*:\s*")
_DECODER = json.JSONDecoder()


def load(text: str) -> Any:
    """Like `json.loads`, but it allows comments and trailing commas, as editors' settings do."""
    return json.loads(_blank(_TRAILING_COMMA, _blank(_COMMENT, text)))


def with_entry(text: str, keys: Sequence[str], value: object, *, append: bool = False) -> str:
    """Sets the missing key at `keys`, or with `append` adds to the list there. Raises ValueError for another shape."""
    load(text)
    uncommented = _blank(_COMMENT, text)
    plain = _blank(_TRAILING_COMMA, uncommented)
    start = len(plain) - len(plain.lstrip())
    for depth, key in enumerate(keys):
        if plain[start] != "{":
            raise ValueError(f"{'.'.join(keys[:depth]) or 'the top level'} is not an object")
        if (found := _value_start(plain, start, key)) is None:
            value = [value] if append else value
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            return _insert(text, uncommented, plain, start, f"{json.dumps(key)}: ", value)
        start = found
    if not append or plain[start] != "[":
        raise ValueError(f"{'.'.join(keys)} is not a list" if append else f"{'.'.join(keys)} is set already")
    return _insert(text, uncommented, plain, start, "", value)


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Matches outside strings become spaces, so positions stay the same."""
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def _value_start(plain: str, start: int, key: str) -> int | None:
    """Where the value of `key` begins in the object at `start`. The last of repeated keys counts."""
    position, found = start + 1, None
    while member := _KEY.match(plain, position):
        if json.loads(member[1]) == key:
            found = member.end()
        position = _DECODER.raw_decode(plain, member.end())[1]
    return found


def _insert(text: str, uncommented: str, plain: str, start: int, label: str, value: object) -> str:
    """Adds a last item to the object or list at `start`."""
    closer = _DECODER.raw_decode(plain, start)[1] - 1
    last_item_end, comments_end = len(uncommented[:closer].rstrip()), len(text[:closer].rstrip(" \t\r\n"))
    comma = "" if uncommented[last_item_end - 1] in "{[," else ","
    step = found[1] if (found := re.search(r'\n([ \t]+)"', plain)) else "  "
    line = text[text.rfind("\n", 0, start) + 1 :]
    newline = ("\r\n" if "\r\n" in text else "\n") + line[: len(line) - len(line.lstrip(" \t"))]
    item = f"\n{label}{json.dumps(value, indent=step)}".replace("\n", newline + step)
    before_closer = "" if "\n" in text[comments_end:closer] else newline
    return text[:last_item_end] + comma + text[last_item_end:comments_end] + item + before_closer + text[comments_end:]
