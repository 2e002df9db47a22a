"""Imports that a change drops from a module, where other files take the name from that module."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nitless.analysis.languages.modules import Import
from nitless.analysis.languages.table import family_of
from nitless.analysis.syntax.modules import module_name, read_imports, resolve
from nitless.analysis.syntax.outline import Definition, ParsedFile
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.core.change import FileDiff
from nitless.core.finding import CodeLocation
from nitless.git.search import Hit

_MAX_FILES = 300
_LISTED_NAMES = re.compile(r"[\w\s,)\\]*(?:#.*)?")  # A later line of an import.


def dropped_imports(file: FileDiff, old_text: str, new_text: str, after: ParsedFile) -> Iterator[ChangedSymbol]:
    """The names that the file re-exported, and now neither imports nor defines.

    For a dropped `*`, the definition's `header` names the module.
    """
    deleted = [line for line in file.changed_lines() if line.old]
    passes_all_on = "exports_imports" in after.language.traits
    if file.status != "modified" or not any(passes_all_on or line.text.startswith("export *") for line in deleted):
        return
    kept = {_key(found) for found in read_imports(file.path, new_text)}
    dropped = {_key(found): found for found in read_imports(file.path, old_text) if _key(found) not in kept}
    defined = {found.name for found in after.named(dropped) if not found.owner} if dropped else set()
    for key, found in dropped.items():
        name = found.local
        if name in defined or not (name == "*" or (passes_all_on and name.isidentifier())):
            continue
        lines = (line.old for line in deleted if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", line.text))
        if line := next((number for number in lines if number and number >= found.line), None):
            definition = Definition(
                name=name, qualified=name, kind="value", owner="", header=key, digest=0,
                start=line, line=line, body_line=line, end=line,
            )  # fmt: skip
            yield ChangedSymbol(
                change_kind="removed",
                path=file.path,
                origin=file.path,
                language=after.language,
                namespace="",
                old=(definition,),
                new=(),
                cause=CodeLocation(file.path, line, "old"),
                is_import=True,
            )


def _key(found: Import) -> str:
    return f"* {found.module}" if found.local == "*" else found.local


def each_name(code: HeadCode, symbol: ChangedSymbol) -> list[ChangedSymbol]:
    """In place of a dropped `*`, a symbol for each name that its module defines."""
    if symbol.term != "*":
        return [symbol]
    path = resolve(symbol.definition.header.removeprefix("* "), symbol.path, code.paths)
    parsed = code.parsed(path) if path else None
    names = dict.fromkeys(found.name for found in parsed.definitions() if not found.owner) if parsed else {}
    return [replace(symbol, old=(replace(symbol.definition, name=name, qualified=name),)) for name in names]


def is_reexport(code: HeadCode, symbol: ChangedSymbol, hits: Sequence[Hit]) -> bool:
    """Whether a file among the name's hits takes it from the module that dropped it."""
    if symbol.path.endswith(symbol.language.modules.indexes) and resolve(f".{symbol.term}", symbol.path, code.paths):
        return False  # It is a module of the package, which can still be imported.
    marks = (module_name(symbol.path), "from .", "from '.", 'from ".', f".{symbol.term}")
    likely = (hit for hit in hits if any(mark in hit.text for mark in marks) or _LISTED_NAMES.fullmatch(hit.text))
    paths = list(dict.fromkeys(hit.path for hit in likely if family_of(hit.path) == symbol.language.family))
    code.load(paths[:_MAX_FILES])
    return any(_takes(code, symbol, path) for path in paths[:_MAX_FILES] if path != symbol.path)


def _takes(code: HeadCode, symbol: ChangedSymbol, path: str) -> bool:
    imports, text = code.imports(path), code.text(path)
    modules = [found.module for found in imports if found.name in (symbol.term, "*")]
    modules += (found.inner_module for found in imports if f"{found.local}.{symbol.term}" in text)
    return any(symbol.language.modules.is_module_of(module, path, symbol.path, code.paths) for module in modules)
