"""The imports of JavaScript and TypeScript."""

import posixpath
import re
from collections.abc import Collection, Iterator

from nitless.analysis.languages.modules import Code, Modules, Row, pairs

_ENDING = re.compile(r"(?:\.d)?\.[cm]?[jt]sx?$")
_FILES = tuple(f"{index}.{ending}" for index in ("", "/index") for ending in ("ts", "tsx", "js", "jsx", "mjs"))


class JavaScriptModules(Modules):
    """Modules named by a path, in `import` or `require`."""

    pattern = re.compile(
        r"""\n[ \t]*(?:(?:import|export)\s(?:type\s)?((?>(?!(?:im|ex)port\s|from\s*['"])[^;'"=()]){0,4000}+)(?:from\s*)?
        |(?:(?:const|let|var)\s+|(?<=[ \t]))([\w$]+|\{[^{}]{0,4000}\})
        \s*=\s*(?:require|await\ import)\()['"]([^'"\n]+)['"](?!\)[.(])""",
        re.VERBOSE,
    )
    indexes = ("index.ts", "index.js", "index.tsx")

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        outside, _, inside = (found[1] or found[2] or "").partition("{")
        yield from ((found[3], name, local) for name, local in pairs(inside))
        for name, local in pairs(outside):
            is_module = found[2] or (name == "*" and local != "*")
            yield found[3], "" if is_module else "*" if name == "*" else "default", local
        if not (inside or outside):
            yield found[3], "", ""

    def module_path(self, path: str) -> str:
        return re.sub(r"(?:^|/)index$", "", _ENDING.sub("", path))

    def is_module_of(self, module: str, importer: str, target: str, files: Collection[str]) -> bool:
        wanted = self.module_path(target)
        written = _ENDING.sub("", module).removesuffix("/index")
        if written.startswith("."):
            return posixpath.normpath(posixpath.join(posixpath.dirname(importer), written)) == (wanted or ".")
        root = wanted.removesuffix(written[1:])
        is_own_source = written.startswith(("@/", "~/"))  # The usual aliases of a project's source folder.
        return is_own_source and root != wanted and importer.startswith(f"{root}/")

    def candidates(self, module: str, folder: str) -> Iterator[str]:
        return (posixpath.join(folder, _ENDING.sub("", module)) + ending for ending in _FILES)

    def is_replaced(self, code: Code, old: str, new: str, same_named: Collection[str]) -> bool:
        same = rf"{re.escape(self.module_path(old))}(?:(?:/index)?\.(?!test\.|spec\.|.*css$).*|/package\.json)"
        return any(re.fullmatch(same, path) for path in same_named)
