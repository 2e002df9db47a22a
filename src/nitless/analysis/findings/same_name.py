"""Other definitions that a use may refer to: overloads, overrides, inherited members and unrelated ones."""

import posixpath
import re

from nitless.analysis.languages.modules import namespace
from nitless.analysis.languages.table import is_header
from nitless.analysis.scope.inheritance import ancestors, is_extended
from nitless.analysis.syntax.line_patterns import SELF, looks_like_definition
from nitless.analysis.syntax.outline import Definition
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.git.search import Hit

_MAX_FILES = 150
# The calls that take a method's name as a string or symbol and are known not to define that method.
_NAMES_ONLY = re.compile(r"(?:&|\b(?:receive|have_received|shouldReceive|expects|method|send)\():?['\"]?\w+")
_PLAIN_USE = re.compile(r"(?:(?<!self)(?<!exports)\.|\w->|\breturn|\bnew|[=!]|\bif \(|^import .*)\s*$")
_DEFINES_ON_A_TYPE = re.compile(r"\b(?:fun|va[lr]|def) [^=]*\.$")  # As in Kotlin's `fun Cart.add()`.

_FileDefinition = tuple[str, Definition]


class SameNameDefinitions:
    """The other definitions with a changed symbol's name, and whether one of them satisfies a use."""

    def __init__(self, code: HeadCode, trace: Trace) -> None:
        self._code, self._trace = code, trace
        self._definitions: dict[ChangedSymbol, list[_FileDefinition] | None] = {}

    def may_satisfy(self, symbol: ChangedSymbol, use: Reference) -> str | None:
        """Why another definition may satisfy this use, or None."""
        same_named = self._others(symbol)
        if same_named is None:
            return "some code with the name could not be parsed"
        for path, other in same_named:
            if _could_satisfy(symbol, path, other, use) and self._in_scope(symbol, path, other, use):
                return "another definition may satisfy it"
        if symbol.is_gone and symbol.language.dynamic and symbol.definition.owner:
            name = re.escape(symbol.term)
            assigns = re.compile(
                rf"[.>]{name}\s*(?::[^=]+|,[\w., ]*|[|?]{{2}})?=(?![=>])|(?:(?<!:):|['\"]){name}(?![\w(])"
            )
            if any(assigns.search(_NAMES_ONLY.sub("", hit.text)) for hit in self._trace.code_hits(symbol)):
                return "it may be assigned"
        return None

    def satisfy(self, symbol: ChangedSymbol, use: Reference) -> bool:
        """Whether another definition certainly satisfies this use, as after a function moved within its package."""
        owner = "" if symbol.definition.is_constructor else symbol.definition.owner
        owners = {owner, *(ancestors(self._code, symbol) or ())} if owner else {symbol.definition.owner, ""}
        return any(
            other.owner in owners
            and (symbol.is_gone or other.signature)
            and (other.has_body or "headers" not in symbol.language.traits)
            and _could_satisfy(symbol, path, other, use)
            and self._in_scope(symbol, path, other, use)
            for path, other in self._others(symbol) or ()
        )

    def _others(self, symbol: ChangedSymbol) -> list[_FileDefinition] | None:
        if symbol not in self._definitions:
            self._definitions[symbol] = self._find(symbol)
        return self._definitions[symbol]

    def _find(self, symbol: ChangedSymbol) -> list[_FileDefinition] | None:
        """Each other definition of the name with its file, or None if we cannot be sure to have them all."""
        term, language = symbol.term, symbol.language
        hits = [hit for hit in self._trace.code_hits(symbol) if not _is_plain_use(hit.text, term)]
        if language.scope == "module" and not symbol.definition.owner:
            hits = [hit for hit in hits if _is_same_module(symbol, hit.path)]
        paths = list(dict.fromkeys(hit.path for hit in hits))
        if len(paths) > _MAX_FILES:
            return None
        self._code.load(paths)
        same_named = []
        for path in paths:
            parsed = self._code.parsed(path)
            if parsed is None:
                return None
            named = parsed.named([term])
            own = {(found.qualified, found.line) for found in symbol.new if path == symbol.origin}
            same_named += [(path, found) for found in named if (found.qualified, found.line) not in own]
            lines = {found.line for found in named}
            unexplained = [hit for hit in hits if hit.path == path and hit.line not in lines]
            if any(self._may_define(symbol, hit) for hit in unexplained):
                return None
        return same_named

    def _may_define(self, symbol: ChangedSymbol, hit: Hit) -> bool:
        """Whether a line where the parser saw no definition may hold one, through a parse error or a macro."""
        is_at_top = symbol.language.has_macros and symbol.is_gone and hit.text == hit.text.lstrip()
        if not (is_at_top or looks_like_definition(hit.text, symbol.term)):
            return False
        uses = [use for use in self._code.references(hit.path, symbol.term) if use.line == hit.line]
        is_local = hit.path != symbol.origin and symbol.language.scope != "global"
        for use in uses:
            is_macro_argument = is_at_top and use.role == "use" and re.match(r"[A-Z_]+\(", hit.text)
            if use.has_parse_error or is_macro_argument or (use.role == "text" and not use.is_quoted):
                return True
            if not is_local and (use.role == "binding" or (use.role == "use" and not is_at_top)):
                return True
        return False

    def _in_scope(self, symbol: ChangedSymbol, path: str, other: Definition, use: Reference) -> bool:
        definition, language = symbol.definition, symbol.language
        if definition.owner and not definition.is_constructor:
            return self._may_be_its_member(symbol, path, other, use)
        if path in (use.path, symbol.origin):
            return not other.owner or language.implicit_self or other.is_constructor
        if language.scope == "own":  # It may be re-exported from any module, or be in the same folder.
            is_near = posixpath.dirname(path) in map(posixpath.dirname, (symbol.path, symbol.origin))
            if "impl_blocks" in language.traits:
                return (symbol.is_gone and not other.owner) or _is_same_module(symbol, path)
            return is_near and not other.owner
        if language.scope == "module":
            return _is_same_module(symbol, path)
        if language.scope == "package" and (definition.kind == "type" or definition.is_constructor):
            is_imported = self._code.imports_named(use.path, symbol.term)
            # The two differ if the symbol's file has moved.
            homes = symbol.namespace, namespace(self._code.text(symbol.origin))
            return namespace(self._code.text(path)) in homes or (symbol.is_gone and not is_imported)
        is_static = other.header.startswith("static ") and not is_header(path)
        return not ("headers" in language.traits and not language.overloads and (other.owner or is_static))

    def _is_in_plain_class(self, path: str, member: Definition) -> bool:
        """Whether its owner is a class that inherits from nothing."""
        around = self._code.enclosing_types(path, member.line)
        if not around or around[-1].name != member.owner:
            return False
        return not around[-1].bases and bool(re.search(r"\bclass ", around[-1].header))

    def _may_be_extension(self, symbol: ChangedSymbol, path: str, other: Definition) -> bool:
        """Whether a definition that is not in the owner or its parents may still add to the owner's members."""
        if not symbol.language.extensible:
            return False
        if other.kind != "function" or re.search(rf"\.`?{re.escape(other.name)}\b|\(\s*this ", other.header):
            return True
        is_in_type = bool(self._code.enclosing_types(path, other.line))
        return is_in_type == ("impl_blocks" in symbol.language.traits) or is_extended(self._code, symbol)

    def _may_be_its_member(self, symbol: ChangedSymbol, path: str, other: Definition, use: Reference) -> bool:
        language = symbol.language
        if language.dynamic and (use.qualifier in ("", *SELF) or not self._is_in_plain_class(path, other)):
            return True  # It may be in a subclass, or be mixed in.
        if ("headers" in language.traits and language.overloads) or self._may_be_extension(symbol, path, other):
            return True
        if not use.qualifier and (symbol.is_gone or use.path != symbol.origin):
            return True
        around = () if use.qualifier else self._code.enclosing_types(use.path, use.line)
        owners = {symbol.definition.owner, *(found.name for found in around)}
        if other.owner in owners:
            return True
        if language.dynamic and not symbol.is_gone:
            return False  # The language has no overloads, so the type's own method hides any parent's.
        parents = ancestors(self._code, symbol)
        return parents is None or other.owner in parents


