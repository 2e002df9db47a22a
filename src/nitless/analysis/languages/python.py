"""Python's imports, and the checks that use Python's own parser."""

import ast
import io
import posixpath
import re
import sys
import tokenize
import warnings
from collections.abc import Collection, Iterator
from itertools import groupby

from nitless.analysis.languages.modules import Code, Import, Modules, Row, pairs
from nitless.core.text import ancestors

_ENDINGS = (".py", "/__init__.py")
_SOURCE_ROOTS = ("src/", "lib/")
_COMPILE_FILENAME = "<checked by nitless>"

warnings.filterwarnings("ignore", module=_COMPILE_FILENAME)


class PythonModules(Modules):
    """Modules named by dots, from the importer's package or from a folder on Python's path."""

    pattern = re.compile(r"\n[ \t]*(?:from ([\w.]+) )?import (\((?>#.*+|[^()#])*+\)|(?:.*\\\n)*.*)")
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
        if _has_nearer_copy(written, importer, root, files):
            return False
        if importer.startswith(root) or root in _SOURCE_ROOTS:
            return True
        if "/" not in written:
            return False
        project, last = posixpath.split(root.rstrip("/"))
        is_same_project = f"{last}/" in _SOURCE_ROOTS and importer.startswith(f"{project}/")
        copies = tuple(f"/{written}{ending}" for ending in _ENDINGS)
        return is_same_project or not any(path.endswith(copies) and not path.startswith(root) for path in files)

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


def _has_nearer_copy(written: str, importer: str, root: str, files: Collection[str]) -> bool:
    """Whether a folder above the importer has the same module, and is nearer to it than `root`."""
    for folder in ancestors(importer):
        if posixpath.join(folder, "__init__.py") in files:
            continue
        roots = [posixpath.join(folder, source) for source in ("", *_SOURCE_ROOTS)]
        if root in roots:
            break
        if any(f"{other}{written}{ending}" in files for other in roots for ending in _ENDINGS):
            return True
    return False


def compiles(text: str) -> bool:
    try:
        compile(text.encode(), _COMPILE_FILENAME, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def without_formatting(text: str) -> str:
    """A string that is equal for two texts that differ only in formatting, or in the order of plain functions.

    The ast-grep syntax tree is not enough for that, since indentation matters in Python.
    """
    tree = ast.parse(text.encode(), _COMPILE_FILENAME)
    holders: list[ast.Module | ast.ClassDef] = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    for holder in holders:
        holder.body = [node for _, run in groupby(holder.body, _is_plain_function) for node in _sorted_run(list(run))]
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return ast.dump(tree) + repr(sorted(token.string.rstrip() for token in tokens if token.type == tokenize.COMMENT))


def _is_plain_function(node: ast.stmt) -> bool:
    """Whether a function may be reordered: defining it runs no code, and it is not a test, which runs in file order."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or node.decorator_list:
        return False
    defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
    return not node.name.startswith("test") and all(isinstance(default, ast.Constant) for default in defaults)


def _sorted_run(run: list[ast.stmt]) -> list[ast.stmt]:
    functions = [node for node in run if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    names = {function.name for function in functions}
    headers = (part for function in functions for part in (function.args, function.returns) if part)
    used = {node.id for header in headers for node in ast.walk(header) if isinstance(node, ast.Name)}
    if not _is_plain_function(run[0]) or names & used:
        return run
    return [*sorted(functions, key=lambda function: function.name)]
