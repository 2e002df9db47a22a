"""A fix is offered only after it was applied in memory and the file parsed no worse than before."""

import functools
import textwrap
from collections.abc import Iterator

from nitless.analysis.syntax.outline import definitions, parse_errors
from nitless.core.text import printable, split_lines
from nitless.review.findings.quotes import LineRange, adds_a_mask

MAX_FIX_CHARS = 10_000
_LARGE_FILE_LINES = 500
# Cached, since the results are the same for every fix in a file.
_errors_before = functools.lru_cache(maxsize=4)(parse_errors)
_definitions = functools.lru_cache(maxsize=4)(definitions)


def checked_fix(path: str, text: str, span: LineRange, replacement: str) -> str | None:
    """The exact new text of the lines in `span`, in the file's own indentation and line endings."""
    lines = [line.removesuffix("\r") for line in split_lines(text.removeprefix("\ufeff"))]
    before, old, after = lines[: span[0] - 1], lines[span[0] - 1 : span[1]], lines[span[1] :]
    # A replacement character means bytes that could not be decoded, or hidden control characters.
    if len(replacement) > MAX_FIX_CHARS or "\ufffd" in printable(replacement) + "".join(old):
        return None
    if adds_a_mask(replacement, "\n".join(old)):  # Applying it would write a mask over the real value.
        return None
    above, below, errors = _surroundings(path, lines, span)
    for new in _interpretations(split_lines(printable(replacement)), before, old, after):
        if new == old:
            return None
        if errors is None or (parse_errors(path, _joined([*above, *new, *below])) or 0) <= errors:
            return line_ending(text).join(new)
    return None


def apply_fix(text: str, span: LineRange, replacement: str) -> str:
    lines = text.split("\n")
    mark = "\ufeff" if span[0] == 1 and text.startswith("\ufeff") else ""
    ending = "\r" if lines[span[1] - 1].endswith("\r") else ""
    lines[span[0] - 1 : span[1]] = [mark + replacement + ending]
    return "\n".join(lines)


def line_ending(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _surroundings(path: str, lines: list[str], span: LineRange) -> tuple[list[str], list[str], int | None]:
    """The lines to parse above and below a fix, and how many errors they have without it.

    A large file is parsed without its unrelated definitions, provided that the rest has no errors.
    """
    first, last = span
    if len(lines) > _LARGE_FILE_LINES:
        kept = sorted(set(range(1, len(lines) + 1)) - _unrelated_lines(path, lines, span))
        above, below = [lines[n - 1] for n in kept if n < first], [lines[n - 1] for n in kept if n > last]
        if len(kept) < len(lines) and parse_errors(path, _joined([*above, *lines[first - 1 : last], *below])) == 0:
            return above, below, 0
    return lines[: first - 1], lines[last:], _errors_before(path, _joined(lines))


def _unrelated_lines(path: str, lines: list[str], span: LineRange) -> set[int]:
    """The lines of the functions and types that neither overlap the span nor come directly before or after it."""
    found = [each for each in _definitions(path, _joined(lines)) if each.kind in ("function", "type")]
    previous = max((each.start for each in found if each.end < span[0]), default=0)
    following = min((each.end for each in found if each.start > span[1]), default=len(lines))
    unrelated = (each for each in found if each.end < previous or each.start > following)
    return {number for each in unrelated for number in range(each.start, each.end + 1)}


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"


def _interpretations(new: list[str], before: list[str], old: list[str], after: list[str]) -> Iterator[list[str]]:
    """What the model may have meant, likeliest first. It often echoes the neighbours, or drops the indentation."""
    lead = _echo(new[::-1], old[::-1], before)
    tail = _echo(new, old, after[::-1])
    for start, stop in dict.fromkeys([(lead, tail), (lead, 0), (0, tail), (0, 0)]):
        if kept := new[start : len(new) - stop]:
            yield _indented(kept, old)


def _echo(new: list[str], old: list[str], neighbours: list[str]) -> int:
    """How many of the last lines of `new` repeat the neighbours. The nearest neighbour comes last."""
    ending, own, beside = ([line.strip() for line in lines[-len(new) :]] for lines in (new, old, neighbours))
    for size in range(min(len(new) - 1, len(beside)), 0, -1):
        echoed = ending[-size:]
        if echoed == beside[::-1][:size] and echoed != own[-size:]:
            return size
    return 0


def _indented(new: list[str], old: list[str]) -> list[str]:
    indent = _indent(old[0])
    if not indent or _indent(new[0]):
        return new
    rest = [_indent(line) for line in new[1:] if line.strip()]
    opens_block = new[0].rstrip().endswith((":", "{", "(", "["))
    if rest and all(own.startswith(indent) for own in rest) and not (opens_block and rest[0] == indent):
        return [indent + new[0], *new[1:]]  # Only the first line lost its indentation.
    return textwrap.indent("\n".join(new), indent).split("\n")


def _indent(line: str) -> str:
    return line.removesuffix(line.lstrip())