def _is_same_module(symbol: ChangedSymbol, path: str) -> bool:
    return symbol.language.modules.module_path(path) == symbol.language.modules.module_path(symbol.path)


def _is_plain_use(line: str, name: str) -> bool:
    before = line.partition(name)[0]
    return line.count(name) <= 1 and bool(_PLAIN_USE.search(before)) and not _DEFINES_ON_A_TYPE.search(before)


def _could_satisfy(symbol: ChangedSymbol, path: str, other: Definition, use: Reference) -> bool:
    if symbol.is_gone or use.call is None:
        return True
    if symbol.definition.is_constructor and other.kind == "type":
        declares_one = path != symbol.origin and re.search(rf"{other.name}(?:<.*>)?\(", other.header)
        is_reopened = path != symbol.origin and symbol.language.scope == "global" and other.has_body
        return bool(declares_one or is_reopened or re.search(r"\bpartial\b|ArgsConstructor|@\w*define", other.header))
    if other.signature is None:
        return True
    if use.results and other.results == use.results:
        return not other.signature.mismatch(use.call)
    is_stale_prototype = "headers" in symbol.language.traits and not (symbol.language.overloads or other.has_body)
    if is_stale_prototype and any(found.has_body for found in symbol.new):
        return False
    return not other.signature.mismatch(use.call, allow_extra=symbol.language.arity_errors != "both")
