"""Whether a name at some location refers to the changed definition: True, False, or None for "unknown"."""

import re

from nitless.analysis.scope.receivers import declared_type
from nitless.analysis.scope.visibility import is_private, refers_to_owner, refers_to_symbol
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive
from nitless.analysis.syntax.modules import resolve
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol


def resolves_to(
    code: HeadCode, symbol: ChangedSymbol, path: str, line: int, qualifier: str, *, deep: bool
) -> bool | None:
    """`qualifier` is what precedes the name, as `a.b` does in `a.b.name`. Only with `deep` is the file parsed."""
    definition = symbol.definition
    if deep and symbol.language.family in ("python", "js"):  # The modules that may re-export the name.
        wanted = (found for found in code.imports(path) if found.name in (definition.name, definition.owner or "*"))
        code.load(filter(None, (resolve(found.module, path, code.files.blobs) for found in wanted)))
    if not definition.owner:
        return refers_to_symbol(code, symbol, path, qualifier, definition.name)
    if definition.is_constructor:
        return refers_to_owner(code, symbol, path, qualifier)
    if is_private(symbol) and path != symbol.origin:
        return False
    *outer, last = qualifier.split(".")
    if qualifier in SELF or (not qualifier and symbol.language.implicit_self):
        return _is_inside(code, symbol, path, line, bool(qualifier)) if deep else (path == symbol.origin or None)
    if last == definition.owner and (answer := refers_to_owner(code, symbol, path, ".".join(outer))):
        return answer
    if not qualifier or last == "?" or (outer and ".".join(outer) not in SELF):
        return None
    *prefix, declared = declared_type(code, path, line, last).split(".")
    return refers_to_owner(code, symbol, path, ".".join(prefix)) if declared == definition.owner else None


def _is_inside(code: HeadCode, symbol: ChangedSymbol, path: str, line: int, is_explicit: bool) -> bool | None:
    """For `self.name`, or a bare name where that may be a member."""
    parsed, definition = code.parsed(path), symbol.definition
    around = parsed.definitions([line]) if parsed else []
    names = [found.name if found.kind == "type" else found.owner for found in around]
    if definition.owner in (names[-1:] if is_explicit or symbol.language.dynamic else names):
        innermost = around[-1].qualified.split(".")
        is_same = innermost[: definition.qualified.count(".")] == definition.qualified.split(".")[:-1]
        return (is_same and (path == symbol.origin or refers_to_owner(code, symbol, path, ""))) or None
    bases = next((found.bases for found in reversed(around) if found.kind == "type"), ())
    if definition.owner in bases and (len(bases) == 1 or is_distinctive(definition.name)):
        in_full = "::".join(definition.qualified.split(".")[:-1])
        is_qualified = symbol.language.family == "ruby" and re.search(rf" (?:::)?{in_full}$", code.text(path), re.M)
        return bool(is_qualified) or refers_to_owner(code, symbol, path, "")
    owner_path = f"{symbol.namespace}.{definition.qualified.rpartition('.')[0]}"
    return (not is_explicit and any(i.module == owner_path for i in code.imports_named(path, definition.name))) or None
