"""Pieces of a diff, cut to a size that a page can hold."""

from collections.abc import Container, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.change import FileDiff, Hunk, Line
from nitless.core.finding import CodeLocation, Finding
from nitless.core.secrets import redact_hunks
from nitless.git.patch import parse_hunks, split_patch

MAX_LINES = 3000
_CONTEXT_LINES = 5


class FileView(Struct, frozen=True):
    """One file of a diff on a page. It has no `hunks` if it is binary, only moved, or too long (`is_cut`)."""

    path: str
    old_path: str
    hunks: tuple[Hunk, ...]
    added: int
    deleted: int
    is_cut: bool


def fitted(files: Iterable[FileDiff], left_out: Container[str] = ()) -> list[FileView]:
    views, lines_left = [], MAX_LINES
    for file in files:
        signs = [line.sign for hunk in file.hunks for line in hunk.lines]
        fits = len(signs) <= lines_left and file.path not in left_out
        lines_left -= len(signs) if fits else 0
        redacted = redact_hunks(file.hunks, file.path) if fits else ()
        views.append(FileView(file.path, file.old_path, redacted, signs.count("+"), signs.count("-"), not fits))
    return views


def of_patch(patch: str) -> list[FileView]:
    files = split_patch(patch)
    left_out = {file.path for file, text in files if text is None}
    return fitted((replace(file, hunks=parse_hunks(text or b"")) for file, text in files), left_out)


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
