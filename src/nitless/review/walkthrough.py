"""Put the walkthrough together from this review's answers and the last review's."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.change import Change
from nitless.core.report import FileNote

MAX_FILES = 60


def merged_walkthrough(earlier: Sequence[FileNote], new: Sequence[FileNote], change: Change) -> tuple[FileNote, ...]:
    """One note for each file of the change. After a push, a file that was read again keeps its place and group."""
    paths = {file.path for file in change.files}
    notes: dict[str, FileNote] = {}
    for note in new:
        notes.setdefault(note.file, note)
    if any(note.file in paths and note.file not in notes for note in earlier):
        updated = {note.file: replace(notes.pop(note.file, note), group=note.group) for note in earlier}
        notes = updated | notes
    return tuple(note for note in notes.values() if note.file in paths)[:MAX_FILES]
