"""Lines of code as a model reads them: `12  kept`, `13+ added`, `old 12- deleted`, and `…` for a gap."""

import re
from collections.abc import Iterable, Iterator, Sequence

from nitless.analysis.syntax.line_patterns import indent, is_comment
from nitless.analysis.tracing.symbols import EditedFile
from nitless.core.change import SUBMODULE_MODE, SYMLINK_MODE, FileDiff, Line
from nitless.core.notebooks import is_notebook
from nitless.core.secrets import is_secret_file, safe_cut
from nitless.core.text import count

GAP = "…"
MAX_DATA_WIDTH = 4000  # The width at which a deleted line or a document's line is cut. An added line is never cut.
MAX_WIDTH = 300
_WHOLE_DEFINITION_LINES = 40
_AROUND_EDIT = 8
_MAX_DELETED_LINES = 200
_MAX_LINES_UP = 1500
_SPECIAL_MODES = {SYMLINK_MODE: "symbolic link", SUBMODULE_MODE: "submodule"}
_NOT_A_HEADER = re.compile(
    r"\s*(?:[#{}()\]@]|\w+:\s*$|(?:if|else|elif|elsif|for|foreach|while|do|switch|case|default|try|catch|except"
    r"|finally|with|match|when|loop|select|return|unless|begin|rescue|guard|using|synchronized)\b)"
)


def describe(file: FileDiff) -> str:
    words = [f"renamed from {file.old_path}" if file.status == "renamed" else file.status]
    if special := _SPECIAL_MODES.get(file.new_mode or file.old_mode or ""):
        words.append(special)
    if file.old_mode and file.new_mode and file.old_mode != file.new_mode:
        words.append(f"mode {file.old_mode} to {file.new_mode}")
    return ", ".join([*words, *file.notes])


def surroundings(edited: EditedFile, lines: Sequence[str]) -> set[int]:
    """The lines worth showing around the hunks: short definitions whole, and long ones by header."""
    if is_notebook(edited.file.path):  # A notebook's hunks have their own context, and `lines` hold cell outputs.
        return set()
    edits = sorted({edit for edit, line in edited.file.edits() if line.text.strip()})
    wanted: set[int] = set()
    at = 0
    for definition in edited.around:
        while at < len(edits) and edits[at] < definition.start:
            at += 1
        if at == len(edits) or edits[at] > definition.end:
            continue
        if definition.kind != "type" and definition.end - definition.start < _WHOLE_DEFINITION_LINES:
            wanted.update(range(definition.start, definition.end + 1))
            continue
        wanted.update(range(definition.line, min(definition.body_line, definition.line + 8) + 1))
        if definition.kind == "function":
            for edit in (edit for edit in edits[at:] if edit <= definition.end):
                first, end = max(edit - _AROUND_EDIT, definition.start), min(edit + _AROUND_EDIT, definition.end)
                wanted.update(range(first, end))
    if not edited.around:
        wanted.update(number for hunk in edited.file.hunks[:100] for number in headers(lines, hunk.new_start + 3))
    return {number for number in wanted if number <= len(lines)}


def diff_rows(file: FileDiff, lines: Sequence[str] = (), around: Iterable[int] = ()) -> list[str]:
    """The hunks, with the lines `around` of the new text put between them."""
    if is_secret_file(file.path) or is_secret_file(file.old_path):
        around = ()
    rows: list[str] = []
    extra, last = sorted(around, reverse=True), 0

    def add(number: int, row: str) -> None:
        nonlocal last
        if rows and number > last + 1:
            rows.append(GAP)
        rows.append(row)
        last = max(last, number)

    for hunk in file.hunks:
        position = hunk.new_start + all(line.new is None for line in hunk.lines)
        for line in hunk.lines:
            while extra and extra[-1] < position:
                if (number := extra.pop()) > last:
                    add(number, _context_row(number, lines[number - 1]))
            add(line.new or position - 1, _row(line))
            position += line.new is not None
    for number in reversed(extra):
        if number > last:
            add(number, _context_row(number, lines[number - 1]))
    if file.status == "deleted" and len(rows) > _MAX_DELETED_LINES:
        rows[_MAX_DELETED_LINES:] = [f"{GAP} {count(len(rows) - _MAX_DELETED_LINES, 'more deleted line')}"]
    return rows


def numbered(lines: Sequence[str], numbers: Iterable[int], width: int = MAX_WIDTH) -> Iterator[str]:
    """Blank lines are left out, since the numbers show them."""
    last = None
    for number in sorted(numbers):
        if last is not None and number > last + 1:
            yield GAP
        if lines[number - 1].strip():
            yield f"{number}  {_clipped(lines[number - 1], width)}"
        last = number


def headers(lines: Sequence[str], number: int) -> list[int]:
    """The first lines of the definitions around a line, found by indentation, which needs no parser."""
    found: list[int] = []
    depth = indent(lines[number - 1]) if number <= len(lines) else 0
    for above in range(min(number, len(lines)) - 1, max(number - _MAX_LINES_UP, 0), -1):
        if not depth:
            break
        text = lines[above - 1]
        if text[:depth].strip() and not is_comment(text) and not re.match(r"\s*(?:[#{)\]]|\w+:\s*$)", text):
            depth = indent(text)
            if not _NOT_A_HEADER.match(text):
                found.append(above)
    return found[-2:]


def statement_end(lines: Sequence[str], number: int, limit: int) -> int:
    """The last line of what starts on a line, at most `limit` lines on: a call's arguments, or a function's body."""
    depth, end = indent(lines[number - 1]), number
    for below in range(number + 1, min(number + limit, len(lines)) + 1):
        text = lines[below - 1].strip()
        if text and indent(lines[below - 1]) <= depth and not text.startswith(("{", ")", "#")):
            return below if text.startswith(("}", "end")) else end
        end = below if text else end
    return end


def _row(line: Line) -> str:
    if line.sign == " ":
        return _context_row(line.new or 0, line.text)
    text = line.text.removesuffix("\r")
    return f"{line.new}+ {text}" if line.new else f"old {line.old}- {_clipped(text, MAX_DATA_WIDTH)}"


def _context_row(number: int, text: str) -> str:
    return f"{number}  {_clipped(text, MAX_WIDTH)}".rstrip()


def _clipped(text: str, width: int) -> str:
    text = text.removesuffix("\r")
    if len(text) <= width:
        return text
    end = safe_cut(text, width)
    return f"{text[:end]}{GAP} [{count(len(text) - end, 'more character')}]"
