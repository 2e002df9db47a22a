"""The types that a type may inherit from. They are matched by name alone, so they can only rule a finding out."""

import re
from collections.abc import Callable

from nitless.analysis.languages.table import family_of
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol

_MAX_TYPES = 6
_MAX_FILES_PER_TYPE = 40
_DECLARES = r"\b(?:class|interface|struct|type|trait|enum|module|protocol|record|object) "


def ancestors(
    code: HeadCode, symbol: ChangedSymbol, is_skipped: Callable[[str, str], bool] = lambda *_: False
) -> set[str] | None:
    """The names of all the types that its owner inherits from, or None if their members cannot all be known.

    `is_skipped` is given a file and a parent that it names.
    """
    language, owner = symbol.language, symbol.definition.owner
    names = [owner]
    for name in names:
        files = [symbol.origin] if name == owner else []
        if not (files and re.search(rf"{_DECLARES}{re.escape(name)}\b", code.text(symbol.origin))):
            files += _declaring_files(code, symbol, name)
        parsed = [file for path in files[:_MAX_FILES_PER_TYPE] if (file := code.parsed(path))]
        types = [(file.path, found) for file in parsed for found in file.named([name]) if found.kind == "type"]
        named = {(path, base) for path, found in types for base in found.bases if not is_skipped(path, base)}
        if any(_is_foreign(code, symbol, path, base) for path, base in named):
            return None
        bases = {base for _, base in named} - set(language.empty_bases.split())
        is_generated = (language.dynamic or name != owner) and any(
            re.search(language.generators, f.text) for f in parsed
        )
        is_partial = any(re.search(r"\bpartial\b", found.header) for _, found in types)
        if not types or is_generated or is_partial or name in bases or len(names) > _MAX_TYPES:
            return None
        names += sorted(bases.difference(names))
    return set(names[1:])


def without_unrelated_types(code: HeadCode, symbol: ChangedSymbol) -> str:
    """A member's file without the top-level types that its owner's header does not lead to."""
    parsed = code.parsed(symbol.origin)
    types = [found for found in parsed.definitions() if found.kind == "type" and not found.owner] if parsed else []
    names = [symbol.definition.qualified.partition(".")[0]]
    if not symbol.language.dynamic or all(found.name not in names for found in types):
        return code.text(symbol.origin)
    for name in names:
        headers = " ".join(found.header for found in types if found.name == name)
        names += sorted(set(re.findall(r"\w+", headers)).difference(names))
    dropped = {line for found in types if found.name not in names for line in range(found.start, found.end + 1)}
    return "\n".join(text for line, text in enumerate(code.lines(symbol.origin), 1) if line not in dropped)


def is_extended(code: HeadCode, symbol: ChangedSymbol) -> bool:
    """Whether the symbol's owner adopts an interface outside its own declaration."""
    owner = symbol.definition.owner
    adopts = symbol.language.adopts.replace("OWNER", re.escape(owner))
    return bool(adopts) and any(re.search(adopts, hit.text) for hit in code.lines_with(owner, family_of))


def _is_foreign(code: HeadCode, symbol: ChangedSymbol, path: str, base: str) -> bool:
    """Whether a file takes the name from a library, as in `url.URL`. The repository may have a `URL` of its own."""
    if symbol.language.scope != "own":
        return False
    resolves = symbol.language.modules.resolves
    return any(
        not any(resolves(code, home, "", path, package, base) for home in _declaring_files(code, symbol, base))
        for package in set(re.findall(rf"(\w+)\.{re.escape(base)}\b", code.text(path)))
        if code.imports_named(path, package)
    )


def _declaring_files(code: HeadCode, symbol: ChangedSymbol, name: str) -> list[str]:
    hits = (hit for hit in code.lines_with(name, family_of) if family_of(hit.path) == symbol.language.family)
    return list(dict.fromkeys(hit.path for hit in hits if re.search(rf"{_DECLARES}{re.escape(name)}\b", hit.text)))
