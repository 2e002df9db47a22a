"""Replace secrets with a mask. Every line keeps its number."""

import json
import re
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from nitless.core.change import Hunk
from nitless.core.secrets.files import is_secret_file, without_values
from nitless.core.secrets.known import MASK
from nitless.core.secrets.scanner import scan

_SHORTEST_TEXT = 10  # No rule matches less.


def redact(text: str, path: str = "") -> str:
    """Masks what looks like a secret. Give `path` if the text is lines of that file, with nothing put before them."""
    if is_secret_file(path):
        text = "\n".join(without_values(line, path) for line in text.split("\n"))
    if len(text) < _SHORTEST_TEXT:
        return text
    parts, offset = [], 0
    for secret in scan(text):
        if secret.start >= offset:
            parts += [text[offset : secret.start], re.sub(r"[^\r\n]+", MASK, text[secret.start : secret.end])]
        else:
            parts.append("\n" * text.count("\n", offset, secret.end))
        offset = max(offset, secret.end)
    return "".join(parts) + text[offset:]


def redact_hunks(hunks: tuple[Hunk, ...], *paths: str) -> tuple[Hunk, ...]:
    """`paths` are the file's names. A secret's name on either side of a rename counts."""
    path = next(filter(is_secret_file, paths), "")

    def safe(hunk: Hunk) -> Hunk:
        texts = redact("\n".join(line.text for line in hunk.lines), path).split("\n")
        return replace(
            hunk, lines=tuple(replace(line, text=text) for line, text in zip(hunk.lines, texts, strict=False))
        )

    return tuple(map(safe, hunks))


def redact_patch(patch: str, path: str = "") -> str:
    """A patch as git writes it, or hunks of the file at `path`."""
    rows, in_hunk = [], bool(path)
    for row in patch.split("\n"):
        if row.startswith("diff --git "):
            names = row.replace('"', "").removeprefix("diff --git a/").split(" b/")
            path, in_hunk = next(filter(is_secret_file, names), ""), False
        in_hunk |= row.startswith("@@")
        if in_hunk and is_secret_file(path):
            if row.startswith("@@"):  # Git repeats an earlier line of the file after the numbers.
                row = "".join(row.partition(" @@")[:2])
            elif row.startswith(("+", "-", " ")):
                row = row[0] + without_values(row[1:], path)
        rows.append(row)
    return redact("\n".join(rows))


def redacted_json(value: object, keep: Collection[str] = ()) -> bytes:
    """A struct as JSON that is safe to store or post."""
    return msgspec.json.encode(redact_data(msgspec.to_builtins(value), keep))


def redact_data(value: Any, keep: Collection[str] = ()) -> Any:
    """Masks each string in JSON-like data, but for the fields named in `keep`."""
    if isinstance(value, str):
        return _redact_json(value) if value.startswith('{"') else redact(value)
    if isinstance(value, list | tuple):
        return [redact_data(item, keep) for item in value]
    if isinstance(value, dict):
        return {name: item if name in keep else redact_data(item, keep) for name, item in value.items()}
    return value


def _redact_json(text: str) -> str:
    """A tool call's arguments are JSON in a string. They must stay valid, and their escapes would hide a secret."""
    try:
        data = json.loads(text)
        safe = redact_data(data)
    except (ValueError, RecursionError):
        return redact(text)
    return redact(text if safe == data else json.dumps(safe, ensure_ascii=False))
