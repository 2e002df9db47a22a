"""Where a Rust path leads: through `use`, globs, re-exports and the other crates of a workspace."""

import posixpath
import re

from nitless.analysis.syntax.imports import Import
from nitless.analysis.syntax.modules import module_path
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol


def resolves_in_rust(
    code: HeadCode, symbol: ChangedSymbol, path: str, qualifier: str, name: str, hops: int = 2
) -> bool | None:
    """Whether `qualifier::name`, written in the file `path`, is the top-level name in the symbol's file."""
    first, *rest = (qualifier or name).split(".")
    imports = code.imports_named(path, first)
    imports = imports or [found for found in code.imports(path) if found.name == first]
    if not imports and not qualifier:
        imports = _only_glob(code, symbol, path, name)
    if len({found.module for found in imports}) > 1:
        return None
    written = [*filter(None, imports[0].module.split(".")), imports[0].name, *rest] if imports else [first, *rest]
    if not qualifier and imports and imports[0].name not in (name, "*"):
        return None
    modules = _modules(code, symbol, path, written if qualifier else written[:-1])
    if _module_of(symbol.path) in modules:
        return True
    files = (f"{module}{ending}" for module in modules for ending in (".rs", "/mod.rs", "/lib.rs"))
    reexporter = next((file for file in files if file in code.files.blobs and file != path), None)
    if reexporter is None or not hops or _defines(code, reexporter, name):
        return None
    return resolves_in_rust(code, symbol, reexporter, "", name, hops - 1)


def is_orphan(code: HeadCode, path: str) -> bool:
    """Whether no parent module declares this file, so that it is never compiled."""
    folder, name = posixpath.split(module_path(path))
    parents = [code.text(f"{folder}{ending}") for ending in (".rs", "/mod.rs", "/lib.rs", "/main.rs")]
    is_module = "src" in folder.split("/") and name not in ("lib", "main")
    return is_module and any(parents) and not any(re.search(rf"\b{re.escape(name)}\b", text) for text in parents)


def _only_glob(code: HeadCode, symbol: ChangedSymbol, path: str, name: str) -> list[Import]:
    """The file's one `use ...::*`, if the name must come from it. An indented one belongs to an inner module."""
    globs = [found for found in code.imports(path) if found.name == "*"]
    globs = [found for found in globs if not code.lines(path)[found.line - 1].startswith("    use super::*")]
    is_public = "pub" in symbol.definition.header or bool(symbol.definition.owner)
    return globs if len(globs) == 1 and is_public and not _defines(code, path, name) else []


def _modules(code: HeadCode, symbol: ChangedSymbol, path: str, segments: list[str]) -> list[str]:
    """The modules of the symbol's crate, as file paths, that the segments of a Rust path may lead to."""
    if not segments:
        return []
    crate, user_crate = code.nearest(symbol.path, "Cargo.toml"), code.nearest(path, "Cargo.toml")
    root, here = posixpath.join(crate or "", "src"), _module_of(path)
    is_outside_src = not path.startswith(f"{root}/")  # A test or an example is a crate of its own.
    top = (code.nearest(path, "main.rs") or posixpath.dirname(path)) if is_outside_src else root
    starts = {"crate": [top], "self": [here], "super": [f"{here}/.."]}.get(segments[0])
    if not starts and _names_crate(code, segments[0], crate, user_crate):
        starts = [root]
    elif crate != user_crate:
        return []
    rest = [".." if segment == "super" else segment for segment in segments[bool(starts) :]]
    return [posixpath.normpath(posixpath.join(start, *rest)) for start in starts or (here, top)]


def _names_crate(code: HeadCode, word: str, crate: str | None, user: str | None) -> bool:
    """Whether `word` is the name of `crate`, and the crate `user` takes it from this repository, not a registry."""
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
