"""Whether a top-level name in some file refers to the one in the symbol's file: True, False, or None for "unknown"."""

import posixpath
import re

from nitless.analysis.languages.modules import namespace
from nitless.analysis.languages.table import is_header
from nitless.analysis.syntax.line_patterns import SELF, looks_like_definition
from nitless.analysis.syntax.modules import resolve
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.core.text import ancestors

_MAX_HOPS = 3


def refers_to_symbol(code: HeadCode, symbol: ChangedSymbol, path: str, qualifier: str, name: str) -> bool | None:
    """Whether `qualifier.name`, written in the file `path`, is the top-level name in the symbol's file."""
    language = symbol.language
    if not qualifier and path == symbol.origin and "many_namespaces" not in language.traits:
        return not code.imports_named(path, name) or None
    if qualifier.startswith("?") or (qualifier in SELF and language.scope != "own"):
        return None if language.extensible or language.dynamic or language.scope == "global" else False
    if language.scope == "own":
        return language.modules.resolves(code, symbol.path, symbol.namespace, path, qualifier, name)
    if symbol.language.scope == "module":
        return _resolves_in_module(code, symbol, path, qualifier, name)
    if symbol.language.scope == "package":
        return _resolves_in_package(code, symbol, path, qualifier, name)
    if name == symbol.definition.name and is_private(symbol):
        return False
    in_namespace = rf"\b(?:namespace|module) {re.escape(qualifier.rpartition('.')[2])}\b"
    return not qualifier or bool(re.search(in_namespace, code.text(symbol.origin))) or None


def refers_to_owner(code: HeadCode, symbol: ChangedSymbol, path: str, qualifier: str) -> bool | None:
    """Whether the name of the symbol's owner, written here, means that owner."""
    names = symbol.definition.qualified.split(".")[:-1]
    written = [*filter(None, qualifier.split(".")), names[-1]]
    if "open_classes" in symbol.language.traits:
        opened = re.findall(r"\w+", " ".join(re.findall(r"(?:module|class) +([\w:]+)", code.text(path))))
        return (names[-len(written) :] == written and set(names[: -len(written)]) <= set(opened)) or None
    while len(written) > 1 and len(names) > 1 and written[-2] == names[-2]:
        written.pop()
        names.pop()
    if len(names) > 1 and path != symbol.origin:
        nested = ".".join((symbol.namespace, *names[:-1]))
        return any((found.module, found.name) == (nested, names[-1]) for found in code.imports(path)) or None
    return refers_to_symbol(code, symbol, path, ".".join(written[:-1]), written[-1])


def is_private(symbol: ChangedSymbol) -> bool:
    definition = symbol.definition
    if "headers" in symbol.language.traits:
        if definition.owner:  # A field of a struct that no header declares is private to its file.
            return not (is_header(symbol.path) or symbol.language.overloads) and definition.kind == "value"
        is_local = definition.kind in ("macro", "type") or bool(re.match(r"static\b", definition.header))
        return is_local and not is_header(symbol.path)
    headers = (found.header.partition("(")[0] for found in symbol.old or symbol.new)
    is_marked = all(re.search(r"private (?!set)", header) for header in headers)
    return is_marked and "private_to_file" in symbol.language.traits


def _resolves_in_module(
    code: HeadCode, symbol: ChangedSymbol, path: str, qualifier: str, name: str, hops: int = _MAX_HOPS
) -> bool | None:
    """Follows a re-export in the index of a package above the definition, or in a module that has been read."""
    files, modules = code.paths, symbol.language.modules
    imports = code.imports_named(path, qualifier or name)
    if not imports and not qualifier:
        imports = [found for found in code.imports(path) if found.name in ("*", name)]
    if not imports:
        return None if qualifier or not code.imports(path) else False
    answers: set[bool | None] = set()
    is_reexport = hops < _MAX_HOPS
    if is_reexport:
        code.load(filter(None, (resolve(found.module, path, files) for found in imports if found.name == "*")))
    for found in imports:
        module = found.inner_module if qualifier and modules.packages_are_modules else found.module
        if not qualifier and found.name in ("default", "") and _is_default_export(code, symbol, name):
            return modules.is_module_of(module, path, symbol.path, files) or None
        if not (qualifier and modules.packages_are_modules) and found.name not in (("",) if qualifier else (name, "*")):
            return None

        if modules.is_module_of(module, path, symbol.path, files):
            answers.add(True)
        elif found.name == "*" and is_reexport and _lacks(code, resolve(module, path, files), name):
            continue
        elif hops and (reexporter := _reexporter(code, symbol, path, module)) and not _defines(code, reexporter, name):
            answer = _resolves_in_module(code, symbol, reexporter, "", name, hops - 1)
            answers.add(answer if reexporter.endswith(modules.indexes) else answer or None)
        else:
            answers.add(None)
    return answers.pop() if len(answers) == 1 else None


def _reexporter(code: HeadCode, symbol: ChangedSymbol, path: str, module: str) -> str | None:
    files, modules = code.paths, symbol.language.modules
    indexes = (posixpath.join(folder, index) for folder in ancestors(symbol.path) for index in modules.indexes)
    if index := next(
        (i for i in indexes if i in files and i != path and modules.is_module_of(module, path, i, files)), None
    ):
        return index
    other = resolve(module, path, files)
    return other if other and other != path and code.has_read(other) else None


def _lacks(code: HeadCode, path: str | None, name: str) -> bool:
    """Whether `import *` from this file certainly does not supply the name."""
    if path is None or not code.text(path):
        return False
    return name not in code.text(path) and all(found.name != "*" for found in code.imports(path))


def _defines(code: HeadCode, path: str, name: str) -> bool:
    lines = (line for line in code.lines(path) if name in line)
    return any(looks_like_definition(line, name) or re.search(rf"\b{re.escape(name)}\s*=[^=]", line) for line in lines)


def _is_default_export(code: HeadCode, symbol: ChangedSymbol, name: str) -> bool:
    exports = r"^(?:export default|module\.exports =)"
    whole = rf"{exports} (?:(?:async |abstract )?(?:function|class) {re.escape(name)}\b|{re.escape(name)};?\s*$)"
    return bool(re.search(whole, code.text(symbol.origin), re.MULTILINE))


def _resolves_in_package(code: HeadCode, symbol: ChangedSymbol, path: str, qualifier: str, name: str) -> bool | None:
    if qualifier:
        return qualifier == symbol.namespace or None
    if imports := code.imports_named(path, name):
        return any(found.module == symbol.namespace and found.name == name for found in imports)
    here = namespace(code.text(path))
    if here == symbol.namespace:
        return bool(here) or posixpath.dirname(path) == posixpath.dirname(symbol.path) or None
    if "nested_namespaces" in symbol.language.traits and here.startswith(f"{symbol.namespace}."):
        return True
    return any(found.module == symbol.namespace and found.name in ("*", name) for found in code.imports(path)) or None
