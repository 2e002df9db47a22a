"""Line up two versions of a text, and build hunks from the edits that are to be shown."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

from nitless.core.change import Hunk, Line

MAX_COMPARED_LINES = 3000  # Between the first and the last difference. The time is quadratic at worst.


class Edit(Struct, frozen=True):
    """The lines `old` become the lines `new`. Both are indices from 0."""

    old: range
    new: range


def align(old: Sequence[str], new: Sequence[str]) -> list[tuple[bool, Edit]] | None:
    """Both texts as runs in order, each with whether its lines are equal. None if they are too long to compare."""
    shorter = min(len(old), len(new))
    start = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - start) if old[-1 - at] != new[-1 - at]), shorter - start)
    old_end, new_end = len(old) - tail, len(new) - tail
    if min(old_end, new_end) - start > MAX_COMPARED_LINES:
        return None
    old_at, new_at = range(start, old_end), range(start, new_end)
    middle = SequenceMatcher(None, old[start:old_end], new[start:new_end]).get_opcodes()
    return [
        (True, Edit(range(start), range(start))),
        *(
            (tag == "equal", Edit(old_at[old_from:old_to], new_at[new_from:new_to]))
            for tag, old_from, old_to, new_from, new_to in middle
        ),
        (True, Edit(range(old_end, len(old)), range(new_end, len(new)))),
    ]


def build_hunks(
    old: Sequence[tuple[int, str]], new: Sequence[tuple[int, str]], edits: Collection[Edit], context: int = 3
) -> tuple[Hunk, ...]:
    """`old` and `new` are numbered lines. Context comes from `new`, with old numbers counted from the nearest edit."""

    def kept(start: int, stop: int, shift: int) -> Iterator[Line]:
        for at, (number, text) in enumerate(new[start:stop], start):
            yield Line(" ", text, old[min(max(at + shift, 0), len(old) - 1)][0] if old else None, number)

    groups: list[list[Edit]] = []
    for edit in edits:
        if not groups or edit.new.start - groups[-1][-1].new.stop > 2 * context:
            groups.append([])
        groups[-1].append(edit)
    hunks = []
    for group in groups:
        at = first = max(group[0].new.start - context, 0)
        lines: list[Line] = []
        for edit in group:
            lines += kept(at, edit.new.start, edit.old.start - edit.new.start)
            lines += [Line("-", text, number, None) for number, text in old[edit.old.start : edit.old.stop]]
            lines += [Line("+", text, None, number) for number, text in new[edit.new.start : edit.new.stop]]
            at = edit.new.stop
        lines += kept(at, at + context, group[-1].old.stop - at)
        old_start = old[max(group[0].old.start - context, 0)][0] if old else 0
        hunks.append(Hunk(old_start, new[first][0] if new else 0, tuple(lines)))
    return tuple(hunks)
