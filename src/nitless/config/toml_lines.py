"""Find the line of a key in a TOML file. The parser keeps no positions."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

_TOKEN = re.compile(
    r"""  \"{3}(?:\\.?|[^\\])*?(?:"{3,5}|\Z) | '{3}.*?(?:'{3,5}|\Z)
        | "(?:\\[^\n]?|[^"\\\n])*"? | '[^'\n]*'?
        | \#[^\n]* | [][{}\n]
    """,
    re.VERBOSE | re.DOTALL,
)

KeyPath = tuple[str | int, ...]  # Such as ("ignore",), ("ignore", 2) or ("rules", 0, "paths").


class Statement(Struct, frozen=True):
    """A table's header, or a key with its value. `items` holds the line of each string or table in a list."""

    line: int
    text: str
    items: tuple[int, ...]

    @property
    def is_header(self) -> bool:
        return self.text.lstrip().startswith("[")

    def parsed(self) -> dict[str, Any]:
        """Empty if it is not valid by itself."""
        try:
            return tomllib.loads(self.text)
        except (ValueError, RecursionError):
            return {}


def statements(text: str) -> Iterator[Statement]:
    """The text need not be valid. A string or list that is never closed runs to the end."""
    text = text.removeprefix("\ufeff") + "\n"
    start, first_line, line, depth, items = 0, 1, 1, 0, list[int]()
    for match in _TOKEN.finditer(text):
        token = match[0]
        if depth == 1 and token[0] in "\"'{":
            items.append(line)
        depth += (token in "[{") - (token in "]}")
        line += token.count("\n")
        if (token == "\n" and depth <= 0) or match.end() == len(text):
            if (part := text[start : match.end()]).strip()[:1] not in ("", "#"):
                yield Statement(first_line, part, tuple(items))
            start, first_line, depth, items = match.end(), line, 0, []


def lines_of_keys(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    tables = Counter[str]()
    for statement in statements(text):
        for key in statement.parsed():
            if statement.is_header:
                table = (key, tables[key])
                tables[key] += 1
                lines.setdefault((key,), statement.line)
                lines[table] = statement.line
            else:
                lines.setdefault((*table, key), statement.line)
                lines |= {(*table, key, index): line for index, line in enumerate(statement.items)}
    return lines
