"""Pieces of a diff, cut to a size that a page can hold."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from nitless.core.change import FileDiff, Hunk, Line
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets import redact_hunks
from nitless.git.patch import parse_hunks

MAX_LINES = 3000
_CONTEXT_LINES = 5


class FileView(Struct, frozen=True):
    """One file of a diff on a page. It has no `hunks` if it is binary, only moved, or too long (`is_cut`)."""

    path: str
    hunks: tuple[Hunk, ...]
    added: int
    deleted: int
    is_cut: bool


def fitted(files: Iterable[tuple[str, tuple[Hunk, ...]]]) -> list[FileView]:
    views, lines_left = [], MAX_LINES
    for path, hunks in files:
        signs = [line.sign for hunk in hunks for line in hunk.lines]
        fits = len(signs) <= lines_left
        lines_left -= len(signs) if fits else 0
        redacted = redact_hunks(hunks, path) if fits else ()
        views.append(FileView(path, redacted, signs.count("+"), signs.count("-"), not fits))
    return views


def of_patch(patch: str) -> list[FileView]:
    sections = f"\n{patch}".split("\ndiff --git ")[1:]
    return fitted((_path(section.partition("\n")[0]), parse_hunks(section.encode())) for section in sections)


def _path(header: str) -> str:
    """The new path in `a/OLD b/NEW`. A name may itself contain spaces or ` b/`."""
    half = len(header) // 2
    if header[2:half] == header[half + 3 :]:
        return header[2:half]
    return header.replace('"', "").rpartition(" b/")[2]


def around(location: CodeLocation, last: int, files: Sequence[FileDiff]) -> tuple[Line, ...]:
    """The lines of the diff near a place. There are none if the place is outside it."""
    for hunk in (hunk for file in files if file.path == location.file for hunk in file.hunks):
        hits = [n for n, line in enumerate(hunk.lines) if location.line <= (line.number(location.side) or 0) <= last]
        if hits:
            (safe,) = redact_hunks((hunk,), location.file)
            return safe.lines[max(hits[0] - _CONTEXT_LINES, 0) : min(hits[-1], hits[0] + 40) + _CONTEXT_LINES + 1]
    return ()


def beside(finding: Finding, files: Sequence[FileDiff]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
    """The diff at a finding, and at the line that causes it."""
    own = around(CodeLocation(finding.file, finding.line, finding.side), finding.end_line, files)
    return own, around(finding.cause, finding.cause.line, files) if finding.cause else ()
