"""A change to review: its commits and its diff."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Side = Literal["old", "new"]
FileStatus = Literal["added", "modified", "deleted", "renamed"]

SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"


class Line(Struct, frozen=True):
    """One line of a hunk. `text` has no newline, but keeps the CR of a CRLF file."""

    sign: Literal["+", "-", " "]
    text: str
    old: int | None
    new: int | None

    def number(self, side: Side) -> int | None:
        return self.old if side == "old" else self.new


class Hunk(Struct, frozen=True):
    """A run of diff lines. A side with no lines starts at the line before the hunk, as git writes it."""

    old_start: int
    new_start: int
    lines: tuple[Line, ...]


class FileDiff(Struct, frozen=True):
    """The diff of one file. `old_path` differs only after a rename; a missing side has no blob or mode."""

    path: str
    old_path: str
    status: FileStatus
    old_blob: str | None
    new_blob: str | None
    old_mode: str | None
    new_mode: str | None
    hunks: tuple[Hunk, ...] = ()
    is_low_priority: bool = False  # It seems generated, vendored or bulk data, so it is read last.
    notes: tuple[str, ...] = ()  # For a model: what changed besides the hunks that it is shown.

    def changed_lines(self) -> Iterator[Line]:
        return (line for hunk in self.hunks for line in hunk.lines if line.sign != " ")

    def edits(self) -> Iterator[tuple[int, Line]]:
        """Each changed line with its place in the new file. A deleted line sits at the line that follows it."""
        for hunk in self.hunks:
            place = max(hunk.new_start, 1)
            for line in hunk.lines:
                if line.sign != " ":
                    yield place, line
                place += line.new is not None


class FileOutcome(Struct, frozen=True):
    """Whether one changed file was reviewed, and if not, why."""

    path: str
    state: Literal["reviewed", "skipped", "failed"]
    reason: str | None = None


class LinkedIssue(Struct, frozen=True):
    """An issue that a change refers to. `name` is `#12`, or `owner/name#12` in another repository."""

    name: str
    title: str
    body: str
    closes: bool = False


class Remark(Struct, frozen=True):
    """What a person wrote on a pull request. `path` is the file of an inline comment."""

    author: str
    text: str
    path: str = ""


class Description(Struct, frozen=True):
    """What people say about a change. All of it is untrusted."""

    title: str = ""
    body: str = ""
    author: str = ""
    head_branch: str = ""
    base_branch: str = ""
    commits: tuple[str, ...] = ()  # Their messages, oldest first.
    issues: tuple[LinkedIssue, ...] = ()
    comments: tuple[Remark, ...] = ()  # By the author and trigger users.
    focus: str = ""  # What the person who asked for this review wants it to look for.


class Revisions(Struct, frozen=True):
    """A change's full commit ids. `base` is the merge base; conventions and rules are read from `rules`."""

    base: str
    head: str
    rules: str


class Change(Struct, frozen=True):
    """The diff to review. Each changed path is in `files`, or in `left_out` with the reason.

    `files` includes pure renames, mode changes and some deleted files, which have no hunks.
    """

    revisions: Revisions
    description: Description
    files: tuple[FileDiff, ...]
    left_out: tuple[FileOutcome, ...] = ()

    @property
    def size(self) -> int:
        return sum(1 for file in self.files for _ in file.changed_lines())
