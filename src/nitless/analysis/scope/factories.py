"""Infer a receiver's undeclared type from the call that creates it, or from an import."""

import re

from nitless.analysis.scope.receivers import made_by
from nitless.analysis.scope.visibility import refers_to_owner, refers_to_symbol
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive
from nitless.analysis.syntax.outline import Definition, ParsedFile
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol

_WRAPPER = r"(?:\w+::)?(?:Result|Option|Box|Arc|Rc|Promise)"


def is_made_as_owner(code: HeadCode, symbol: ChangedSymbol, use: Reference) -> bool:
    """Whether the receiver comes from the owner's constructor, or from a function in its file that returns one."""
    owner, variable = symbol.definition.owner, use.qualifier
    if not owner or symbol.definition.is_constructor:
        return False
    is_variable = variable.isidentifier() and variable not in SELF
    factory, *chained = use.factory or (made_by(code, use.path, use.line, variable) if is_variable else "",)
    parsed = code.parsed(symbol.origin) if factory else None
    if parsed is None or not all(is_fluent(code, parsed, owner, step) for step in chained):
        return False
    *before, name = re.split(r"\.|::|\\", factory.removesuffix(".new"))
    if name == owner:
        return bool(refers_to_owner(code, symbol, use.path, ".".join(before)))

    is_called_on_type = before[-1:] == [owner]
    functions = [found for found in parsed.named([name]) if found.owner == (owner if is_called_on_type else "")]
    if not functions or not all(returns(found, owner) for found in functions):
        return False
    if is_called_on_type:
        return bool(refers_to_owner(code, symbol, use.path, ".".join(before[:-1])))
    return not symbol.language.implicit_self and bool(refers_to_symbol(code, symbol, use.path, ".".join(before), name))


def is_imported_extension(code: HeadCode, symbol: ChangedSymbol, use: Reference) -> bool:
    """Whether the use calls an imported Kotlin or C# extension. A removed one is not counted: a library may have it."""
    definition = symbol.definition
    is_extension = re.search(rf"\bfun .*\.{re.escape(symbol.term)}\(|\(\s*this \w", definition.header)
    if not (is_extension and use.qualifier and is_distinctive(symbol.term)) or symbol.change_kind == "removed":
        return False
    imported = definition.owner or symbol.term
    return not definition.delegates and bool(refers_to_symbol(code, symbol, use.path, "", imported))


def is_fluent(code: HeadCode, parsed: ParsedFile, owner: str, name: str) -> bool:
    """Whether a method of `owner` returns that same type."""
    methods = [found for found in parsed.named([name]) if found.owner == owner]
    for method in methods:
        text = "\n".join(code.lines(parsed.path)[method.line - 1 : method.end])
        returned = set(re.findall(r"\breturn\b *(.*?);?$", text, re.MULTILINE))
        if not (
            returns(method, owner) or returned in ({"this"}, {"$this"}, {"self"}) or re.search(r"\) =\s+apply \{", text)
        ):
            return False
    return bool(methods)


def returns(function: Definition, owner: str, *, may_wrap: bool = False) -> bool:
    """Whether a function is declared to return `owner`. With `may_wrap`, also inside an option, result or promise."""
    names = f"(?:{owner}|Self|self|static)" if function.owner == owner else owner
    wanted = rf"{names}(?:<.*>)?"
    if may_wrap:
        wanted = rf"(?:{_WRAPPER}<)*\??{names}(?:[?!]|[<,>].*| \| (?:None|null|undefined))?"
    after = rf"\)(?:(?: throws)?\s*(?:->|:) ['\"]?(?:&(?:mut )?)?| \(?\*?){wanted}['\"]?(?:, error\))?:?$"
    before = rf"(?:^| ){owner}(?:<.*>)? {re.escape(function.name)}\("
    is_plain = function.kind == "function" and (may_wrap or "async " not in function.header)
    return is_plain and bool(re.search(f"{after}|{before}", function.header))
