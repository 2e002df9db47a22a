"""What a file imports, and the package that it declares."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from nitless.analysis.languages.table import family_of

_PYTHON = re.compile(r"\n[ \t]*(?:from ([\w.]+) )?import (\((?:#.*+|[^()#])*+\)|(?:.*\\\n)*.*)")
_JS = re.compile(
    r"""\n[ \t]*(?:(?:import|export)\s(?:type\s)?((?:(?!(?:im|ex)port\s|from\s*['"])[^;'"=()]){0,4000}+)(?:from\s*)?
    |(?:(?:const|let|var)\s+|(?<=[ \t]))([\w$]+|\{[^{}]{0,4000}\})
    \s*=\s*(?:require|await\ import)\()['"]([^'"\n]+)['"](?!\)[.(])""",
    re.VERBOSE,
)
_RUST = re.compile(r"\n[ \t]*(?:pub(?:\([\w: ]+\))? )?use ((?:(?!\buse )[^;]){1,4000}+);")
_GO = re.compile(r'\n(?:import |\t)(?:([\w.]+) +)?"([\w./~-]+)"(?=\s*(?://|\n))')
_DOTTED = re.compile(
    r"\n(?:import|use|[ \t]*(?:global )?using) (?:static |function |const )?(?:(\w+) = )?([\w.\\*]+)(?: as (\w+))?"
    r"(?:(?<=\\)\{([^{}]{0,4000})\})?"
)
_INCLUDE = re.compile(r'\n[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')
_NAMESPACE = re.compile(r"^(?:<\?php +)?(?:package|namespace) +([\w.\\]+)", re.MULTILINE)
_COMMENT = re.compile(r"#.*|//.*|/\*.*?\*/")
_Row = tuple[str, str, str]  # The module, the name, and the local name.


class Import(Struct, frozen=True):
    """One imported name. `name` is empty for the module itself and `*` for all its names. `local` is its name here."""

    module: str
    name: str
    local: str
    line: int

    @property
    def inner_module(self) -> str:
        """What `from module import name` loads, if the name is a module too."""
        return f"{self.module}{'' if self.module.endswith('.') or not self.name else '.'}{self.name}"


def read_imports(path: str, text: str) -> list[Import]:
    family = family_of(path) or ""
    if family not in _READERS:
        return []
    pattern, rows = _READERS[family]
    text = "\n" + text.removeprefix("\ufeff")  # A pattern that starts at a newline is much faster than one with `^`.
    imports, line, last = [], 1, 0
    for found in pattern.finditer(text):
        line, last = line + text.count("\n", last, found.start()), found.start()
        for module, name, local in rows(found):
            imports.append(Import(module, "*" if family == "csharp" and not local else name, local or name, line))
    return imports


def namespace(text: str) -> str:
    found = _NAMESPACE.search(text.removeprefix("\ufeff"))
    return found[1].replace("\\", ".") if found else ""


def _pairs(names: str) -> Iterator[tuple[str, str]]:
    for item in _COMMENT.sub("", names).split(","):
        if words := re.findall(r"[\w$.*]+", re.sub(r"^\s*type\s+(?=\w)", "", item)):
            yield words[0], words[-1]


def _python(found: re.Match[str]) -> Iterator[_Row]:
    for name, local in _pairs(found[2]):
        yield (found[1], name, local) if found[1] else (name, "", local)


def _javascript(found: re.Match[str]) -> Iterator[_Row]:
    outside, _, inside = (found[1] or found[2] or "").partition("{")
    yield from ((found[3], name, local) for name, local in _pairs(inside))
    for name, local in _pairs(outside):
        is_module = found[2] or (name == "*" and local != "*")
        yield found[3], "" if is_module else "*" if name == "*" else "default", local
    if not (inside or outside):
        yield found[3], "", ""


def _rust(found: re.Match[str]) -> Iterator[_Row]:
    outer: list[list[str]] = [[]]
    for text, sign in re.findall(r"([^{},]*)([{},]|\Z)", _COMMENT.sub("", found[1])):
        written, _, alias = text.strip().partition(" as ")
        path = [*outer[-1], *filter(None, written.split("::"))]
        if sign == "{":
            outer.append(path)
        elif written:
            *module, name = path[:-1] if path[-1] == "self" and len(path) > 1 else path
            yield ".".join(module), name, alias
        if sign == "}" and len(outer) > 1:
            outer.pop()


def _go(found: re.Match[str]) -> Iterator[_Row]:
    yield found[2], "", found[1] or re.sub(r"/v\d+$", "", found[2]).rpartition("/")[2]


def _dotted(found: re.Match[str]) -> Iterator[_Row]:
    written = found[2].replace("\\", ".").strip(".")
    if found[4]:
        yield from ((written, name, local) for name, local in _pairs(found[4]) if "\\" not in found[4])
        return
    module, _, name = written.rpartition(".")
    is_namespace = "using " in found[0] and not found[1]
    yield written if is_namespace else module, name, found[1] or found[3] or ""


_READERS: dict[str, tuple[re.Pattern[str], Callable[[re.Match[str]], Iterator[_Row]]]] = {
    "python": (_PYTHON, _python),
    "js": (_JS, _javascript),
    "rust": (_RUST, _rust),
    "go": (_GO, _go),
    "jvm": (_DOTTED, _dotted),
    "csharp": (_DOTTED, _dotted),
    "php": (_DOTTED, _dotted),
    "c": (_INCLUDE, lambda found: iter([(found[1], "", "")])),
}
