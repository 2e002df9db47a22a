"""Find where an earlier finding's code is now, and tell it from other lines with the same text."""

from msgspec.structs import replace

from nitless.core.change import FileDiff, Side
from nitless.core.finding import Finding
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.quotes import LineRange, distance

_MAX_FILES_SEARCHED = 200


def follow(finding: Finding, code: ChangeCode, push: ChangeCode | None) -> Finding | None:
    """The finding at its new place, or None if its code is gone. `push` is the edit since the last review, if known."""
    paths = [home := code.current_path(finding.file)]
    if not code.text(home, finding.side):  # A file that this change added, then renamed.
        paths = [file.path for file in code.change.files if file.status != "modified"][:_MAX_FILES_SEARCHED]
    for path in paths:
        if span := _find(finding, path, code, push):
            is_restored = finding.side == "old" and not _is_changed(code.diffs.get(path), span, "old")
            return None if is_restored else replace(finding, file=path, line=span[0], end_line=span[1])
    return None if _is_defined(finding.scope, home, code) else _follow_definition(finding, code)


def _find(finding: Finding, path: str, code: ChangeCode, push: ChangeCode | None) -> LineRange | None:
    lines = code.lines(path, finding.side)
    spans = lines.find_all(finding.quote) if finding.side == "new" else []
    if not spans:
        return lines.find(finding.quote, finding.line)
    near, edits = finding.line, push.diffs.get(path) if push else None
    if push and edits and (before := _place_before(finding, path, push)):
        # The push edited the finding's lines. They may have moved, but only to other lines that the push edited.
        if _is_changed(edits, before, "old"):
            spans = [span for span in spans if _is_changed(edits, span, "new")]
        else:
            near = _moved_line(edits, before[0])
            return min(spans, key=lambda span: distance(span, near))
    elif _is_defined(finding.scope, path, code):
        # Its definition still exists, so rule out unchanged lines with the same text in other definitions.
        diff = code.diffs.get(path)
        spans = [s for s in spans if _scope(path, s, code, "new") == finding.scope or _is_changed(diff, s, "new")]
    return min(
        spans, key=lambda span: (_scope(path, span, code, "new") != finding.scope, distance(span, near)), default=None
    )


def _place_before(finding: Finding, path: str, push: ChangeCode) -> LineRange | None:
    """Where the finding was before the push. None if several lines could be meant."""
    spans = push.lines(path, "old").find_all(finding.quote)
    spans = [span for span in spans if _scope(path, span, push, "old") == finding.scope]
    return spans[0] if len(spans) == 1 else next((span for span in spans if span[0] == finding.line), None)


def _moved_line(edits: FileDiff, old: int) -> int:
    """The new number of a line that was not edited."""
    new = old - sum(1 for line in edits.changed_lines() if line.old and line.old < old)
    for line in edits.changed_lines():
        new += bool(line.new and line.new <= new)
    return new


def _follow_definition(finding: Finding, code: ChangeCode) -> Finding | None:
    """Follow a finding into another file, if the definition around it moved there."""
    name = finding.scope.rpartition(".")[2]
    for file in code.change.files[:_MAX_FILES_SEARCHED] if name and finding.side == "new" else ():
        is_added = any(line.new and name in line.text for line in file.changed_lines())
        span = code.lines(file.path).find(finding.quote, finding.line) if is_added else None
        if span and _scope(file.path, span, code, "new") == finding.scope:
            return replace(finding, file=file.path, line=span[0], end_line=span[1])
    return None


def _scope(path: str, span: LineRange, code: ChangeCode, side: Side) -> str:
    around = code.enclosing(path, span[0], side)
    return around.qualified if around else ""


def _is_defined(scope: str, path: str, code: ChangeCode) -> bool:
    return bool(scope) and any(_scope(path, (line, line), code, "new") == scope for line in code.lines(path).lines)


def _is_changed(file: FileDiff | None, span: LineRange, side: Side) -> bool:
    numbers = (line.number(side) for line in file.changed_lines()) if file else ()
    return any(number and span[0] <= number <= span[1] for number in numbers)
