"""Resolve an import to a file."""

import posixpath
import re
import sys
from collections.abc import Collection

from nitless.analysis.languages.table import family_of

_JS_ENDING = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
_PYTHON_FILES = (".py", "/__init__.py")
_JS_FILES = tuple(f"{index}.{ending}" for index in ("", "/index") for ending in ("ts", "tsx", "js", "jsx", "mjs"))


def module_path(path: str) -> str:
    """A file's path as an import would give it: no extension, and a package by its folder."""
    bare = _JS_ENDING.sub("", path) if family_of(path) == "js" else posixpath.splitext(path)[0]
    return re.sub(r"(?:^|/)(?:__init__|index|mod)$", "", bare)


def is_module_of(module: str, importer: str, target: str, files: Collection[str]) -> bool:
    """Whether `module`, as written in the file `importer`, is the Python or JavaScript file `target`."""
    if family_of(importer) == "js":
        return _is_js_module(module, importer, module_path(target))
    return _is_python_module(module, importer, module_path(target), files)


def resolve(module: str, importer: str, files: Collection[str]) -> str | None:
    """The Python or JavaScript file that an import loads, if it is named by a relative path or from the root."""
    folder = posixpath.dirname(importer)
    if family_of(importer) == "js":
        stems, endings = [posixpath.join(folder, _JS_ENDING.sub("", module))], _JS_FILES
    else:
        written = module.lstrip(".").replace(".", "/")
        ups = [".."] * (len(module) - len(written) - 1)
        stems, endings = [posixpath.join(folder, *ups, written), written, f"src/{written}"], _PYTHON_FILES
    paths = (posixpath.normpath(f"{stem}{ending}") for stem in stems for ending in endings)
    return next((path for path in paths if path in files and is_module_of(module, importer, path, files)), None)


def module_name(path: str) -> str:
    """The name by which an import refers to the file."""
    return posixpath.basename(path if family_of(path) == "c" else module_path(path))


def _is_js_module(module: str, importer: str, wanted: str) -> bool:
    written = _JS_ENDING.sub("", module).removesuffix("/index")
    if written.startswith("."):
        return posixpath.normpath(posixpath.join(posixpath.dirname(importer), written)) == (wanted or ".")
    root = wanted.removesuffix(written[1:])
    is_own_source = written.startswith(("@/", "~/"))  # The usual aliases of a project's source folder.
    return is_own_source and root != wanted and importer.startswith(f"{root}/")


def _is_python_module(module: str, importer: str, wanted: str, files: Collection[str]) -> bool:
    folder = posixpath.dirname(importer)
    dots = len(module) - len(module.lstrip("."))
    written = module[dots:].replace(".", "/")
    if dots:
        return posixpath.normpath(posixpath.join(folder, *[".."] * (dots - 1), written)) == (wanted or ".")
    if not f"/{wanted}".endswith(f"/{written}") or module.partition(".")[0] in sys.stdlib_module_names:
        return False
    root = wanted.removesuffix(written)  # The folder that would have to be on Python's path.
    has_sibling = any(f"{folder}/{written}{ending}" in files for ending in _PYTHON_FILES)
    if root and ((has_sibling and root != f"{folder}/") or f"{root}__init__.py" in files):
        return False
    return importer.startswith(root) or root in ("src/", "lib/") or "/" in written
