"""Find the uses that would be broken if their name refers to a changed definition. The model sees them all."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from nitless.analysis.languages.table import language_of
from nitless.analysis.scope.resolve import refers_to, resolves_to
from nitless.analysis.syntax.line_patterns import is_distinctive, is_import, qualifiers
from nitless.analysis.syntax.outline import Definition
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.core.text import count
from nitless.git.search import Hit

_NEAR_FILES = 60
_MAX_FILES = 300
_MAX_RESOLVED = 200  # For one name.


class SuspectUse(Struct, frozen=True):
    """A use that does not match the changed symbol. For a call, `problem` completes the sentence "This call ...".

    `is_resolved`: imports and scopes lead from the use to the symbol. Otherwise only the name may match.
    """

    symbol: ChangedSymbol
    use: Reference
    problem: str
    is_resolved: bool


def find_suspects(code: HeadCode, trace: Trace) -> list[SuspectUse]:
    """The suspect uses, in the order of the symbols. It works file by file, since few parsed files fit the cache."""
    users = {symbol: _users(trace, symbol) for symbol in trace.symbols}
    code.load(path for hits_in in users.values() for path in hits_in)
    symbols_in: dict[str, list[ChangedSymbol]] = {}
    for symbol, hits_in in users.items():
        for index, (path, hits) in enumerate(hits_in.items()):
            if not code.timed_out() and any(_may_mean(code, symbol, hit, is_far=index >= _NEAR_FILES) for hit in hits):
                symbols_in.setdefault(path, []).append(symbol)
    found: dict[ChangedSymbol, list[SuspectUse]] = {symbol: [] for symbol in trace.symbols}
    for path, symbols in symbols_in.items():
        code.find_references(path, {symbol.term for symbol in symbols})
        for symbol in symbols:
            for use in uses_of(code, symbol, path):
                if problem := _problem(symbol, use):
                    is_checked = len(found[symbol]) < _MAX_RESOLVED and not code.timed_out()
                    is_resolved = is_checked and bool(refers_to(code, symbol, use))
                    found[symbol].append(SuspectUse(symbol, use, problem, is_resolved))
    return list(chain.from_iterable(found.values()))


def _users(trace: Trace, symbol: ChangedSymbol) -> dict[str, list[Hit]]:
    """The nearest files in which the symbol may have a broken use, with their hits."""
    by_path: dict[str, list[Hit]] = {}
    if _is_name_gone(symbol) or symbol.is_unexported or _may_reject_calls(symbol):
        for hit in trace.code_hits(symbol):
            is_adapted = trace.is_added(hit) and not symbol.is_gone
            if not (is_adapted or symbol.is_defined_at(hit)):
                by_path.setdefault(hit.path, []).append(hit)
    return dict(islice(by_path.items(), _MAX_FILES))


def uses_of(code: HeadCode, symbol: ChangedSymbol, path: str) -> Iterator[Reference]:
    """A file's references to the symbol's name, or to an alias that it imports the symbol under."""
    aliases = {found.local for found in code.imports(path) if found.name == symbol.term}
    for name in sorted({symbol.term, *aliases}):
        yield from code.references(path, name)


def _may_mean(code: HeadCode, symbol: ChangedSymbol, hit: Hit, *, is_far: bool) -> bool:
    """Whether a hit may refer to the symbol, judged without parsing. A distant file needs more than the name."""
    if is_import(hit.text) and not is_far:
        return True
    prefixes = qualifiers(hit.text, symbol.term, hit.path)
    answers = {resolves_to(code, symbol, hit.path, hit.line, qualifier, deep=False) for qualifier in prefixes}
    owner = symbol.definition.owner
    is_common_field = "headers" in symbol.language.traits and owner and not is_distinctive(symbol.term)
    if True in answers or not (is_far or is_common_field):
        return answers != {False}
    # A variable can be traced to the owner only in a file that names the owner. For a common field name in C or C++,
    # require the declaration itself, as in `Cart *cart`.
    variables = "|".join(re.escape(prefix.rpartition(".")[2]) for prefix in prefixes) if is_common_field else ""
    declares = rf"{re.escape(owner)}[\s*&]+(?:{variables})\b" if variables else re.escape(owner)
    return bool(owner and None in answers and re.search(declares, code.text(hit.path)))


def _is_name_gone(symbol: ChangedSymbol) -> bool:
    return symbol.is_gone and not symbol.definition.is_constructor


def _may_reject_calls(symbol: ChangedSymbol) -> bool:
    if symbol.change_kind != "signature" or symbol.language.arity_errors == "neither":
        return False
    if not all(found.signature for found in (*symbol.old, *symbol.new)):
        return False
    return not all(any(_is_compatible(now, was) for now in symbol.new) for was in symbol.old)


def _is_compatible(now: Definition, was: Definition) -> bool:
    return bool(now.signature and was.signature and now.signature.covers(was.signature)) and now.results == was.results


def _problem(symbol: ChangedSymbol, use: Reference) -> str | None:
    if symbol.is_unexported:
        is_imported = use.role == "import" or (use.role == "use" and use.qualifier)
        return "hidden" if is_imported and use.path != symbol.origin else None
    if use.key_of and not symbol.definition.owner:
        return None
    if _is_name_gone(symbol):
        is_loaded = use.role == "import" and "lazy_imports" not in symbol.language.traits
        return "gone" if use.role == "use" or is_loaded else None
    return _call_problem(symbol, use) if use.role == "use" else None


def _call_problem(symbol: ChangedSymbol, use: Reference) -> str | None:
    language = language_of(use.path)
    if use.call is None or language is None or language.arity_errors == "neither":
        return None
    matches_none = all(mismatch(symbol, use, now) for now in symbol.new)
    if matches_none and not all(mismatch(symbol, use, was) for was in symbol.old):
        return mismatch(symbol, use, symbol.new[0])
    if use.results and use.results == symbol.definition.results != symbol.new[0].results:
        return f"expects {count(use.results, 'result')} where it returns {symbol.new[0].results}"
    return None


def mismatch(symbol: ChangedSymbol, use: Reference, overload: Definition) -> str | None:
    """How a call's arguments fail to fit one of the symbol's definitions."""
    language, call, definition = language_of(use.path), use.call, symbol.definition
    assert language and call and overload.signature
    is_called_on_type = use.qualifier.rpartition(".")[2] in (definition.owner, "Self") and not definition.is_constructor
    passes_self = is_called_on_type and overload.signature.receiver and "@classmethod" not in overload.header
    given = replace(call, positional=call.positional - 1) if passes_self else call  # As in `Type.method(self)`.
    return overload.signature.mismatch(given, allow_extra=language.arity_errors == "too few")
