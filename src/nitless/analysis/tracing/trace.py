"""Search once for everything that a change touches."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from nitless.analysis.languages.table import family_of, modules_of
from nitless.analysis.paths import is_doc, is_noise, is_test, vendor_folder
from nitless.analysis.syntax.line_patterns import is_comment, is_distinctive
from nitless.analysis.syntax.modules import module_name
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.reexports import each_name, is_reexport
from nitless.analysis.tracing.search_terms import SearchTerm, choose_terms
from nitless.analysis.tracing.symbols import ChangedSymbol, EditedFile
from nitless.core.change import FileDiff
from nitless.git.search import Hit, SearchResult

MAX_SYMBOLS = 400
_MAX_ALIASES = 20
_FEW_HITS = 200
_ACCESS = re.compile(r"\b(\w+)(?=(?:\??\.|->|::)(\w+))")


class Trace(Struct):
    """The result of the search: the changed symbols and other terms, and the lines of the head that contain them."""

    symbols: list[ChangedSymbol]
    terms: list[SearchTerm]
    found: SearchResult
    added: set[tuple[str, int]]  # The path and number of each added line.
    untraced: int  # How many symbols with `changes_contract` were left out by `MAX_SYMBOLS`.
    edited_uses: set[tuple[str, str]]  # The receivers and members on deleted lines.
    _code_hits: dict[ChangedSymbol, list[Hit]] = {}

    def hits(self, term: str) -> list[Hit]:
        return self.found.hits.get(term, [])

    def is_added(self, place: Hit | Reference) -> bool:
        return (place.path, place.line) in self.added

    def older_hits(self, term: str) -> list[Hit]:
        """The hits on lines that the change did not write."""
        return [hit for hit in self.hits(term) if not self.is_added(hit)]

    def code_hits(self, symbol: ChangedSymbol) -> list[Hit]:
        """The hits that may be code in a language that can use the symbol."""
        if symbol not in self._code_hits:
            hits = (hit for hit in self.hits(symbol.term) if family_of(hit.path) == symbol.language.family)
            self._code_hits[symbol] = [hit for hit in hits if not is_comment(hit.text)]
        return self._code_hits[symbol]


def trace_change(code: HeadCode, edited: Sequence[EditedFile], other_terms: Iterable[str] = ()) -> Trace:
    """`other_terms` are found in the same pass, since each pass reads the whole repository."""
    ranked = sorted(
        (symbol for file in edited for symbol in file.symbols),
        key=lambda symbol: (not symbol.changes_contract, symbol.change_kind == "added", bool(symbol.definition.owner)),
    )
    symbols, files = ranked[:MAX_SYMBOLS], [file.file for file in edited]
    known = {symbol.term for symbol in ranked} | {callee.name for file in edited for callee in file.callees}
    terms = choose_terms(code, files, known)
    # Any use of a "major" term may be broken, so all are wanted. For a "minor" term, a few uses are enough.
    major = {symbol.term for symbol in symbols if symbol.changes_contract}
    major |= {module_name(file.old_path) for file in files if is_moved_or_deleted(file)}
    gone = {symbol.term for symbol in symbols if symbol.is_gone}
    imported = (each for file in edited for symbol in file.dropped_imports for each in each_name(code, symbol))
    dropped = [symbol for symbol in imported if symbol.term not in gone][:MAX_SYMBOLS]
    major |= {symbol.term for symbol in dropped}
    called = (symbol for symbol in symbols if not _is_test_case(symbol))
    minor = {symbol.term for symbol in called if symbol.change_kind == "body" or is_distinctive(symbol.term)}
    minor |= {term.text for term in terms} | {term for file in files[:100] for term in path_terms(file)}
    minor.update(other_terms)
    vendors = {None, *(vendor_folder(file.path) for file in files)}  # Vendored code does not call the project's.

    def is_searched(path: str) -> bool:
        return vendor_folder(path) in vendors and (family_of(path) is not None or not is_noise(path))

    found = code.search(major | minor, dict.fromkeys(minor - major, _FEW_HITS), is_searched)
    symbols[:0] = [symbol for symbol in dropped if is_reexport(code, symbol, found.hits[symbol.term])]
    _follow_aliases(code, symbols, found)
    added = {(file.path, line.new) for file in files for line in file.changed_lines() if line.new}
    untraced = sum(symbol.changes_contract for symbol in ranked[MAX_SYMBOLS:])
    deleted = (line.text[:500] for file in files for line in file.changed_lines() if line.old)
    edited_uses = {pair for text in deleted for pair in _ACCESS.findall(text) if pair[1] in major}
    return Trace(symbols, terms, found, added, untraced, edited_uses)


def is_moved_or_deleted(file: FileDiff) -> bool:
    """Whether a source file is no longer where its importers look for it."""
    return file.status in ("deleted", "renamed") and family_of(file.old_path) is not None


def path_terms(file: FileDiff) -> set[str]:
    """How a document would name a changed file."""
    if file.status == "added" or is_doc(file.path):
        return set()
    name = posixpath.basename(file.old_path)
    return {name if is_distinctive(name.partition(".")[0]) else file.old_path}


def _is_test_case(symbol: ChangedSymbol) -> bool:
    return is_test(symbol.path) and symbol.term.lower().startswith(("test", "setup", "teardown"))


def _follow_aliases(code: HeadCode, symbols: list[ChangedSymbol], found: SearchResult) -> None:
    """Add the lines that use a changed name under another one, given by an import or a re-export."""
    # Each alias maps to the original name and the only file that uses the alias, or None if other files may too.
    aliases: dict[str, tuple[str, str | None]] = {}
    for term in sorted({symbol.term for symbol in symbols if symbol.change_kind != "added"}):
        hits = [hit for hit in found.hits.get(term, ()) if _may_rename(hit, term)][:_MAX_ALIASES]
        code.load(hit.path for hit in hits)
        for hit in hits:
            is_index = hit.path.endswith(modules_of(hit.path).indexes)
            for alias in (i.local for i in code.imports(hit.path) if i.name == term != i.local):
                is_shared = is_index or re.search(r"\bexport\b|\bpub use", hit.text)
                if len(aliases) < _MAX_ALIASES:
                    aliases[alias] = term, None if is_shared or alias in aliases else hit.path
    if aliases:
        paths = {path for _, path in aliases.values()}
        more = code.search(aliases, dict.fromkeys(aliases, _FEW_HITS), None if None in paths else paths.__contains__)
        for alias, (term, path) in aliases.items():
            known = set(found.hits[term])
            found.hits[term] += [hit for hit in more.hits[alias] if path in (None, hit.path) and hit not in known]


def _may_rename(hit: Hit, term: str) -> bool:
    is_destructured = f"{term}: " in hit.text and "require(" in hit.text
    return f"{term} as " in hit.text or is_destructured or (hit.text.startswith("using ") and "=" in hit.text)
