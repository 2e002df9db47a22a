"""Parse the output of `git diff-tree --patch`, with or without `--raw -z`."""

import re
from collections.abc import Iterable

from nitless.core.change import FileDiff, FileStatus, Hunk, Line
from nitless.core.text import decode

_STATUSES: dict[str, FileStatus] = {"A": "added", "D": "deleted", "R": "renamed"}
_RAW = re.compile(rb":(\d+) (\d+) (\w+) (\w+) (?:([RC])\d*\0([^\0]*)|([A-Z])\d*)\0([^\0]*)\0")
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_SECTION = "\ndiff --git "
_LEFT_OUT = "(left out) "
_RENAME = re.compile(r"^(?:rename|copy) from (.*)\n(?:rename|copy) to (.*)$", re.MULTILINE)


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


def split_patch(patch: str) -> list[tuple[FileDiff, bytes | None]]:
    """`split_files` for a stored patch, which has no raw records. The text is None for a file that was left out."""
    files: list[tuple[FileDiff, bytes | None]] = []
    for section in f"\n{patch}".split(_SECTION)[1:]:
        names, text = section.partition("\n")[0], section.encode()
        if names.startswith(_LEFT_OUT):
            files.append((_named(_unquoted(names.removeprefix(_LEFT_OUT))), None))
        elif moved := _RENAME.search(section.partition("\n@@ ")[0]):
            files.append((_named(_unquoted(moved[2]), _unquoted(moved[1])), text))
        else:  # The line is `a/NAME b/NAME`, so the second half is the name, even if it has spaces.
            files.append((_named(_unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")), text))
    return files


def naming_every_file(patch: str, paths: Iterable[str], *, is_cut: bool) -> str:
    """Add a line for each of `paths` that the patch lacks. If it was cut, its last file is incomplete and goes too."""
    whole = f"\n{patch}".rpartition(_SECTION)[0][1:] + "\n" if is_cut else patch
    present = {name for file, _ in split_patch(whole) for name in (file.path, file.old_path)}
    missing = ("".join(_quoted_byte(byte) for byte in path.encode()) for path in paths if path not in present)
    return whole + "".join(f'diff --git {_LEFT_OUT}"{name}"\n' for name in missing)


def paths_longer_than(patch: str, size: int) -> set[str]:
    """The old and new paths of the files that take more than `size` bytes of a patch."""
    return {name for file, text in split_patch(patch) if len(text or b"") > size for name in (file.path, file.old_path)}


def _named(path: str, old_path: str = "") -> FileDiff:
    return FileDiff(path, old_path or path, "renamed" if old_path else "modified", None, None, None, None)


def _quoted_byte(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string."""
    if not (len(name) > 1 and name[0] == name[-1] == '"'):
        return name
    return decode(name[1:-1].encode().decode("unicode_escape", "ignore").encode("latin-1", "replace"))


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
