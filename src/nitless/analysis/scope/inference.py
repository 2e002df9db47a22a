"""Infer a receiver's type from declarations in other files.

That is weak evidence, so the member must have a rare name, and the caller must rule out every other definition of it.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from nitless.analysis.languages.table import family_of
from nitless.analysis.paths import is_test
from nitless.analysis.scope.factories import is_fluent, returns
from nitless.analysis.scope.inheritance import Inheritance
from nitless.analysis.scope.receivers import declared_type, result_of, type_bound
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive, looks_like_definition
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.git.search import Hit

_MAX_FILES = 5
_MOCKS = re.compile(r"mock|double|stub|fake|spy|patch|prophes|Namespace|Struct", re.IGNORECASE)


def is_owner_elsewhere(
    code: HeadCode, trace: Trace, inheritance: Inheritance, symbol: ChangedSymbol, use: Reference
) -> bool:
    definition, variable = symbol.definition, use.qualifier.rpartition(".")[2]
    if not definition.owner or definition.is_constructor or not variable or variable in SELF:
        return False
    if symbol.language.family == "go" and symbol.term[0].islower():  # No other package has this name.
        return posixpath.dirname(use.path) == posixpath.dirname(symbol.path) and definition.kind == "function"
    if not _has_rare_name(trace, symbol, use):
        return False
    if symbol.language.dynamic and is_test(use.path) and _MOCKS.search(code.text(use.path)):
        return False
    if use.result_of:
        return _returns_owner(code, symbol, use.path, use.result_of)
    if "." not in use.qualifier.removeprefix("self.").removeprefix("this.") and variable != "?":
        declared = declared_type(code, use.path, use.line, variable).rpartition(".")[2]
        if declared and _is_subtype(code, inheritance, symbol, declared):
            return True
        function = result_of(code, use.path, use.line, variable)
        if function and _returns_owner(code, symbol, use.path, function):
            return True
        if "." not in use.qualifier and (declared or code.imports_named(use.path, variable)):
            return False
    return len(variable) >= 3 and _is_declared_as_owner(code, symbol, variable)


def _has_rare_name(trace: Trace, symbol: ChangedSymbol, use: Reference) -> bool:
    """A wrapper shares its name with the library's method that it calls. In Swift, labels are part of a name."""
    labels = use.call.keywords if use.call and symbol.language.family == "swift" and not symbol.is_gone else ()
    is_wrapper = any(found.delegates for other in trace.symbols if other.term == symbol.term for found in other.old)
    if is_wrapper or not is_distinctive("_".join((symbol.term, *labels))):
        return False
    nearest = trace.code_hits(symbol)[:200]  # Finding another definition now saves the searches that follow.
    return not (symbol.is_gone and any(looks_like_definition(hit.text, symbol.term) for hit in nearest))


def _is_declared_as_owner(code: HeadCode, symbol: ChangedSymbol, variable: str) -> bool:
    types = (type_bound(hit.path, hit.text, variable) for hit in _owner_lines(code, symbol, variable.lstrip("@")))
    return any(declared and declared.rpartition(".")[2] == symbol.definition.owner for declared in types)


def _returns_owner(code: HeadCode, symbol: ChangedSymbol, path: str, function: str) -> bool:
    owner = symbol.definition.owner
    if not (is_distinctive(function) or owner in code.text(path)):
        return False
    parsed = code.parsed(symbol.origin)
    if parsed and is_fluent(code, parsed, owner, function):
        return True
    paths = (hit.path for hit in _owner_lines(code, symbol, function) if looks_like_definition(hit.text, function))
    sources = filter(None, map(code.parsed, islice(dict.fromkeys((symbol.origin, *paths)), _MAX_FILES)))
    return any(returns(found, owner, may_wrap=True) for parsed in sources for found in parsed.named([function]))


def _is_subtype(code: HeadCode, inheritance: Inheritance, symbol: ChangedSymbol, name: str) -> bool:
    header = re.compile(rf"\b(?:class|interface|protocol|struct|object) {re.escape(name)}\b")
    paths = [hit.path for hit in _owner_lines(code, symbol, name) if header.search(hit.text)]
    return len(paths) == 1 and inheritance.has_owner(symbol, paths[0], name)


def _owner_lines(code: HeadCode, symbol: ChangedSymbol, word: str) -> Iterator[Hit]:
    """The lines that name both the symbol's owner and this word."""
    hits = code.lines_with(symbol.definition.owner, family_of)
    return (hit for hit in hits if word in hit.text and family_of(hit.path) == symbol.language.family)
