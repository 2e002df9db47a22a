"""Other definitions that a use may mean: overloads, overrides, inherited members and namesakes."""

import posixpath
import re

from nitless.context.code import Code
from nitless.context.imports import module_path, namespace
from nitless.context.languages import family_of
from nitless.context.names import is_comment, is_header, looks_like_definition
from nitless.context.outline import Definition
from nitless.context.references import Reference
from nitless.context.scope import enclosing_types
from nitless.context.symbols import Symbol
from nitless.context.uses import Trace
from nitless.git.search import Hit

MAKES_MEMBERS = re.compile(
    r"def __getattr(?:ibute)?__|\bsetattr\((?:self|cls)|method_missing|define_method|class_eval"
    r"|__dict__(?:\.update|\[| =)|\bvars\(self"
    r"|function __(?:call|callStatic|get)\b|\bnew Proxy\b|Object\.(?:assign|defineProperty)|\[\w+: string]"
)
_MAX_ANCESTRY = 6
_MAX_FILES = 150
_TYPE_WORDS = ("class", "interface", "struct", "type", "trait", "enum", "module", "protocol", "record", "object")
_EMPTY_BASES = {"ABC", "ABCMeta", "Generic", "Protocol", "Serializable", "Cloneable", "IDisposable", "Sendable"}
_EMPTY_BASES |= {"Equatable", "Hashable", "Codable", "Decodable", "Encodable"}
_PLAIN_TRAIT = re.compile(
    r"\b(?:Debug|Display|Drop|Default|Clone|Copy|From|TryFrom|FromStr|(?:Partial)?(?:Eq|Ord)|Hash|Send|Sync|Unpin)\b"
)
# Only these take a method's name as a string or symbol without ever defining it.
_NAMES_ONLY = re.compile(r"(?:&|\b(?:receive|have_received|shouldReceive|expects|method|send)\():?['\"]?\w+")
_PLAIN_USE = re.compile(r"(?:(?<!self)(?<!exports)\.|\w->|\breturn|\bnew|[=!]|\bif \(|^import .*)\s*$")

Rival = tuple[str, Definition]


