"""Go's imports."""

import posixpath
import re
from collections.abc import Iterator

from nitless.analysis.languages.modules import Code, Modules, Row, namespace


class GoPackages(Modules):
    """A package is a folder, and is imported by its path under the name in `go.mod`."""

    pattern = re.compile(r'\n(?:import |\t)(?:([\w.]+) +)?"([\w./~-]+)"(?=\s*(?://|\n))')

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        yield found[2], "", found[1] or re.sub(r"/v\d+$", "", found[2]).rpartition("/")[2]

    def imported_as(self, path: str) -> str:
        return posixpath.basename(posixpath.dirname(path))

    def resolves(self, code: Code, home: str, package: str, path: str, qualifier: str, name: str) -> bool | None:
        folder = posixpath.dirname(home)
        if not qualifier:
            return posixpath.dirname(path) == folder and namespace(code.text(path)) == package
        root = code.nearest(home, "go.mod")
        if root != code.nearest(path, "go.mod"):
            return None  # The file is in another Go module, which may pin an older version of this one.
        declared = re.search(r"(?m)^module\s+(\S+)", code.text(posixpath.join(root or "", "go.mod")))
        if not declared:
            return any(found.module.endswith(f"/{folder}") for found in code.imports_named(path, qualifier)) or None
        imported = f"{declared[1]}/{folder.removeprefix(root or '').strip('/')}".strip("/")
        return any(found.module == imported for found in code.imports_named(path, qualifier))
