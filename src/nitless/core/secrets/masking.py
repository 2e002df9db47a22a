"""Replace secrets with a mask. Every line keeps its number."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from nitless.core.change import Hunk
from nitless.core.secrets.files import is_secret_file, settings_on, without_values
from nitless.core.secrets.keywords import names_a_secret
from nitless.core.secrets.known import MASK
from nitless.core.secrets.providers import looks_random
from nitless.core.secrets.remembered import memory, remember, without_remembered
from nitless.core.secrets.scanner import scan

_SHORTEST_TEXT = 10  # No rule matches less.
_HAS_WORDS = re.compile(r"\s|\b[a-z]{3,}[./:-][a-z]")  # Matches a host, a path or a region, for example.


def redact(text: str, path: str = "") -> str:
    """Masks what looks like a secret. Give `path` if the text is lines of that file, with nothing put before them."""
    if is_secret_file(path):
        text = without_values(text, path)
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


def redact_file(text: str, path: str) -> str:
    """Masks a whole file, before any excerpt is cut: one line of a key or a block does not look like a secret."""
    files = memory().files
    if (path, text) not in files:
        safe = files[path, text] = redact(text, path)
        if safe != text:
            remember_secrets_in(text, path)
    return without_remembered(files[path, text])


def remember_secrets_in(text: str, path: str = "") -> None:
    remember(_values_in(text, path))


def redact_output(text: str) -> str:
    """Masks what a command printed, and remembers the secrets in it."""
    remember_secrets_in(text)
    return redact(without_remembered(text, is_output=True))


def redact_prompt(text: str) -> str:
    return redact(without_remembered(text))


def _values_in(text: str, path: str) -> Iterator[str]:
    """The secret values in a text.

    A secret file also holds settings such as `production`, so a value there counts only if it looks random or its key
    names a secret.
    """
    yield from (text[secret.start : secret.end].strip() for secret in scan(text))
    for line in text.split("\n") if is_secret_file(path) else ():
        for key, value in settings_on(line) or [("", line.strip())]:
            if names_a_secret(key) or (looks_random(value) and not _HAS_WORDS.search(value)):
                yield value


def redact_hunks(hunks: tuple[Hunk, ...], *paths: str) -> tuple[Hunk, ...]:
    """`paths` are the file's names. A secret's name on either side of a rename counts."""
    path = next(filter(is_secret_file, paths), "")

    def safe(hunk: Hunk) -> Hunk:
        texts = redact_file("\n".join(line.text for line in hunk.lines), path).split("\n")
        return replace(
            hunk, lines=tuple(replace(line, text=text) for line, text in zip(hunk.lines, texts, strict=False))
        )

    return tuple(map(safe, hunks))


def redact_patch(patch: str, path: str = "") -> str:
    """Text that may hold a patch as git writes it, or hunks of the file at `path`."""
    rows, in_hunk = [], bool(path)
    for row in patch.split("\n"):
        if row.startswith("diff --git "):
            names = row.replace('"', "").removeprefix("diff --git a/").split(" b/")
            path, in_hunk = next(filter(is_secret_file, names), ""), False
        elif row.startswith("commit "):  # The next message of `git log -p` is indented like a hunk's lines.
            path = ""
        in_hunk |= row.startswith("@@")
        if in_hunk and is_secret_file(path):
            if row.startswith("@@"):  # Git repeats an earlier line of the file after the numbers.
                row = "".join(row.partition(" @@")[:2])
            elif row.startswith(("+", "-", " ")):
                row = row[0] + without_values(row[1:], path)
        rows.append(row)
    return redact_output("\n".join(rows))


def redacted_json(value: object, keep: Collection[str] = ()) -> bytes:
    """A struct as JSON that is safe to store or post."""
    return msgspec.json.encode(redact_data(msgspec.to_builtins(value), keep))


def redact_data(value: Any, keep: Collection[str] = (), mask: Callable[[str], str] = redact) -> Any:
    """Masks each string in JSON-like data, but for the fields named in `keep`."""
    if isinstance(value, str):
        return _redact_json(value, mask) if value.startswith('{"') else mask(value)
    if isinstance(value, list | tuple):
        return [redact_data(item, keep, mask) for item in value]
    if isinstance(value, dict):
        return {name: item if name in keep else redact_data(item, keep, mask) for name, item in value.items()}
    return value


def _redact_json(text: str, mask: Callable[[str], str]) -> str:
    """A tool call's arguments are JSON in a string. They must stay valid, and their escapes would hide a secret."""
    try:
        data = json.loads(text)
        safe = redact_data(data, mask=mask)
    except (ValueError, RecursionError):
        return mask(text)
    return mask(text if safe == data else json.dumps(safe, ensure_ascii=False))