class Rivals:
    def __init__(self, code: Code, trace: Trace) -> None:
        self._code, self._trace = code, trace
        self._definitions: dict[int, list[Rival] | None] = {}
        self._ancestors: dict[tuple[str, str], set[str] | None] = {}

    def against(self, symbol: Symbol, use: Reference, *, anywhere: bool) -> str | None:
        """Why another definition may serve this use. With `anywhere`, scope rules none out."""
        if id(symbol) not in self._definitions:
            self._definitions[id(symbol)] = self._find(symbol)
        rivals = self._definitions[id(symbol)]
        if rivals is None:
            return "some code with the name could not be parsed"
        for path, rival in rivals:
            if _could_serve(symbol, path, rival, use) and (anywhere or self._in_scope(symbol, path, rival, use)):
                return "another definition may serve"
        if symbol.is_gone and symbol.language.dynamic and symbol.definition.owner:
            name = re.escape(symbol.term)
            assigns = re.compile(
                rf"[.>]{name}\s*(?::[^=]+|,[\w., ]*|[|?]{{2}})?=(?![=>])|(?:(?<!:):|['\"]){name}(?![\w(])"
            )
            if any(assigns.search(_NAMES_ONLY.sub("", hit.text)) for hit in self._hits(symbol)):
                return "it may be assigned"
        return None

    def ancestors(self, symbol: Symbol) -> set[str] | None:
        """The names of all the types that its owner inherits from, or None if one is not in the repository."""
        return self._ancestors_of(symbol, symbol.origin, symbol.definition.owner)

    def is_extended(self, symbol: Symbol) -> bool:
        """Whether its owner takes on a Rust trait or a Swift protocol away from its own header."""
        owner = re.escape(symbol.definition.owner)
        adopts = re.compile(rf"\bimpl\b(.*) for &?(?:\w+::)*{owner}\b|^\s*for {owner}\b|\bextension [\w.]*{owner}\s*:")
        hits = self._code.lines_with(symbol.definition.owner, family_of)
        adopted = (found for hit in hits if (found := adopts.search(hit.text)))
        return any(not _PLAIN_TRAIT.search(re.sub(r"<.*?>", "", found[1] or "")) for found in adopted)

    def descends(self, symbol: Symbol, use: Reference) -> bool:
        """Whether the type around a use has the symbol's owner among its ancestors, all of which are ours."""
        around = enclosing_types(self._code, use.path, use.line)
        if not around or not around[-1].bases:
            return False
        ancestors = self._ancestors_of(symbol, use.path, around[-1].name)
        return ancestors is not None and symbol.definition.owner in ancestors

    def _ancestors_of(self, symbol: Symbol, path: str, name: str) -> set[str] | None:
        if (path, name) not in self._ancestors:
            self._ancestors[path, name] = self._climb(symbol, path, name)
        return self._ancestors[path, name]

    def _hits(self, symbol: Symbol) -> list[Hit]:
        hits = self._trace.hits(symbol.term)
        return [hit for hit in hits if family_of(hit.path) == symbol.language.family and not is_comment(hit.text)]

    def _find(self, symbol: Symbol) -> list[Rival] | None:
        term, language = symbol.term, symbol.language
        hits = [h for h in self._hits(symbol) if h.text.count(term) > 1 or not _PLAIN_USE.search(h.text.split(term)[0])]
        if language.family in ("python", "js") and not symbol.definition.owner:
            hits = [hit for hit in hits if module_path(hit.path) == module_path(symbol.path)]
        paths = list(dict.fromkeys(hit.path for hit in hits))
        if len(paths) > _MAX_FILES:
            return None
        self._code.load(paths)
        rivals = []
        for path in paths:
            source = self._code.source(path)
            if source is None:
                return None
            named = source.named([term])
            rivals += [(path, found) for found in named if path != symbol.origin or found not in symbol.new]
            lines = {found.line for found in named}
            unexplained = [hit for hit in hits if hit.path == path and hit.line not in lines]
            if any(self._may_define(symbol, hit) for hit in unexplained):
                return None
        return rivals

    def _may_define(self, symbol: Symbol, hit: Hit) -> bool:
        """For a line where the parser saw no definition: it may have lost its way, or a macro may make one."""
        is_at_top = symbol.language.family in ("c", "rust") and symbol.is_gone and hit.text == hit.text.lstrip()
        if not (is_at_top or looks_like_definition(hit.text, symbol.term)):
            return False
        uses = [use for use in self._code.references(hit.path, symbol.term) if use.line == hit.line]
        is_local = hit.path != symbol.origin and symbol.language.scope != "global"
        for use in uses:
            is_macro_argument = is_at_top and use.role == "use" and re.match(r"[A-Z_]+\(", hit.text)
            if use.damaged or is_macro_argument or (use.role == "text" and not use.is_quoted):
                return True
            if not is_local and (use.role == "binding" or (use.role == "use" and not is_at_top)):
                return True
        return False

    def _in_scope(self, symbol: Symbol, path: str, rival: Definition, use: Reference) -> bool:
        definition, language = symbol.definition, symbol.language
        if definition.owner and not definition.is_constructor:
            return self._may_be_its_member(symbol, path, rival, use)
        if path in (use.path, symbol.origin):
            return not rival.owner or language.implicit_self or rival.is_constructor
        if language.family == "go":
            return not rival.owner and posixpath.dirname(path) in map(posixpath.dirname, (symbol.path, symbol.origin))
        if language.scope == "module":
            is_reexported = language.family == "rust" and symbol.is_gone and not rival.owner
            return is_reexported or module_path(path) == module_path(symbol.path)
        if language.scope == "package" and (definition.kind == "type" or definition.is_constructor):
            is_imported = any(found.local == symbol.term for found in self._code.imports(use.path))
            homes = symbol.namespace, namespace(self._code.text(symbol.origin))  # They differ if its file has moved.
            return namespace(self._code.text(path)) in homes or (symbol.is_gone and not is_imported)
        is_static = rival.header.startswith("static ") and not is_header(path)
        return not (language.grammar == "c" and (rival.owner or is_static))

    def _may_be_its_member(self, symbol: Symbol, path: str, rival: Definition, use: Reference) -> bool:
        language = symbol.language
        if language.dynamic or language.grammar == "cpp" or path.endswith(".kt"):
            return True
        if language.extensible and (language.family != "csharp" or re.search(r"\(\s*this ", rival.header)):
            return True
        if not use.qualifier and (symbol.is_gone or use.path != symbol.origin):
            return True
        around = () if use.qualifier else enclosing_types(self._code, use.path, use.line)
        owners = {symbol.definition.owner, *(found.name for found in around)}
        if rival.owner in owners:
            return True
        ancestors = self.ancestors(symbol)
        return ancestors is None or rival.owner in ancestors

    def _climb(self, symbol: Symbol, home: str, owner: str) -> set[str] | None:
        family, source = symbol.language.family, self._code.source(home)
        own = [found for found in source.named([owner]) if found.kind == "type"] if source else []
        is_whole = bool(own) and not any(re.search(r"\bpartial\b", found.header) for found in own)
        pending = {base for found in own for base in found.bases} if is_whole else {owner}
        seen: set[str] = set()
        for _ in range(_MAX_ANCESTRY):
            if not (pending := pending - seen - _EMPTY_BASES):
                return seen
            if is_whole and owner in pending:
                return None  # It extends another type of the same name.
            seen |= pending
            terms = dict.fromkeys((f"{word} {name}" for name in pending for word in _TYPE_WORDS), 20)
            found = self._code.search(terms, terms, lambda path: family_of(path) == family)
            paths = sorted({hit.path for hits in found.hits.values() for hit in hits})
            self._code.load(paths)
            types = []
            for path in paths:
                if symbol.language.dynamic and MAKES_MEMBERS.search(self._code.text(path)):
                    return None
                source = self._code.source(path)
                types += [found for found in source.named(pending) if found.kind == "type"] if source else []
            if pending - {found.name for found in types}:
                return None
            if any(found.name in found.bases for found in types):
                return None
            pending = {base for found in types for base in found.bases}
        return None


def _could_serve(symbol: Symbol, path: str, rival: Definition, use: Reference) -> bool:
    if symbol.is_gone or use.call is None:
        return True
    if symbol.definition.is_constructor and rival.kind == "type":
        declares_one = path != symbol.origin and re.search(rf"{rival.name}(?:<.*>)?\(", rival.header)
        is_reopened = path != symbol.origin and symbol.language.scope == "global" and rival.has_body
        return bool(declares_one or is_reopened or re.search(r"\bpartial\b|ArgsConstructor|@\w*define", rival.header))
    if rival.signature is None:
        return True
    if use.results and rival.results == use.results:
        return not rival.signature.misfit(use.call)
    is_stale_prototype = symbol.language.grammar == "c" and rival.kind == "function" and not rival.has_body
    if is_stale_prototype and any(found.has_body for found in symbol.new):
        return False
    return not rival.signature.misfit(use.call, extra_is_fine=symbol.language.checks != "both")
