"""Where a Rust path leads: through `use`, globs, re-exports and the other crates of a workspace."""

import posixpath
import re

from nitless.analysis.syntax.imports import Import
from nitless.analysis.syntax.modules import module_path
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol


def names_symbol_in_rust(
    code: HeadCode, symbol: ChangedSymbol, path: str, through: str, name: str, hops: int = 2
) -> bool | None:
    """Whether `through::name`, written in the file `path`, is the top-level name in the symbol's file."""
    first, *rest = (through or name).split(".")
    imports = code.imports_named(path, first)
    imports = imports or [found for found in code.imports(path) if found.name == first]
    if not imports and not through:
        imports = _only_glob(code, symbol, path, name)
    if len({found.module for found in imports}) > 1:
        return None
    written = [*filter(None, imports[0].module.split(".")), imports[0].name, *rest] if imports else [first, *rest]
    if not through and imports and imports[0].name not in (name, "*"):
        return None
    places = _modules(code, symbol, path, written if through else written[:-1])
    if _module_of(symbol.path) in places:
        return True
    files = (f"{place}{ending}" for place in places for ending in (".rs", "/mod.rs", "/lib.rs"))
    relay = next((file for file in files if file in code.snapshot.blobs and file != path), None)
    if relay is None or not hops or _defines(code, relay, name):
        return None
    return names_symbol_in_rust(code, symbol, relay, "", name, hops - 1)


def is_orphan(code: HeadCode, path: str) -> bool:
    """Whether the module above a file does not name it, so that it is never compiled."""
    folder, name = posixpath.split(module_path(path))
    parents = [code.text(f"{folder}{ending}") for ending in (".rs", "/mod.rs", "/lib.rs", "/main.rs")]
    is_module = "src" in folder.split("/") and name not in ("lib", "main")
    return is_module and any(parents) and not any(re.search(rf"\b{re.escape(name)}\b", text) for text in parents)


def _only_glob(code: HeadCode, symbol: ChangedSymbol, path: str, name: str) -> list[Import]:
    """With several globs, any may bring the name. An indented one belongs to an inner module."""
    globs = [found for found in code.imports(path) if found.name == "*"]
    globs = [found for found in globs if not code.lines(path)[found.line - 1].startswith("    use super::*")]
    is_open = "pub" in symbol.definition.header or bool(symbol.definition.owner)
    return globs if len(globs) == 1 and is_open and not _defines(code, path, name) else []


def _modules(code: HeadCode, symbol: ChangedSymbol, path: str, steps: list[str]) -> list[str]:
    """The modules of the symbol's crate that these steps may lead to, each as a path."""
    if not steps:
        return []
    crate, own = code.nearest(symbol.path, "Cargo.toml"), code.nearest(path, "Cargo.toml")
    root, here = posixpath.join(crate or "", "src"), _module_of(path)
    is_apart = not path.startswith(f"{root}/")  # A test or an example is a crate of its own.
    top = (code.nearest(path, "main.rs") or posixpath.dirname(path)) if is_apart else root
    starts = {"crate": [top], "self": [here], "super": [f"{here}/.."]}.get(steps[0])
    if not starts and _names_crate(code, steps[0], crate, own):
        starts = [root]
    elif crate != own:
        return []
    rest = [".." if step == "super" else step for step in steps[bool(starts) :]]
    return [posixpath.normpath(posixpath.join(start, *rest)) for start in starts or (here, top)]


def _names_crate(code: HeadCode, word: str, crate: str | None, user: str | None) -> bool:
    """Another crate must take it from this repository, and not a release of it."""
    name = re.escape(word).replace("_", "[-_]")
    if not re.search(rf'(?m)^name *= *"{name}"', code.text(posixpath.join(crate or "", "Cargo.toml"))):
        return False
    manifest = code.text(posixpath.join(user or "", "Cargo.toml"))
    if re.search(rf"(?m)^{name}[ .].*\bworkspace\b", manifest):
        manifest = code.text("Cargo.toml")
    return crate == user or bool(re.search(rf"(?m)^{name} .*\bpath *=", manifest))


def _module_of(path: str) -> str:
    return re.sub(r"/(?:lib|main)$", "", module_path(path))


def _defines(code: HeadCode, path: str, name: str) -> bool:
    return bool(re.search(rf"\b(?:fn|struct|enum|trait|type|const|static) {re.escape(name)}\b", code.text(path)))
