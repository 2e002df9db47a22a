"""What a file imports, and which file an import loads."""

import posixpath
from collections.abc import Collection

from nitless.analysis.languages.modules import Import
from nitless.analysis.languages.table import modules_of


def read_imports(path: str, text: str) -> list[Import]:
    modules = modules_of(path)
    text = "\n" + text.removeprefix("\ufeff")  # A pattern that starts at a newline is much faster than one with `^`.
    imports, line, last = [], 1, 0
    for found in modules.pattern.finditer(text):
        line, last = line + text.count("\n", last, found.start()), found.start()
        imports += [Import(module, name, local or name, line) for module, name, local in modules.rows(found)]
    return imports


def module_name(path: str) -> str:
    """The name by which an import refers to the file."""
    return modules_of(path).module_name(path)


def resolve(module: str, importer: str, files: Collection[str]) -> str | None:
    """The file that an import loads, if it is named by a relative path or from the root."""
    modules = modules_of(importer)
    paths = map(posixpath.normpath, modules.candidates(module, posixpath.dirname(importer)))
    return next((path for path in paths if path in files and modules.is_module_of(module, importer, path, files)), None)
