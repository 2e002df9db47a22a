"""Show a block that moved only once. Its new place is still shown: names and order may mean something else there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nitless.core.change import FileDiff, Line
from nitless.core.secrets import is_secret_file

_FEWEST_LINES = 8
_MAX_PLACES = 20

_Places = dict[tuple[str, ...], list[tuple[str, dict[int, str], int]]]  # Added lines, by the text that starts there.


def with_moves_folded(files: Sequence[FileDiff]) -> list[FileDiff]:
    """Each run of deleted lines that is added again, exactly, becomes its first line and a note."""
    places: _Places = defaultdict(list)
    if any(line.old for file in files for line in file.changed_lines()):
        for file in filter(_is_plain, files):
            added = {line.new: line.text for line in file.changed_lines() if line.new}
            for number in added:
                if number + 1 in added and len(found := places[added[number], added[number + 1]]) < _MAX_PLACES:
                    found.append((file.path, added, number))
    return [
        replace(file, hunks=tuple(replace(hunk, lines=tuple(_folded(hunk.lines, places))) for hunk in file.hunks))
        if _is_plain(file) and places
        else file
        for file in files
    ]


def _is_plain(file: FileDiff) -> bool:
    return not (file.is_low_priority or is_secret_file(file.path) or is_secret_file(file.old_path))


def _folded(lines: Sequence[Line], places: _Places) -> Iterator[Line]:
    at = 0
    while at < len(lines):
        first = lines[at]
        yield first
        may_start = first.sign == "-" and first.text.strip()
        found = places.get(tuple(line.text for line in lines[at : at + 2]), []) if may_start else []
        matches = ((_length(lines, at, added, start), path, start) for path, added, start in found)
        size, path, start = max(matches, default=(0, "", 0))
        if size >= _FEWEST_LINES:
            note = f"… [these {size} lines moved, unchanged, to {path}:{start}]"
            yield replace(lines[at + 1], text=note)
        at += size if size >= _FEWEST_LINES else 1


def _length(lines: Sequence[Line], at: int, added: dict[int, str], start: int) -> int:
    size = 0
    while at + size < len(lines) and lines[at + size].sign == "-" and lines[at + size].text == added.get(start + size):
        size += 1
    return size
