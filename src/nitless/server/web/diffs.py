"""Pieces of a diff, cut to a size that a page can hold."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from nitless.core.change import FileDiff, Hunk, Line
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets import redact_hunks
from nitless.git.patch import parse_hunks

MAX_LINES = 3000
_AROUND = 5


class FileView(Struct, frozen=True):
    """A file has no `hunks` if it is binary, only moved, or `is_cut` for lack of room."""

    path: str
    hunks: tuple[Hunk, ...]
    added: int
    deleted: int
    is_cut: bool


def fitted(files: Iterable[tuple[str, tuple[Hunk, ...]]]) -> list[FileView]:
    shown, room = [], MAX_LINES
    for path, hunks in files:
        signs = [line.sign for hunk in hunks for line in hunk.lines]
        fits = len(signs) <= room
        room -= len(signs) if fits else 0
        shown.append(
            FileView(path, redact_hunks(hunks, path) if fits else (), signs.count("+"), signs.count("-"), not fits)
        )
    return shown


def of_patch(patch: str) -> list[FileView]:
    sections = f"\n{patch}".split("\ndiff --git ")[1:]
    return fitted((_path(section.partition("\n")[0]), parse_hunks(section.encode())) for section in sections)


def _path(header: str) -> str:
    """From `a/OLD b/NEW`, where a name may hold anything."""
    half = len(header) // 2
    if header[2:half] == header[half + 3 :]:
        return header[2:half]
    return header.replace('"', "").rpartition(" b/")[2]


def around(site: CodeLocation, last: int, files: Sequence[FileDiff]) -> tuple[Line, ...]:
    """The lines of the diff near a place. There are none if the place is outside it."""
    for hunk in (hunk for file in files if file.path == site.file for hunk in file.hunks):
        hits = [n for n, line in enumerate(hunk.lines) if site.line <= (line.number(site.side) or 0) <= last]
        if hits:
            (safe,) = redact_hunks((hunk,), site.file)
            return safe.lines[max(hits[0] - _AROUND, 0) : min(hits[-1], hits[0] + 40) + _AROUND + 1]
    return ()


def beside(finding: Finding, files: Sequence[FileDiff]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
    """The diff at a finding, and at the line that causes it."""
    own = around(CodeLocation(finding.file, finding.line, finding.side), finding.end_line, files)
    return own, around(finding.cause, finding.cause.line, files) if finding.cause else ()
