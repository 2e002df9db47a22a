"""The types that a type inherits from."""

import re
from collections.abc import Collection
from itertools import chain

from nitless.analysis.languages.table import Language, family_of
from nitless.analysis.syntax.line_patterns import is_comment
from nitless.analysis.syntax.outline import Definition
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol

MAKES_MEMBERS = re.compile(
    r"def __getattr(?:ibute)?__|\bsetattr\((?:self|cls)|method_missing|define_method|class_eval"
    r"|__dict__(?:\.update|\[| =)|\bvars\(self"
    r"|function __(?:call|callStatic|get)\b|\bnew Proxy\b|Object\.(?:assign|defineProperty)|\[\w+: string]"
)
_MAX_DEPTH = 6
_MAX_FILES_PER_TYPE = 40
_MAX_TYPE_LINES = 40_000
_TYPE_WORDS = ("class", "interface", "struct", "type", "trait", "enum", "module", "protocol", "record", "object")
_TYPE_NAME = re.compile(rf"\b(?:{'|'.join(_TYPE_WORDS)}) (?=(\w+))")
# These supply no member that a project would define itself.
_EMPTY_BASES = {"ABC", "ABCMeta", "Generic", "Protocol", "Serializable", "Cloneable", "IDisposable", "Sendable"}
_EMPTY_BASES |= {"Equatable", "Hashable", "Codable", "Decodable", "Encodable"}
# In Swift, these have no member that a type could hide without `override`, or that it could do without.
_EMPTY_IN_SWIFT = {"AnyObject", "NSObject", "Error", "unchecked"}
_EMPTY_IN_SWIFT |= {"CustomStringConvertible", "CustomDebugStringConvertible"}
_PLAIN_TRAIT = re.compile(
    r"\b(?:Debug|Display|Drop|Default|Clone|Copy|From|TryFrom|FromStr|(?:Partial)?(?:Eq|Ord)|Hash|Send|Sync|Unpin)\b"
)


class Inheritance:
    """A cached look-up of the types that a type inherits from, by name, across the repository."""

    def __init__(self, code: HeadCode) -> None:
        self._code = code
        self._ancestors: dict[tuple[str, str], set[str] | None] = {}
        self._indexes: dict[str, dict[str, list[str]]] = {}

    def ancestors(self, symbol: ChangedSymbol) -> set[str] | None:
        """The names of all the types that its owner inherits from, or None if one is not in the repository."""
        return self._ancestors_of(symbol, symbol.origin, symbol.definition.owner)

    def is_extended(self, symbol: ChangedSymbol) -> bool:
        """Whether the symbol's owner implements a Rust trait or Swift protocol outside its own declaration."""
        owner = re.escape(symbol.definition.owner)
        adopts = re.compile(rf"\bimpl\b(.*) for &?(?:\w+::)*{owner}\b|^\s*for {owner}\b|\bextension [\w.]*{owner}\s*:")
        hits = self._code.lines_with(symbol.definition.owner, family_of)
        adopted = (found for hit in hits if (found := adopts.search(hit.text)))
        return any(not _PLAIN_TRAIT.search(re.sub(r"<.*?>", "", found[1] or "")) for found in adopted)

    def descends(self, symbol: ChangedSymbol, use: Reference) -> bool:
        """Whether the type around a use inherits from the symbol's owner."""
        around = self._code.enclosing_types(use.path, use.line)
        return bool(around and around[-1].bases) and self.has_owner(symbol, use.path, around[-1].name)

    def has_owner(self, symbol: ChangedSymbol, path: str, name: str) -> bool:
        """Whether the type `name` in `path` inherits from the symbol's owner, and all its ancestors are known."""
        return symbol.definition.owner in (self._ancestors_of(symbol, path, name) or ())

    def _ancestors_of(self, symbol: ChangedSymbol, path: str, name: str) -> set[str] | None:
        if (path, name) not in self._ancestors:
            self._ancestors[path, name] = self._find_ancestors(symbol, path, name)
        return self._ancestors[path, name]

    def _find_ancestors(self, symbol: ChangedSymbol, path: str, owner: str) -> set[str] | None:
        own = self._types_in(path, [owner])
        is_complete = bool(own) and not any(re.search(r"\bpartial\b", found.header) for found in own)
        pending = {base for found in own for base in found.bases} if is_complete else {owner}
        empty = _EMPTY_BASES | _EMPTY_IN_SWIFT if symbol.language.family == "swift" else _EMPTY_BASES
        seen: set[str] = set()
        for _ in range(_MAX_DEPTH):
            pending -= seen | empty
            if not pending:
                return seen
            if is_complete and owner in pending:
                return None  # It extends another type of the same name.
            seen |= pending
            types = self._find_types(symbol.language, pending)
            if pending - {found.name for found in types} or any(found.name in found.bases for found in types):
                return None
            pending = {base for found in types for base in found.bases}
        return None

    def _find_types(self, language: Language, names: set[str]) -> list[Definition]:
        """The definitions of these types. Empty if one of them may create members at run time."""
        files_by_type = self._files_by_type(language.family)
        paths = sorted({path for name in names for path in files_by_type.get(name, ())[:_MAX_FILES_PER_TYPE]})
        self._code.load(paths)
        if language.dynamic and any(MAKES_MEMBERS.search(self._code.text(path)) for path in paths):
            return []
        return [found for path in paths for found in self._types_in(path, names)]

    def _files_by_type(self, family: str) -> dict[str, list[str]]:
        """The files that may define each type, nearest first. One search for all types is faster than one each."""
        if family not in self._indexes:
            terms = dict.fromkeys((f"{word} " for word in _TYPE_WORDS), _MAX_TYPE_LINES)
            found = self._code.search(terms, terms, lambda path: family_of(path) == family)
            index = self._indexes[family] = {}
            for hit in chain.from_iterable(found.hits.values()):
                for name in () if is_comment(hit.text) else _TYPE_NAME.findall(hit.text):
                    index.setdefault(name, []).append(hit.path)
        return self._indexes[family]

    def _types_in(self, path: str, names: Collection[str]) -> list[Definition]:
        parsed = self._code.parsed(path)
        return [found for found in parsed.named(names) if found.kind == "type"] if parsed else []
