"""Guesses from a name or one line of code, in any language and with no parser."""

import re
from itertools import islice

from nitless.analysis.languages.table import has_trait

_WORD_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COMMENT = re.compile(  # Does not match `# define`, or a line with code after a `/* */` comment.
    r'\s*(?://|/\*(?!.*\*/\s*\S)|\*(?:\s|/|$)|#(?!\s+(?:define \w|undef \w|include\s*[<"]))(?:\s|#|$)|<!--|--\s)'
)
_IMPORT = re.compile(r"\s*(?:import|from|use|using|#\s*include|export .* from|mod)\b|.*\brequire(?:_relative)?\b")
_QUALIFIER = re.compile(r"([)\]>}\"'`?!]|\.\.)?((?:[\w$@]+[?!]{0,2}\s*(?:[?&]?\.|->|::|\\)\s*)*)$")
_SEPARATOR = re.compile(r"[?!]*\s*(?:[?&]?\.|->|::|\\)\s*")
_MEMBER_SIGN = re.compile(r"(?:(?<!\.)\.|->|::|\\)$")
_DEFINES = re.compile(r"\b(?:def|fn|fun|func|function|class|interface|trait|enum|define|sub|proc) +(?:self\.|[*&])?$")
_DEFINES_AT_TOP = re.compile(r"func \([^()]*\) $|(?:export )?(?:type|const|let|var|(?:pub )?struct) $")
_RETURN_TYPE = re.compile(r"\s*(?:[\w:<>,\[\]?@]+[ *&]+)+(?:\w+::)?")
_STATEMENT = re.compile(
    r"\b(?:return|new|else|throw|raise|await|yield|(?:el)?if|unless|while|with|not|and|or|in|go|defer|assert|case)\b"
)
SELF = frozenset({"self", "this", "cls", "static", "Self"})


def is_distinctive(name: str) -> bool:
    """Whether two things are unlikely to share this name by chance."""
    return len(name) >= 6 and len(_WORD_PART.findall(name)) >= 2


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def is_import(line: str) -> bool:
    return bool(_IMPORT.match(line))


def qualifiers(line: str, name: str, path: str) -> set[str]:
    """The qualifiers of the first few uses of a name on a line."""
    uses = islice(re.finditer(rf"\b{re.escape(name)}(?!\w)", line), 3)
    return {read_qualifier(line[: use.start()], path) for use in uses} or {""}


def read_qualifier(before: str, path: str) -> str:
    """The qualifier at the end of the text before a name: `a.b` for `a->b.`, and `?` for a computed value."""
    before = before[-120:].removesuffix("$")
    if has_trait(path, "dot_joins_strings"):
        before = before.rpartition(".")[2]
    if not _MEMBER_SIGN.search(before):
        return ""
    found = _QUALIFIER.search(before)
    chain = _SEPARATOR.sub(".", found[2]).replace("$", "").strip(".") if found else ""
    if not (found and chain):
        return "?"
    return f"?.{chain}" if _MEMBER_SIGN.search(before[: found.start(2)].removesuffix("\\")) else chain


def looks_like_definition(line: str, name: str) -> bool:
    before, _, after = line.partition(name)
    if _DEFINES.search(before) or _DEFINES_AT_TOP.match(before):
        return True
    if not after.startswith("(") or before.rstrip().endswith((",", ":")):
        return False
    return bool(_RETURN_TYPE.fullmatch(before) and not _STATEMENT.search(before))


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def calls_in(text: str) -> list[str]:
    return re.findall(r"\b([A-Za-z_]\w+)\(", text)
