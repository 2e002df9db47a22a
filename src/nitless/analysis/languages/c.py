"""The includes of C and C++."""

import posixpath
import re
from collections.abc import Collection

from nitless.analysis.languages.modules import Code, Import, Modules


class Includes(Modules):
    """Headers named in quotes, relative to the file that includes them."""

    pattern = re.compile(r'\n[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')

    def module_name(self, path: str) -> str:
        return posixpath.basename(path)

    def imports_file(self, code: Code, importer: str, found: Import, target: str) -> bool:
        return posixpath.normpath(posixpath.join(posixpath.dirname(importer), found.module)) == target

    def is_replaced(self, code: Code, old: str, new: str, same_named: Collection[str]) -> bool:
        return any(posixpath.basename(path).startswith(self.module_name(old)) for path in same_named)
