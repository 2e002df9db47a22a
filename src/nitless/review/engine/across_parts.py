"""Build the request that looks across the parts of a large change: the lines on which the parts share a name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nitless.context.layout.numbered_lines import GAP, MAX_WIDTH
from nitless.context.layout.splitting import cost
from nitless.core.context import Excerpt, Part
from nitless.core.secrets import redact
from nitless.core.text import CHARS_PER_TOKEN, clip

_MAX_TOKENS = 16_000
_NOTES_SHARE = 0.2
_MAX_ROWS_FOR_A_NAME = 6
_ROWS_BEFORE, _ROWS_AFTER = 2, 6
_CHANGED_ROW = re.compile(r"\d+\+|old \d+-")
_NAME = re.compile(r"[^\W\d]\w{3,60}")

_Row = tuple[int, int]  # The index of a diff, and of a row in it.


def across_parts(parts: Sequence[Part], summaries: Sequence[str]) -> Part:
    """The result is smaller than the largest of `parts`, so it fits one request even with a list of findings added."""
    tokens = min(max(sum(map(cost, part.excerpts)) for part in parts) * 3 // 4, _MAX_TOKENS)
    share = int(tokens * _NOTES_SHARE) * CHARS_PER_TOKEN // len(parts)
    notes = [
        clip(f"Part {number}: {clip(summary, share // 2)} Files: {', '.join(part.changed_paths)}.", share)
        for number, (part, summary) in enumerate(zip(parts, summaries, strict=True), 1)
    ]
    diffs = [(number, each) for number, part in enumerate(parts, 1) for each in part.excerpts if each.kind == "diff"]
    # Mask before rows are picked: a few rows of a key would not be recognised later.
    rows = [[clip(row, MAX_WIDTH) for row in redact(diff.text).split("\n")] for _, diff in diffs]

    room = (tokens - int(tokens * _NOTES_SHARE)) * CHARS_PER_TOKEN
    chosen: dict[int, set[int]] = {}
    for places in _shared_names([number for number, _ in diffs], rows):
        new = {
            (diff, near)
            for diff, row in places
            for near in range(max(row - _ROWS_BEFORE, 0), min(row + _ROWS_AFTER + 1, len(rows[diff])))
            if near not in chosen.get(diff, ())
        }
        size = sum(len(rows[diff][row]) + 2 for diff, row in new)
        size += sum(len(diffs[diff][1].path) + 40 for diff in {diff for diff, _ in new} - chosen.keys())
        if size <= room:
            room -= size
            for diff, row in new:
                chosen.setdefault(diff, set()).add(row)
    excerpts = (_excerpt(*diffs[diff], rows[diff], chosen[diff]) for diff in sorted(chosen))
    return Part(tuple(excerpts), tuple(notes))


def _shared_names(part_of: Sequence[int], rows: Sequence[Sequence[str]]) -> Iterator[list[_Row]]:
    """Some rows for each name that is in several parts and on a changed line. The rarest names come first."""
    places: dict[str, list[_Row]] = defaultdict(list)
    changed = set()
    for diff, texts in enumerate(rows):
        for row, text in enumerate(texts):
            if _CHANGED_ROW.match(text):
                changed.add((diff, row))
            for name in dict.fromkeys(_NAME.findall(text)):
                places[name.lower().replace("_", "")].append((diff, row))  # `user_id` is `userId` elsewhere.
    shared = [found for found in places.values() if part_of[found[0][0]] != part_of[found[-1][0]]]
    for found in sorted((found for found in shared if not changed.isdisjoint(found)), key=len):
        by_part: dict[int, list[_Row]] = defaultdict(list)
        for place in sorted(found, key=lambda place: place not in changed):
            by_part[part_of[place[0]]].append(place)
        each = max(_MAX_ROWS_FOR_A_NAME // len(by_part), 1)
        yield [place for group in by_part.values() for place in group[:each]][:_MAX_ROWS_FOR_A_NAME]


def _excerpt(part: int, diff: Excerpt, rows: Sequence[str], chosen: set[int]) -> Excerpt:
    shown: list[str] = []
    for row in sorted(chosen):
        shown += [GAP, rows[row]] if shown and row - 1 not in chosen else [rows[row]]
    return replace(diff, why=f"some lines from part {part}", text="\n".join(shown))
