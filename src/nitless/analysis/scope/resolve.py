"""Whether a name at some location refers to the changed definition: True, False, or None for "unknown"."""

import re

from nitless.analysis.scope.visibility import is_private, refers_to_owner, refers_to_symbol
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive
from nitless.analysis.syntax.modules import resolve
from nitless.analysis.syntax.references import Reference, node_at
from nitless.analysis.syntax.variables import Origin, receiver_origin
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol


def refers_to(code: HeadCode, symbol: ChangedSymbol, use: Reference) -> bool | None:
    """Judges a reference by its file's imports and syntax tree."""
    definition = symbol.definition
    if use.role == "import" and symbol.language.scope == "package":
        module = ".".join((symbol.namespace, *definition.qualified.split(".")[:-1]))
        return any((found.module, found.name) == (module, symbol.term) for found in code.imports(use.path))
    answer = resolves_to(code, symbol, use.path, use.line, "" if use.role == "import" else use.qualifier, deep=True)
    if answer is None and definition.owner and not definition.is_constructor and (origin := origin_of(code, use)):
        return _is_owner(code, symbol, use.path, origin) or None
    return answer


def origin_of(code: HeadCode, use: Reference) -> Origin | None:
    if use.key_of:
        return Origin(use.key_of)
    parsed = code.parsed_at(use.path, use.line) if use.qualifier else None
    return receiver_origin(node_at(parsed, use.line, use.column), parsed.language) if parsed else None


def _is_owner(code: HeadCode, symbol: ChangedSymbol, path: str, origin: Origin) -> bool | None:
    """Whether `origin` is the owner's type or constructor, or a function in its file declared to return that type."""
    owner, is_bare = symbol.definition.owner, "bare_calls" in symbol.language.traits
    *before, name = (origin.name.removesuffix(".new") if is_bare else origin.name).split(".")
    if name == owner:
        return refers_to_owner(code, symbol, path, ".".join(before))
    parsed, is_on_type = code.parsed(symbol.origin) if origin.is_call else None, before[-1:] == [owner]
    named = parsed.named([name]) if parsed else []
    results = {found.returns for found in named if found.owner == (owner if is_on_type else "")}
    if not results or not results <= {owner, *(SELF if is_on_type else ())}:
        return None
    if is_on_type:
        return refers_to_owner(code, symbol, path, ".".join(before[:-1]))
    return not symbol.language.implicit_self and refers_to_symbol(code, symbol, path, ".".join(before), name)


def resolves_to(
    code: HeadCode, symbol: ChangedSymbol, path: str, line: int, qualifier: str, *, deep: bool
) -> bool | None:
    """Judges by `qualifier`, the `a.b` of `a.b.name`, and knows no variables. Only with `deep` is the file parsed."""
    definition = symbol.definition
    if deep and symbol.language.scope == "module":  # The modules that may re-export the name.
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
    return (last == definition.owner and refers_to_owner(code, symbol, path, ".".join(outer))) or None


def _is_inside(code: HeadCode, symbol: ChangedSymbol, path: str, line: int, is_explicit: bool) -> bool | None:
    """Whether `self.name` on this line, or a bare name that may be a member, refers to the symbol."""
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
        is_qualified = "open_classes" in symbol.language.traits and re.search(
            rf" (?:::)?{in_full}$", code.text(path), re.M
        )
        return bool(is_qualified) or refers_to_owner(code, symbol, path, "")
    owner_path = f"{symbol.namespace}.{definition.qualified.rpartition('.')[0]}"
    return (not is_explicit and any(i.module == owner_path for i in code.imports_named(path, definition.name))) or None
