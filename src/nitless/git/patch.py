"""Parse the output of `git diff-tree --raw -z --patch`."""

import re

from nitless.core.change import FileDiff, FileStatus, Hunk, Line
from nitless.core.text import decode

_STATUSES: dict[str, FileStatus] = {"A": "added", "D": "deleted", "R": "renamed"}
_RAW = re.compile(rb":(\d+) (\d+) (\w+) (\w+) (?:([RC])\d*\0([^\0]*)|([A-Z])\d*)\0([^\0]*)\0")
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def split_files(output: bytes) -> list[tuple[FileDiff, bytes]]:
    """Each file, without hunks, and its patch text.

    Names come from the raw records, which are never quoted. Patches follow in the same order.
    """
    records, offset = [], 0
    while record := _RAW.match(output, offset):
        records.append(record)
        offset = record.end()
    sections = iter(output[offset:].split(b"\ndiff --git "))
    files = []
    for record in records:
        old_mode, new_mode, old_blob, new_blob, moved, old_path, letter, path = map(decode, record.groups(b""))
        patch = next(sections, b"")
        if letter == "T":  # A file that became a link, or the reverse, is written as a deletion and an addition.
            patch += b"\n" + next(sections, b"")
        status = _STATUSES.get(moved or letter, "modified")
        blobs = _unless_zero(old_blob), _unless_zero(new_blob)
        file = FileDiff(path, old_path or path, status, *blobs, _unless_zero(old_mode), _unless_zero(new_mode))
        files.append((file, patch))
    return files


def parse_hunks(patch: bytes) -> tuple[Hunk, ...]:
    hunks = []
    for chunk in decode(patch).split("\n@@ ")[1:]:
        header, *rows = f"@@ {chunk}".split("\n")
        if starts := _HUNK.match(header):
            hunks.append(_hunk(int(starts[1]), int(starts[2]), rows))
    return tuple(hunks)


def count_changes(patch: bytes) -> int:
    """The added and deleted lines, counted without the memory that parsing them takes."""
    start = patch.find(b"\n@@ ")
    return patch.count(b"\n+", start) + patch.count(b"\n-", start) if start >= 0 else 0


def is_binary(patch: bytes) -> bool:
    return b"\nBinary files " in patch


def _hunk(old_start: int, new_start: int, rows: list[str]) -> Hunk:
    lines, old, new = [], old_start, new_start
    for row in rows:
        sign, text = row[:1], row[1:]
        if sign == "+":
            lines.append(Line("+", text, None, new))
        elif sign == "-":
            lines.append(Line("-", text, old, None))
        elif sign == " ":
            lines.append(Line(" ", text, old, new))
        elif sign != "\\":  # Only "\ No newline at end of file" may interrupt a hunk.
            break
        old += sign in "- "
        new += sign in "+ "
    return Hunk(old_start, new_start, tuple(lines))


def _unless_zero(value: str) -> str | None:
    return value if value.strip("0") else None
