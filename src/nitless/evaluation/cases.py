"""Labelled changes, and the file that holds them."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from nitless.core.errors import UsageError
from nitless.core.text import clip, printable

MAX_FILE_BYTES = 64 * 2**20
FORMAT_HINT = 'Write one change a line: {"base": COMMIT, "head": COMMIT, "labels": [{"path": …, "line": …, "text": …}]}'
_NOT_A_DEFECT = re.compile(r"maintainab|readab|(?<![a-z])(styl(e|ing|istic)|nit(pick)?s?)(?![a-z])", re.IGNORECASE)
_RECORD_START = re.compile(r"[^\s,\ufeff]")
_WORD_BREAK = re.compile(r"[ -]|(?<=[a-z])(?=[A-Z])")

Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]+\Z", max_length=4000)]
LineNumber = Annotated[int, Meta(ge=1, le=10**9)]


class Label(Struct, frozen=True, omit_defaults=True):
    """Lines of the head that a reviewer should comment on."""

    path: Name
    line: LineNumber
    end_line: LineNumber | None = None
    category: str = ""
    text: str = ""
    fixed_by: Name | None = None
    origin: str = ""

    @property
    def span(self) -> tuple[int, int]:
        first, last = sorted((self.line, self.end_line or self.line))
        return first, last


class LabelledProblem(Struct, frozen=True):
    """A known problem: one label, or all that have the same `fixed_by`. The first gives the text and category."""

    labels: tuple[Label, ...]
    text: str
    category: str
    fixed_by: str | None

    @property
    def is_defect(self) -> bool:
        return not _NOT_A_DEFECT.search(self.category)

    @property
    def locations(self) -> str:
        return ", ".join(f"{label.path}:{label.line}" for label in self.labels)


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change to replay, with labels on its known problems."""

    repo: str = ""
    base: Name
    head: Name
    title: str = ""
    source: str = ""
    source_url: str = ""
    labels: tuple[Label, ...]

    @property
    def name(self) -> str:
        return f"{self.repo} {self.head[:10]}".strip()

    @property
    def problems(self) -> list[LabelledProblem]:
        groups: dict[object, list[Label]] = {}
        for label in dict.fromkeys(self.labels):
            groups.setdefault(label.fixed_by or label, []).append(label)
        return [
            LabelledProblem(tuple(group), group[0].text, group[0].category, group[0].fixed_by)
            for group in groups.values()
        ]


def read_cases(file: Path) -> list[Case]:
    """JSON Lines, or one JSON array."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MB. Split it.")
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8. Save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from error
    cases: dict[tuple[str, str, str], Case] = {}
    for place, raw in _records(text, file):
        try:
            case = msgspec.convert(_normalised(raw), Case, strict=False)
        except (msgspec.ValidationError, RecursionError) as error:
            problem = clip(str(error).replace("`", "").replace("$.", ""), 200)
            raise UsageError(f"{file}, {place}: {problem}. {FORMAT_HINT}") from error
        if cases.setdefault((case.repo, case.base, case.head), case) != case:
            raise UsageError(f"{file}, {place}: {case.name} is listed twice. Put all its labels in one entry.")
    if not cases:
        raise UsageError(f"{file} holds no change. {FORMAT_HINT}")
    return list(cases.values())


def _records(text: str, file: Path) -> Iterator[tuple[str, Any]]:
    """Each JSON value, or each item of one that is an array, with its place for a message."""
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _RECORD_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", line)
            problem = "this is not valid JSON, which has no comments, code fences or trailing commas"
            raise UsageError(f"{file}, line {where}: {problem}. {FORMAT_HINT}") from error
        if isinstance(value, list):
            yield from ((f"entry {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _normalised(value: Any, key: str = "") -> Any:
    """Keys in any case or spelling, no nulls, no padding, and paths as git writes them."""
    if isinstance(value, dict):
        fields = {_WORD_BREAK.sub("_", printable(name).strip()).lower(): item for name, item in value.items()}
        return {name: _normalised(item, name) for name, item in fields.items() if item not in (None, "")}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    if isinstance(value, str):
        text = printable(value).strip()
        return posixpath.normpath(text.replace("\\", "/")).lstrip("/") if key == "path" else text
    return value
