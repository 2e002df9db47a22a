"""Where a Rust path leads: through `use`, re-exports and the other crates of a workspace."""

import posixpath
import re
from collections.abc import Iterator

from nitless.analysis.languages.modules import COMMENT, Code, Modules, Row


class RustModules(Modules):
    """Modules that follow the folders of a crate."""

    pattern = re.compile(r"\n[ \t]*(?:pub(?:\([\w: ]+\))? )?use ((?>(?!\buse )[^;]){1,4000}+);")
    indexes = ("mod.rs",)

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        outer: list[list[str]] = [[]]
        for text, sign in re.findall(r"([^{},]*)([{},]|\Z)", COMMENT.sub("", found[1])):
            written, _, alias = text.strip().partition(" as ")
            path = [*outer[-1], *filter(None, written.split("::"))]
            if sign == "{":
                outer.append(path)
            elif written:
                *module, name = path[:-1] if path[-1] == "self" and len(path) > 1 else path
                yield ".".join(module), name, alias
            if sign == "}" and len(outer) > 1:
                outer.pop()

    def resolves(self, code: Code, home: str, package: str, path: str, qualifier: str, name: str) -> bool | None:
        return _resolves(code, home, path, qualifier, name)

    def is_compiled(self, code: Code, path: str) -> bool:
        """False if no parent module declares the file."""
        folder, name = posixpath.split(self.module_path(path))
        parents = [code.text(f"{folder}{ending}") for ending in (".rs", "/mod.rs", "/lib.rs", "/main.rs")]
        is_module = "src" in folder.split("/") and name not in ("lib", "main")
        return not (is_module and any(parents)) or any(re.search(rf"\b{re.escape(name)}\b", text) for text in parents)


def _resolves(code: Code, home: str, path: str, qualifier: str, name: str, hops: int = 2) -> bool | None:
    first, *rest = (qualifier or name).split(".")
    imports = code.imports_named(path, first)
    imports = imports or [found for found in code.imports(path) if found.name == first]
    if len({found.module for found in imports}) > 1:
        return None
    written = [*filter(None, imports[0].module.split(".")), imports[0].name, *rest] if imports else [first, *rest]
    if not qualifier and imports and imports[0].name != name:
        return None
    modules = _modules(code, home, path, written if qualifier else written[:-1])
    if _module_of(home) in modules:
        return True
    files = (f"{module}{ending}" for module in modules for ending in (".rs", "/mod.rs", "/lib.rs"))
    reexporter = next((file for file in files if file in code.paths and file != path), None)
    if reexporter is None or not hops or _defines(code, reexporter, name):
        return None
    return _resolves(code, home, reexporter, "", name, hops - 1)


def _modules(code: Code, home: str, path: str, segments: list[str]) -> list[str]:
    """The modules of the symbol's crate, as file paths, that the segments of a Rust path may lead to."""
    if not segments:
        return []
    crate, user_crate = code.nearest(home, "Cargo.toml"), code.nearest(path, "Cargo.toml")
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


def _names_crate(code: Code, word: str, crate: str | None, user: str | None) -> bool:
    """Whether `word` is the name of `crate`, and the crate `user` takes it from this repository, not a registry."""
    name = re.escape(word).replace("_", "[-_]")
    if not re.search(rf'(?m)^name *= *"{name}"', code.text(posixpath.join(crate or "", "Cargo.toml"))):
        return False
    manifest = code.text(posixpath.join(user or "", "Cargo.toml"))
    if re.search(rf"(?m)^{name}[ .].*\bworkspace\b", manifest):
        manifest = code.text("Cargo.toml")
    return crate == user or bool(re.search(rf"(?m)^{name} .*\bpath *=", manifest))


def _module_of(path: str) -> str:
    return re.sub(r"(?:/(?:lib|main|mod))?\.rs$", "", path)


def _defines(code: Code, path: str, name: str) -> bool:
    return bool(re.search(rf"\b(?:fn|struct|enum|trait|type|const|static) {re.escape(name)}\b", code.text(path)))
