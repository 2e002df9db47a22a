"""The walkthrough as Markdown. All of its text comes from a model."""

from collections.abc import Sequence

from nitless.core.report import FileNote
from nitless.core.text import clip
from nitless.publish.markdown import blocks, rows_that_fit
from nitless.publish.sanitise import code_span, line

_MAX_CHECKS = 3


def walkthrough_text(notes: Sequence[FileNote], room: int) -> str:
    groups: dict[str, list[FileNote]] = {}
    for note in notes:
        groups.setdefault(note.group.casefold(), []).append(note)
    rows = []
    for first, *others in groups.values():
        title = f"\n**{line(first.group) or 'Other'}**\n\n" if len(groups) > 1 else ""
        rows += [title + _row(first.file, first.change), *(_row(note.file, note.change) for note in others)]
    checks = [_row(note.file, note.check) for note in notes if note.check][:_MAX_CHECKS]
    hardest = blocks("**Look hardest at**", rows_that_fit(checks, room // 3, "file")) if checks else ""
    return blocks(rows_that_fit(rows, room - len(hardest), "file").lstrip(), hardest)


def _row(path: str, text: str) -> str:
    return f"- {code_span(clip(path, 300))}: {line(text)}"
