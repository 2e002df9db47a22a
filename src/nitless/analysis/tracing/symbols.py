"""A changed definition, and a changed file."""

from typing import Literal

from msgspec import Struct

from nitless.analysis.languages.table import Language
from nitless.analysis.syntax.outline import Definition
from nitless.core.change import FileDiff
from nitless.core.finding import CodeLocation
from nitless.git.search import Hit

ChangeKind = Literal["added", "removed", "renamed", "signature", "body"]


class ChangedSymbol(Struct, frozen=True, kw_only=True, eq=False):
    """A name whose definition the change added, removed, renamed or edited, with its overloads before and after.

    `path` is where its users look for it, which is the old path if it is gone. `origin` is the changed file's path now.
    `owner_changed` means that its type has a new header, and so perhaps new parents. `cause` is the changed line.
    `is_import` means that the file did not define the name, but imported it.
    """

    change_kind: ChangeKind
    path: str
    origin: str
    language: Language
    namespace: str
    old: tuple[Definition, ...]
    new: tuple[Definition, ...]
    cause: CodeLocation
    new_name: str = ""
    owner_changed: bool = False
    owner_bases: tuple[str, ...] = ()
    is_import: bool = False

    @property
    def definition(self) -> Definition:
        return (self.old or self.new)[0]

    @property
    def term(self) -> str:
        """The word to search for to find its uses."""
        return self.definition.owner if self.definition.is_constructor else self.definition.name

    @property
    def display_name(self) -> str:
        owner = "" if self.definition.is_constructor else self.definition.owner
        return f"{owner}.{self.term}".lstrip(".")

    def is_defined_at(self, hit: Hit) -> bool:
        return hit.path == self.origin and any(definition.line == hit.line for definition in self.new)

    @property
    def is_gone(self) -> bool:
        return self.change_kind in ("removed", "renamed")

    @property
    def is_unexported(self) -> bool:
        """Whether its module still defines it, but no longer exports it."""
        was, now = (any(found.is_exported for found in side) for side in (self.old, self.new))
        return self.change_kind == "signature" and was and not now and not self.definition.owner

    @property
    def changes_contract(self) -> bool:
        return self.is_gone or self.change_kind == "signature"


class EditedFile(Struct):
    """A changed file. `around` holds the definitions that its edits lie in, and `callees` those that new lines call."""

    file: FileDiff
    symbols: list[ChangedSymbol] = []
    around: list[Definition] = []
    callees: list[Definition] = []
    dropped_imports: list[ChangedSymbol] = []
    is_unparsed: bool = False
