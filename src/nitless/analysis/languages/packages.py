"""The imports of Java, Kotlin, C# and PHP."""

import re
from collections.abc import Collection, Iterator

from nitless.analysis.languages.modules import Code, Import, Modules, Row, namespace, pairs


class Packages(Modules):
    """Names imported from the package or namespace that a file declares."""

    pattern = re.compile(
        r"\n(?:import|use|[ \t]*(?:global )?using) (?:static |function |const )?(?:(\w+) = )?([\w.\\*]+)(?: as (\w+))?"
        r"(?:(?<=\\)\{([^{}]{0,4000})\})?"
    )

    def rows(self, found: re.Match[str]) -> Iterator[Row]:
        written = found[2].replace("\\", ".").strip(".")
        if found[4]:
            yield from ((written, name, local) for name, local in pairs(found[4]) if "\\" not in found[4])
            return
        module, _, name = written.rpartition(".")
        is_namespace = "using " in found[0] and not found[1]
        yield (written, "*", name) if is_namespace else (module, name, found[1] or found[3] or "")

    def imports_file(self, code: Code, importer: str, found: Import, target: str) -> bool:
        return "." in found.module and target.endswith(f"/{found.module.replace('.', '/')}/{found.name}.java")

    def is_replaced(self, code: Code, old: str, new: str, same_named: Collection[str]) -> bool:
        name = self.module_name(old)
        packages = (namespace(code.text(path)) for path in same_named if re.search(rf"\b{name}\b", code.text(path)))
        return any(old.endswith(f"/{package.replace('.', '/')}/{name}.java") for package in packages)
