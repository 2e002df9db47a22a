"""What a tool reports on a line, and which of its reports are new with a change."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from nitless.core.change import FileDiff


class Diagnostic(Struct, frozen=True):
    """One message of a checker or linter. `rule` names its kind, if the tool does. `column` is 0 if unknown."""

    path: str
    line: int
    message: str
    rule: str = ""
    column: int = 0


def new_diagnostics(
    base: Iterable[Diagnostic], head: Iterable[Diagnostic], files: Sequence[FileDiff]
) -> list[Diagnostic]:
    """Those of `head` that `base` does not have, allowing for renamed files and moved lines.

    On an untouched line the rule decides, since a message may name a type that changed. On an added line the message
    must equal one from a deleted line of that file.
    """
    by_old_path = {file.old_path: file for file in files if file.status != "added"}
    added = {(file.path, line.new) for file in files for line in file.changed_lines() if line.new}
    kept, deleted = Counter[tuple[str, int, str]](), Counter[tuple[str, str, str]]()
    for old in base:
        file = by_old_path.get(old.path)
        path, line = (file.path, line_after(file, old.line)) if file else (old.path, old.line)
        if line is None:
            deleted[path, old.rule, old.message] += 1
        else:
            kept[path, line, old.rule or old.message] += 1
    new = []
    for found in head:
        if (found.path, found.line) in added:
            deleted[found.path, found.rule, found.message] -= 1
            is_new = deleted[found.path, found.rule, found.message] < 0
        else:
            kept[found.path, found.line, found.rule or found.message] -= 1
            is_new = kept[found.path, found.line, found.rule or found.message] < 0
        if is_new:
            new.append(found)
    return new


def line_after(file: FileDiff, old: int) -> int | None:
    """Where a line of the base is at the head. None if the change deletes or edits it."""
    shift = 0
    for hunk in file.hunks:
        has_old_lines = any(line.old for line in hunk.lines)
        if hunk.old_start + (not has_old_lines) > old:
            break
        for line in hunk.lines:
            if line.old == old:
                return line.new
        shift += sum((line.sign == "+") - (line.sign == "-") for line in hunk.lines)
    return old + shift
