"""Apply checked fixes to the work tree, never over text that has changed since the review."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from nitless.core.files import write_atomically
from nitless.core.finding import Finding
from nitless.core.text import split_lines
from nitless.git.local import open_clone
from nitless.review.findings.fixes import apply_fix, checked_fix
from nitless.review.input import ReviewInput


def apply_fixes(folder: Path, review: ReviewInput, findings: Sequence[Finding]) -> tuple[list[str], str | None]:
    """Returns a note about each fix, and an error message if a file could not be written."""
    fixable = sorted((f for f in findings if f.replacement is not None), key=lambda f: (f.file, -f.line))
    with open_clone(folder) as clone:
        if not clone.has_work_tree:
            return ["No fix was applied: this repository has no work tree."], None
        top = clone.top.resolve()
    reviewed = review.repo.read(review.change.revisions.head, (finding.file for finding in fixable))
    notes, unwritten = list[str](), []
    for path, group in groupby(fixable, key=lambda finding: finding.file):
        try:
            notes += _fix_file(top / path, reviewed.get(path, ""), list(group))
        except OSError as error:  # The review itself must not be lost.
            unwritten.append(f"{path} cannot be written: {error.strerror}. It is unchanged.")
    if unwritten:
        return notes, f"Not fixed: {' '.join(unwritten)} Check the disk's free space and the permissions."
    return notes or ["No finding came with a fix to apply."], None


def _fix_file(file: Path, reviewed: str, findings: list[Finding]) -> list[str]:
    """The findings come last line first, so that one fix does not move the next."""
    if file.resolve() != file or not file.is_file():
        return [f"Not fixed: {finding.place} is no longer a plain file." for finding in findings]
    text = before = file.read_bytes().decode(errors="surrogateescape")
    notes, last_fixed_line = [], float("inf")
    for finding in findings:
        span = (finding.line, finding.end_line)
        is_same = finding.end_line < last_fixed_line and _around(before, span) == _around(reviewed, span)
        if is_same and (fix := checked_fix(finding.file, _as_reviewed(text), span, finding.replacement or "")):
            text, last_fixed_line = apply_fix(text, span, fix), finding.line
            notes.append(f"Fixed {finding.place}: {finding.title}")
        else:
            notes.append(f"Not fixed: {finding.place} has changed since it was reviewed.")
    if text != before:
        write_atomically(file, text.encode(errors="surrogateescape"))
    return notes[::-1]


def _around(text: str, span: tuple[int, int]) -> list[str]:
    """The span's lines and one more on each side, since a line such as `}` may match by chance."""
    lines = split_lines(text)[max(span[0] - 2, 0) : span[1] + 1]
    return [_as_reviewed(line.removesuffix("\r")) for line in lines]


def _as_reviewed(text: str) -> str:
    """The review saw U+FFFD for bytes that are not UTF-8, and a parser takes no surrogates."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
