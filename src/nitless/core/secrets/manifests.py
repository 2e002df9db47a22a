"""A Kubernetes manifest keeps its secrets in a few fields. The rest says what runs, and needs a review."""

import re
from collections.abc import Iterator

_DOCUMENT_START = re.compile(r"^(?=---)", re.MULTILINE)
_HEADER = (re.compile(r"^\ufeff?apiVersion: ", re.MULTILINE), re.compile(r"^\ufeff?kind: ", re.MULTILINE))
_SECRET_FIELD = re.compile(r"""\b(?:\w*[dD]ata(?<!metadata)|annotations|values?|literals)["']?:""")
_INDENT = re.compile(r" *(?:- +)?(?=[^\s#])")


def public_lines(text: str) -> set[int]:
    """The lines, counted from 0, that are in a manifest and outside its secret fields."""
    found, start = set[int](), 0
    for document in _DOCUMENT_START.split(text):
        if all(pattern.search(document) for pattern in _HEADER):
            found.update(start + index for index in _outside_secret_fields(document))
        start += document.count("\n")
    return found


def _outside_secret_fields(document: str) -> Iterator[int]:
    field_depth: int | None = 0  # The text may start inside a field.
    for index, line in enumerate(document.split("\n")):
        indent = _INDENT.match(line)
        if indent and (field_depth is None or indent.end() <= field_depth):
            field_depth = indent.end() if _SECRET_FIELD.search(line) else None
            if field_depth is None:
                yield index
