"""Choose the line of the diff that a finding's comment is attached to."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from nitless.core.change import FileDiff, Hunk, Line, Side
from nitless.core.finding import CodeLocation, Finding
from nitless.core.pulls import Anchor

SNAP_LINES = 5


class Placement(Struct, frozen=True):
    """Where a finding's inline comment goes.

    `fit` is what the anchor covers: exactly the finding's lines, part of them, the line that causes it, or one nearby.
    """

    anchor: Anchor
    fit: Literal["exact", "part", "cause", "near"]


def place(finding: Finding, files: Sequence[FileDiff], *, ranges: bool) -> Placement | None:
    by_path = {file.path: file for file in files}
    own, cause = by_path.get(finding.file), finding.cause
    on_own_lines = _on_own_lines(finding, own, ranges=ranges) if own else None
    on_cause = _on_cause(cause, by_path[cause.file]) if cause and cause.file in by_path else None
    return on_own_lines or on_cause or (_nearby(finding, own) if own else None)


def _on_own_lines(finding: Finding, file: FileDiff, *, ranges: bool) -> Placement | None:
    covered = _covered(file, finding.side, finding.line, finding.end_line)
    if not covered:
        return None
    if not ranges or finding.side == "old":
        covered = [next((line for line in covered if line.sign != " "), covered[0])]
    is_whole = len(covered) == finding.end_line - finding.line + 1
    start = covered[0].new if len(covered) > 1 else None
    return Placement(_anchor(file, covered[-1], start), "exact" if is_whole else "part")


def _on_cause(cause: CodeLocation, file: FileDiff) -> Placement | None:
    covered = _covered(file, cause.side, cause.line, cause.line)
    return Placement(_anchor(file, covered[0]), "cause") if covered else None


def _nearby(finding: Finding, file: FileDiff) -> Placement | None:
    near = _covered(file, finding.side, finding.line - SNAP_LINES, finding.end_line + SNAP_LINES)
    if not near:
        return None
    nearest = min(near, key=lambda line: abs((line.number(finding.side) or 0) - finding.line))
    return Placement(_anchor(file, nearest), "near")


def _covered(file: FileDiff, side: Side, first: int, last: int) -> list[Line]:
    """The diff's lines from `first` to `last`. A comment's range must stay in one hunk, so only the first is used."""

    def within(hunk: Hunk) -> list[Line]:
        return [line for line in hunk.lines if (number := line.number(side)) and first <= number <= last]

    return next(filter(None, map(within, file.hunks)), [])


def _anchor(file: FileDiff, line: Line, start: int | None = None) -> Anchor:
    return Anchor(file.path, file.old_path, line.old, line.new, start)
