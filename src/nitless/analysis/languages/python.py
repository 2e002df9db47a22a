"""Python's imports, and its own check of syntax."""

import posixpath
import re
import sys
import warnings
from collections.abc import Collection, Iterator

from nitless.analysis.languages.modules import Code, Import, Modules, Row, pairs

_ENDINGS = (".py", "/__init__.py")
_COMPILE_FILENAME = "<checked by nitless>"

warnings.filterwarnings("ignore", module=_COMPILE_FILENAME)


class PythonModules(Modules):
    """Modules named by dots, from the importer's package or from a folder on Python's path."""

    pattern = re.compile(r"\n[ \t]*(?:from ([\w.]+) )?import (\((?:#.*+|[^()#])*+\)|(?:.*\\\n)*.*)")
    indexes = ("__init__.py", "__init__.pyi")
    packages_are_modules = True

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        for name, local in pairs(found[2]):
            yield (found[1], name, local) if found[1] else (name, "", local)

    def is_module_of(self, module: str, importer: str, target: str, files: Collection[str]) -> bool:
        wanted = self.module_path(target)
        folder = posixpath.dirname(importer)
        dots = len(module) - len(module.lstrip("."))
        written = module[dots:].replace(".", "/")
        if dots:
            return posixpath.normpath(posixpath.join(folder, *[".."] * (dots - 1), written)) == (wanted or ".")
        if not f"/{wanted}".endswith(f"/{written}") or module.partition(".")[0] in sys.stdlib_module_names:
            return False
        root = wanted.removesuffix(written)  # The folder that would have to be on Python's path.
        has_sibling = any(f"{folder}/{written}{ending}" in files for ending in _ENDINGS)
        if root and ((has_sibling and root != f"{folder}/") or f"{root}__init__.py" in files):
            return False
        return importer.startswith(root) or root in ("src/", "lib/") or "/" in written

    def candidates(self, module: str, folder: str) -> Iterator[str]:
        written = module.lstrip(".").replace(".", "/")
        ups = [".."] * (len(module) - len(written) - 1)
        stems = posixpath.join(folder, *ups, written), written, f"src/{written}"
        return (f"{stem}{ending}" for stem in stems for ending in _ENDINGS)

    def imports_file(self, code: Code, importer: str, found: Import, target: str) -> bool:
        if found.name and self.is_module_of(found.inner_module, importer, target, code.paths):
            package = code.text(posixpath.join(posixpath.dirname(self.module_path(target)), "__init__.py"))
            return not re.search(rf"\b{re.escape(found.name)}\b|__getattr__|import \*|__path__", package)
        return super().imports_file(code, importer, found, target)

    def is_replaced(self, code: Code, old: str, new: str, same_named: Collection[str]) -> bool:
        module, tail = self.module_path(old), "/".join(old.split("/")[-2:])
        is_same_package = new != old and f"/{new}".endswith(f"/{tail}")
        return is_same_package or any(path.startswith((f"{module}.", f"{module}/")) for path in same_named)


def compiles(text: str) -> bool:
    try:
        compile(text.encode(), _COMPILE_FILENAME, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
