"""How a language's files import each other. Each language subclasses `Modules` and overrides what applies to it."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import Protocol

from msgspec import Struct

_NAMESPACE = re.compile(r"^(?:<\?php +)?(?:package|namespace) +([\w.\\]+)", re.MULTILINE)
COMMENT = re.compile(r"#.*|//.*|/\*.*?\*/")
COMMON_PATH_WORDS = {"com", "org", "java"}  # A library's import shares these with nearly every Java file's path.
Row = tuple[str, str, str]  # The module, the name, and the local name.


class Import(Struct, frozen=True):
    """One imported name. `name` is empty for the module itself and `*` for all its names. `local` is its name here."""

    module: str
    name: str
    local: str
    line: int

    @property
    def inner_module(self) -> str:
        """What `from module import name` loads, if the name is a module too."""
        return f"{self.module}{'' if self.module.endswith('.') or not self.name else '.'}{self.name}"


class Code(Protocol):
    """The files of one commit."""

    @property
    def paths(self) -> Collection[str]: ...
    def text(self, path: str) -> str: ...
    def imports(self, path: str) -> list[Import]: ...
    def imports_named(self, path: str, local: str) -> list[Import]: ...
    def nearest(self, path: str, name: str) -> str | None: ...


class Modules:
    """The base class, and the rules for a language whose imports we do not read."""

    pattern = re.compile(r"\A(?!)")  # Matches an import, starting at the newline before it.
    indexes: tuple[str, ...] = ()  # The files that an import of their folder loads, such as `__init__.py`.
    packages_are_modules = False  # `from a import b` may load the module `a.b`.

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        yield found[1], "", ""

    def module_path(self, path: str) -> str:
        """A file's path as an import would give it: no extension, and a package by its folder."""
        return posixpath.dirname(path) if posixpath.basename(path) in self.indexes else posixpath.splitext(path)[0]

    def module_name(self, path: str) -> str:
        return posixpath.basename(self.module_path(path))

    def imported_as(self, path: str) -> str:
        """The last word of an import that loads this file, alone or with others."""
        return self.module_name(path)

    def is_module_of(self, module: str, importer: str, target: str, files: Collection[str]) -> bool:
        """Whether `module`, as written in the file `importer`, is the file `target`."""
        return False

    def candidates(self, module: str, folder: str) -> Iterator[str]:
        """The files that an import in `folder` may load."""
        return iter(())

    def imports_file(self, code: Code, importer: str, found: Import, target: str) -> bool:
        return self.is_module_of(found.module, importer, target, code.paths)

    def is_replaced(self, code: Code, old: str, new: str, same_named: Collection[str]) -> bool:
        """Whether an import of the file `old` may now load one of the files `same_named`."""
        return True

    def resolves(self, code: Code, home: str, package: str, path: str, qualifier: str, name: str) -> bool | None:
        """For `scope="own"`: whether `qualifier.name` in the file `path` is the top-level name in the file `home`."""
        return None

    def is_compiled(self, code: Code, path: str) -> bool:
        return True


def namespace(text: str) -> str:
    found = _NAMESPACE.search(text.removeprefix("\ufeff"))
    return found[1].replace("\\", ".") if found else ""


def pairs(names: str) -> Iterator[tuple[str, str]]:
    for item in COMMENT.sub("", names).split(","):
        if words := re.findall(r"[\w$.*]+", re.sub(r"^\s*type\s+(?=\w)", "", item)):
            yield words[0], words[-1]
