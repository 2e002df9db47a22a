"""Merge conflicts that were left in a file."""

import re
from collections.abc import Iterator

from nitless.analysis.findings.wording import structural_finding
from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_sample, is_test
from nitless.analysis.tracing.head_code import HeadCode
from nitless.core.change import Change, FileDiff
from nitless.core.finding import CodeLocation, Finding

CONFLICT_TITLE = "A merge conflict was left in the file"
_HOLDS_EXAMPLES = re.compile(r"\.(?:patch|diff|snap|golden|out|t|test|expected)$|conflict|merge", re.IGNORECASE)
_FENCE = re.compile(r"\s*(?:```|~~~|-{4}$)")


def conflict_markers(code: HeadCode, change: Change) -> Iterator[Finding]:
    for file in change.files:
        is_data = not family_of(file.path) and (is_test(file.path) or _HOLDS_EXAMPLES.search(file.path))
        starts = [] if is_data or is_sample(file.path) else list(_conflicts(file))[:100]
        if sites := [CodeLocation(file.path, line) for line in starts if not _is_quoted(code, file.path, line)]:
            scenario = "The file still holds both sides of a merge, between `<<<<<<<` and `>>>>>>>`."
            fix = "Resolve the conflict and delete the markers."
            yield structural_finding(code, CONFLICT_TITLE, scenario, fix, sites, None)


def _conflicts(file: FileDiff) -> Iterator[int]:
    """The first line of each added run of all three markers."""
    start, is_divided = None, False
    for line in (line for line in file.changed_lines() if line.new):
        if line.text.startswith("<<<<<<< "):
            start, is_divided = line.new, False
        elif line.text.rstrip() == "=======":
            is_divided = True
        elif line.text.startswith(">>>>>>> ") and start and is_divided:
            yield start
            start = None


def _is_quoted(code: HeadCode, path: str, line: int) -> bool:
    """Whether the marker is in a string, a comment or a document's code block, where it may be an example."""
    if not family_of(path):
        return sum(bool(_FENCE.match(text)) for text in code.lines(path)[:line]) % 2 == 1
    markers = [use for use in code.references(path, "<<<<<<<") if use.line == line]
    return not markers or any(use.is_quoted or use.role == "comment" for use in markers)
