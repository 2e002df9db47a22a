"""A Jupyter notebook as its cells, without outputs. Every line keeps its number in the `.ipynb` file."""

import json
import re
from collections.abc import Iterator

from nitless.core.secrets import redact_file
from nitless.core.text import printable, split_lines

CellLine = tuple[int, str]

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],:\n]')


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def cell_lines(text: str) -> list[CellLine] | None:
    """The cells' lines, and the metadata that decides how they run. None if it is no valid notebook.

    Several lines share a number where the file holds them on one line.
    """
    try:
        notebook = json.loads(text.removeprefix("\ufeff")) if text else {"cells": []}
    except (ValueError, RecursionError):
        return None
    if not (isinstance(notebook, dict) and isinstance(notebook.get("cells"), list)):
        return None
    rows: list[CellLine] = []
    is_open = False  # The last string of a cell's source did not end its line.
    for number, keys, literal in _strings(text):
        if keys == ["cells", "source"]:
            source = json.loads(literal)
            lines = [(number, printable(line)) for line in split_lines(source)]
            if is_open and lines:
                start, before = rows.pop()
                lines[0] = start, before + lines[0][1]
            rows += lines
            is_open = not source.endswith("\n") if source else is_open
            continue
        is_open = False
        if keys == ["cells", "cell_type"]:
            rows.append((number, f"# %% {literal[1:-1]} cell"))
        elif keys in (["cells", "metadata", "tags"], ["metadata", "kernelspec", "name"]):
            rows.append((number, f"# %% {keys[-1] if keys[0] == 'cells' else 'kernel'}: {literal[1:-1]}"))
    return rows


def readable_lines(path: str, text: str, *, masked: bool = False) -> list[str]:
    """A file's lines. In a notebook, those outside the cells are blank, and one may hold several of a cell's."""
    rows = cell_lines(text) if is_notebook(path) else None
    if rows is None:
        return split_lines(redact_file(text, path) if masked else text)
    joined = "\n".join(line for _, line in rows)
    lines: list[list[str]] = [[] for _ in split_lines(text)]
    for (number, _), line in zip(rows, (redact_file(joined, path) if masked else joined).split("\n"), strict=False):
        lines[number - 1].append(line)
    return ["\n".join(parts) for parts in lines]


def cells_text(text: str) -> str:
    """A notebook with as many lines as its file, for code that takes a text."""
    return "".join(line.replace("\n", " ") + "\n" for line in readable_lines(".ipynb", text))


def _strings(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Each string value of valid JSON, with its line and the keys above it. `json` does not report positions."""
    number, expects_key = 1, False
    keys: list[str | None] = []  # None stands for an array.
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            number += 1
        elif token in ("{", "["):
            keys.append("" if token == "{" else None)
            expects_key = token == "{"
        elif token in ("}", "]"):
            keys.pop()
        elif token in (",", ":"):
            expects_key = token == "," and keys[-1] is not None
        elif expects_key:
            keys[-1] = json.loads(token)
        else:
            yield number, [key for key in keys if key is not None], token
