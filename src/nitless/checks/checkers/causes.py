"""The changed definitions that can break other code, and the files that name them."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nitless.analysis.paths import is_sample, vendor_folder
from nitless.analysis.syntax.line_patterns import is_comment
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.checks.checkers.checker import Checker
from nitless.core.change import Change
from nitless.core.errors import UsageError
from nitless.core.finding import Finding
from nitless.core.ignore import matcher
from nitless.core.text import ancestors
from nitless.git.repo import Repo
from nitless.git.search import CommitFiles, Hit

_MAX_CAUSES = 400
_PLAIN_IMPORT = re.compile(r"\s*(?:from|import)\b(?!.* as )")


class Cause(Struct, frozen=True, eq=False):
    """A changed definition. `moved` is a new definition, elsewhere, of a name that is gone."""

    symbol: ChangedSymbol
    moved: ChangedSymbol | None = None

    @property
    def name(self) -> str:
        return self.symbol.display_name

    @property
    def is_out_of_reach(self) -> bool:
        return self.symbol.is_gone or self.symbol.is_unexported

    def terms(self, checker: Checker) -> set[str]:
        """The words to search for. A field or a new method also changes how its type is built or implemented."""
        definition, is_added = self.symbol.definition, self.symbol.change_kind == "added"
        alters_type = checker.checks_fields if definition.kind == "value" else is_added
        return {"" if is_added else self.symbol.term, definition.owner if alters_type else ""} - {""}

    def reaches(self, checker: Checker, path: str) -> bool:
        """Whether code in `path` can use the name. In C, a `static` name in a source file is private to that file."""
        symbol = self.symbol
        is_static = symbol.language.scope == "global" and symbol.definition.header.startswith("static ")
        return path == symbol.origin or not (is_static and symbol.origin.endswith(checker.checks))

    def is_reported_by(self, finding: Finding) -> bool:
        return finding.cause == self.symbol.cause and f"`{self.name}`" in finding.title


def find_causes(repo: Repo, change: Change, symbols: Sequence[ChangedSymbol]) -> list[Cause]:
    added = {(s.definition.owner, s.term): s for s in symbols if s.change_kind == "added"}
    skipped = {file.path for file in change.files if file.is_low_priority or is_sample(file.path)}
    skipped.update(_untracked(repo, change))
    return [
        Cause(symbol, added.get((symbol.definition.owner, symbol.term)) if symbol.is_gone else None)
        for symbol in symbols
        if symbol.origin not in skipped and (_may_break(symbol) or _is_required_member(symbol))
    ][:_MAX_CAUSES]


def _may_break(symbol: ChangedSymbol) -> bool:
    """Whether the change is worth a checker's run.

    In C and C++ a changed type or field is not: types convert freely, and their names appear in too many files.
    """
    definition = symbol.definition
    is_data = definition.kind == "type" or (definition.kind == "value" and definition.owner)
    return symbol.is_gone or (symbol.changes_contract and not (is_data and "headers" in symbol.language.traits))


def _is_required_member(symbol: ChangedSymbol) -> bool:
    """Whether a new member is one that users must supply: a field with no default, or a method with no body."""
    definition = symbol.definition
    is_optional = definition.has_body or f"{definition.name}?" in definition.header
    is_optional |= "headers" in symbol.language.traits  # In C and C++ the body is in another file.
    return bool(definition.owner) and symbol.change_kind == "added" and (definition.is_constructor or not is_optional)


def _untracked(repo: Repo, change: Change) -> Iterator[str]:
    """The deleted files that git now ignores. The build may still write them."""
    deleted = [file.path for file in change.files if file.status == "deleted"]
    lists = {posixpath.join(folder, ".gitignore") for path in deleted for folder in ancestors(path)}
    for name, text in repo.read(change.revisions.head, lists).items():
        folder = name.removesuffix(".gitignore")
        with contextlib.suppress(UsageError):
            is_ignored = matcher(text.splitlines())
            yield from (path for path in deleted if path.startswith(folder) and is_ignored(path[len(folder) :]))


def find_users(
    checker: Checker, causes: Sequence[Cause], files: CommitFiles, change: Change, known: Sequence[Finding] = ()
) -> tuple[list[str], bool]:
    """The files with a use that is not reported yet, likeliest to break first, and whether the search was complete."""
    if not causes:
        return [], True
    added = {(file.path, line.new) for file in change.files for line in file.changed_lines() if line.new}
    vendors = {None, *(vendor_folder(cause.symbol.origin) for cause in causes)}

    def is_checked(path: str) -> bool:
        return path.endswith(checker.checks) and vendor_folder(path) in vendors and not is_sample(path)

    found = files.grep({term for cause in causes for term in cause.terms(checker)}, only=is_checked)
    # A use that the change did not touch is likelier to break, and so is a use of a name that few files have.
    users: dict[str, tuple[bool, int]] = {}
    for cause in causes:
        reported = [finding for finding in known if cause.is_reported_by(finding)]
        sites = {place for finding in reported for place in places_of(finding)}
        for term in cause.terms(checker):
            hits = [
                hit for hit in found.hits[term] if _is_use(checker, cause, hit) and (hit.path, hit.line) not in sites
            ]
            hits = [hit for hit in hits if not (reported and _PLAIN_IMPORT.match(hit.text))]
            spread = len({hit.path for hit in hits})
            for hit in hits:
                rank = (hit.path, hit.line) in added, spread
                users[hit.path] = min(rank, users.get(hit.path, rank))
        if _may_leave_prototype(cause, causes) and is_checked(cause.symbol.origin):
            users[cause.symbol.origin] = False, 0
    return sorted(users, key=users.__getitem__), not (found.unsearched or found.crowded)


def _may_leave_prototype(cause: Cause, causes: Sequence[Cause]) -> bool:
    """Whether a function has a new signature in its source file alone. Only compiling that file shows a conflict."""
    symbol = cause.symbol
    if "headers" not in symbol.language.traits or symbol.language.overloads or symbol.change_kind != "signature":
        return False
    is_shared = symbol.definition.kind == "function" and not symbol.definition.header.startswith("static ")
    return is_shared and all(other is cause or other.name != cause.name for other in causes)


def places_of(finding: Finding) -> set[tuple[str, int]]:
    return {(finding.file, finding.line), *((site.file, site.line) for site in finding.sites)}


def _is_use(checker: Checker, cause: Cause, hit: Hit) -> bool:
    symbol = cause.symbol
    needs_receiver = symbol.definition.owner and "headers" in symbol.language.traits and not symbol.language.overloads
    if needs_receiver and not re.search(rf"[.>]\s*{re.escape(symbol.term)}\b", hit.text):
        return False
    return cause.reaches(checker, hit.path) and not (is_comment(hit.text) or symbol.is_defined_at(hit))
