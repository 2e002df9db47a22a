"""What nitless needs to know about one type checker or compiler."""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.checks.diagnostics import Diagnostic

# "missing": a name does not exist. "call": the arguments do not fit in number or name. "type": a type does not fit.
# "unknown type": the checker could not work out a type, usually because a dependency is missing. "unchecked": the file
# was not checked.
ErrorKind = Literal["missing", "call", "type", "unknown type", "unchecked"]
BREAKS = ("missing", "call", "type")
_MAX_PLACE_DIGITS = 20  # A longer number is quoted source, not a line or a column, and `int` may refuse it.
DECLARATION = "declaration"  # The rule of an error at a prototype that its definition does not match.
UNREADABLE = "unreadable"  # A rule of ours, for a file that stopped a checker and was left out.


class CheckerFailed(Exception):
    """A checker gave no result that can be trusted. The message completes "The checker ..."."""


class ErrorPattern(Struct, frozen=True):
    """Recognises an error by its rule and message, joined by a space. The group `name` is what the error is about."""

    kind: ErrorKind
    regex: str
    only_in: tuple[str, ...] = ()  # File endings, if it does not hold for all.


class Job(Struct, frozen=True, kw_only=True):
    """One run of a checker. `project`, `files` and `paths` are relative to `tree`."""

    program: Path
    tree: Path
    scratch: Path  # An empty folder beside the tree, for generated configuration.
    cache: Path  # A folder that outlives the run.
    project: str
    files: Sequence[str]  # To check.
    paths: Sequence[str]  # All that the tree holds.


class Command(Struct, frozen=True):
    """A command to run in the tree. With `readable`, the kernel confines it to the job's folders and these."""

    args: Sequence[str]
    env: Mapping[str, str] = {}
    readable: Sequence[Path] | None = None


class Checker(Struct, frozen=True, kw_only=True, eq=False):
    """A row of the table of checkers."""

    name: str
    language: str
    family: str  # As in the table of languages.
    find: Callable[[str], Path | None]  # Its program, given a PATH.
    how_to_get: str
    checks: tuple[str, ...]  # The endings of the files that it can be asked to check.
    reads: tuple[str, ...]  # The endings of the files that it needs.
    project_files: tuple[str, ...] = ()  # Each folder that holds one is checked on its own.
    max_files: int
    command: Callable[[Job], Command]  # Also writes the configuration.
    parse: Callable[[str], Iterable[Diagnostic]]
    errors: tuple[ErrorPattern, ...]
    # The name and text of a file with a deliberate "call" error. A run that does not report it has checked nothing.
    probe: tuple[str, str]
    # An import that was not found, matched as in `errors`. The group `name` is a folder or module that it needs.
    missing_import: str = ""
    follow_on: str = "(?!)"  # The errors that an absent dependency causes further on, matched in the same way.
    hidden_names: str = "(?!)"  # A file that matches may define top-level names in a way that the checker cannot see.
    hidden_members: str = "(?!)"  # The same for the members of its types.
    # The kinds of break that it finds whenever tracing does, even with no dependencies. If it finds none at a place,
    # tracing's finding of that kind is dropped.
    overrules_tracing: tuple[ErrorKind, ...] = ()
    # Whether every build has a line, given its file and the lines above it.
    is_built: Callable[[str, Sequence[str]], bool] = lambda *_: True
    # Whether it sees every parent that may supply this member. If so, a member of another type does not matter.
    sees_parents: Callable[[HeadCode, ChangedSymbol], bool] | None = None
    checks_fields: bool = False  # Whoever builds a value of a type must supply exactly its fields.
    needs_confinement: bool = False  # No option stops it from reading any file that the source names.

    def classify(self, error: Diagnostic) -> tuple[ErrorKind | None, str]:
        """The kind of an error, and the name that its message gives, if any."""
        if error.rule == UNREADABLE:
            return "unchecked", ""
        for pattern in self.errors:
            applies = not pattern.only_in or error.path.endswith(pattern.only_in)
            if applies and (found := re.search(pattern.regex, f"{error.rule} {error.message}")):
                return pattern.kind, found.groupdict().get("name") or ""
        return None, ""

    def absent_module(self, error: Diagnostic) -> str | None:
        """For an import that was not found, the path that it needs. That is empty for a relative import."""
        found = re.search(self.missing_import or "(?!)", f"{error.rule} {error.message}")
        return found and (found["name"] or "").replace(".", "/")


def on_path(*names: str) -> Callable[[str], Path | None]:
    return lambda path: next((Path(found) for name in names if (found := shutil.which(name, path=path))), None)


def line_parser(regex: str) -> Callable[[str], list[Diagnostic]]:
    """A parser for a pattern with the groups `path`, `line` and `message`, and perhaps `column` and `rule`."""

    def parse(output: str) -> list[Diagnostic]:
        rows = (found.groupdict("") for found in re.finditer(regex, output, re.MULTILINE))
        return [
            Diagnostic(row["path"], int(row["line"]), row["message"], row.get("rule", ""), int(row.get("column") or 0))
            for row in rows
            if len(row["line"] + row.get("column", "")) <= _MAX_PLACE_DIGITS
        ]

    return parse
