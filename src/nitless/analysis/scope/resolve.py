"""Whether a name at some place means the definition that changed: yes, no, or None for "cannot tell"."""

import re

from nitless.analysis.scope.receivers import declared_type
from nitless.analysis.scope.visibility import is_private, names_owner, names_symbol
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive
from nitless.analysis.syntax.modules import resolve
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol


def resolves_to(
    code: HeadCode, symbol: ChangedSymbol, path: str, line: int, through: str, *, deep: bool
) -> bool | None:
    """`through` is the use's qualifier. Only a `deep` look may parse the file."""
    definition = symbol.definition
    if deep and symbol.language.family in ("python", "js"):  # The modules that may pass the name on.
        wanted = (found for found in code.imports(path) if found.name in (definition.name, definition.owner or "*"))
        code.load(filter(None, (resolve(found.module, path, code.snapshot.blobs) for found in wanted)))
    if not definition.owner:
        return names_symbol(code, symbol, path, through, definition.name)
    if definition.is_constructor:
        return names_owner(code, symbol, path, through)
    if is_private(symbol) and path != symbol.origin:
        return False
    *outer, last = through.split(".")
    if through in SELF or (not through and symbol.language.implicit_self):
        return _is_inside(code, symbol, path, line, bool(through)) if deep else (path == symbol.origin or None)
    if last == definition.owner and (answer := names_owner(code, symbol, path, ".".join(outer))):
        return answer
    if not through or last == "?" or (outer and ".".join(outer) not in SELF):
        return None
    *prefix, declared = declared_type(code, path, line, last).split(".")
    return names_owner(code, symbol, path, ".".join(prefix)) if declared == definition.owner else None


def _is_inside(code: HeadCode, symbol: ChangedSymbol, path: str, line: int, is_explicit: bool) -> bool | None:
    """For `self.name`, or a bare name where that may be a member."""
    source, definition = code.source(path), symbol.definition
    around = source.definitions([line]) if source else []
    names = [found.name if found.kind == "type" else found.owner for found in around]
    if definition.owner in (names[-1:] if is_explicit or symbol.language.dynamic else names):
        innermost = around[-1].qualified.split(".")
        is_same = innermost[: definition.qualified.count(".")] == definition.qualified.split(".")[:-1]
        return (is_same and (path == symbol.origin or names_owner(code, symbol, path, ""))) or None
    bases = next((found.bases for found in reversed(around) if found.kind == "type"), ())
    if definition.owner in bases and (len(bases) == 1 or is_distinctive(definition.name)):
        in_full = "::".join(definition.qualified.split(".")[:-1])
        is_spelled_out = symbol.language.family == "ruby" and re.search(rf" (?:::)?{in_full}$", code.text(path), re.M)
        return bool(is_spelled_out) or names_owner(code, symbol, path, "")
    home = f"{symbol.namespace}.{definition.qualified.rpartition('.')[0]}"
    return (not is_explicit and any(i.module == home for i in code.imports_named(path, definition.name))) or None
