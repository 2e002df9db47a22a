"""Receivers whose type is not written down, but follows from the call that makes them or from an import."""

import re

from nitless.analysis.scope.receivers import made_by
from nitless.analysis.scope.visibility import names_owner, names_symbol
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
    maker, *chained = use.maker or (made_by(code, use.path, use.line, variable) if is_variable else "",)
    source = code.source(symbol.origin) if maker else None
    if source is None or not all(is_fluent(code, source, owner, step) for step in chained):
        return False
    *before, name = re.split(r"\.|::|\\", maker.removesuffix(".new"))
    if name == owner:
        return bool(names_owner(code, symbol, use.path, ".".join(before)))

    is_through_type = before[-1:] == [owner]
    functions = [found for found in source.named([name]) if found.owner == (owner if is_through_type else "")]
    if not functions or not all(returns(found, owner) for found in functions):
        return False
    if is_through_type:
        return bool(names_owner(code, symbol, use.path, ".".join(before[:-1])))
    return not symbol.language.implicit_self and bool(names_symbol(code, symbol, use.path, ".".join(before), name))


def is_imported_extension(code: HeadCode, symbol: ChangedSymbol, use: Reference) -> bool:
    """A Kotlin or C# extension that the file imports. One that was removed may have been a stand-in for a library's."""
    definition = symbol.definition
    is_extension = re.search(rf"\bfun .*\.{re.escape(symbol.term)}\(|\(\s*this \w", definition.header)
    if not (is_extension and use.qualifier and is_distinctive(symbol.term)) or symbol.how == "removed":
        return False
    return not definition.delegates and bool(names_symbol(code, symbol, use.path, "", definition.owner or symbol.term))


def is_fluent(code: HeadCode, source: ParsedFile, owner: str, name: str) -> bool:
    """Whether a method of the owner gives the owner back."""
    methods = [found for found in source.named([name]) if found.owner == owner]
    for method in methods:
        text = "\n".join(code.lines(source.path)[method.line - 1 : method.end])
        returned = set(re.findall(r"\breturn\b *(.*?);?$", text, re.MULTILINE))
        if not (
            returns(method, owner) or returned in ({"this"}, {"$this"}, {"self"}) or re.search(r"\) =\s+apply \{", text)
        ):
            return False
    return bool(methods)


def returns(function: Definition, owner: str, *, may_wrap: bool = False) -> bool:
    """With `may_wrap`, the owner may come in an option, a result or a promise."""
    names = f"(?:{owner}|Self|self|static)" if function.owner == owner else owner
    wanted = rf"{names}(?:<.*>)?"
    if may_wrap:
        wanted = rf"(?:{_WRAPPER}<)*\??{names}(?:[?!]|[<,>].*| \| (?:None|null|undefined))?"
    after = rf"\)(?:(?: throws)?\s*(?:->|:) ['\"]?(?:&(?:mut )?)?| \(?\*?){wanted}['\"]?(?:, error\))?:?$"
    before = rf"(?:^| ){owner}(?:<.*>)? {re.escape(function.name)}\("
    is_plain = function.kind == "function" and (may_wrap or "async " not in function.header)
    return is_plain and bool(re.search(f"{after}|{before}", function.header))
