"""Read the type of a receiver variable, the `cart` of `cart.add()`, from its declaration."""

import re
from functools import cache, lru_cache
from itertools import chain

from nitless.analysis.languages.table import language_of
from nitless.analysis.syntax.line_patterns import is_comment, last_call
from nitless.analysis.tracing.head_code import HeadCode

_TYPE = r"(?P<type>(?:\w+(?:\.|::|\\))*\w+)"
_ARGUMENTS = r"(?:[^()]|\([^()]*\))*+"
# NAME stands for the variable. It is given a new object, has its type stated, or is bound in some other way.
_CONSTRUCTED = (
    rf"\bNAME\s*:?=\s*(?:new\s+|&(?=[\w.]+\{{)){_TYPE}\s*(?:<.*>)?(?:\({_ARGUMENTS}\)?|\{{[^{{}}]*\}}?);?\s*$",
    r"\bNAME\s*(?::|\|\|)?=\s*(?:::)?(?P<type>(?:\w+(?:\.|::))*[A-Z]\w+)"
    rf"(?:\{{|(?:\.new|::new|::default|(?P<called>))\({_ARGUMENTS}\)?;?\s*$|\.new(?:$| [\w@:'\"]))",
)
_TYPE_AFTER = (
    rf"(?:(?<![.\w])|self\.)NAME[?!]?: *(?:&(?:'\w+ )?)?(?:mut |inout )?(?:(?:Box|Arc|Rc)<)?"
    rf"(?:dyn |impl |any |some )?['\"]?{_TYPE}(?![\w.(:]|\[\])"
)
_TYPE_BEFORE = rf"(?<![\w.]){_TYPE}(?:<[^;=()]*>)?(?:\?? +|\s*[*&]+\s*)\$?NAME\s*(?:[=;,)({{:]|$)"
_TYPE_IN_GO = rf"(?:[(,]\s*|\bvar\s+|^\s+)NAME(?:, \w+)*\s+\*?{_TYPE}\s*(?:[,)=`\[]|//|$)"
_DECLARED = {
    **dict.fromkeys(("python", "js", "rust", "swift"), (_TYPE_AFTER,)),
    **dict.fromkeys(("c", "csharp", "php"), (_TYPE_BEFORE,)),
    "jvm": (_TYPE_AFTER, _TYPE_BEFORE),
    "go": (_TYPE_IN_GO,),
}
_BOUND = (
    r"(?<![.>\w])NAME\b(?:, *\$?\w+)*\)?\s*(?::?=(?!=)|=>|->\s|\bin\b)|\bas \$?NAME\b|\|[^|]*\bNAME\b[^|]*\|"
    r"|\bNAME\b[\w, ]*\)\s*(?:=>|->\s)|\b(?:def|function|lambda)\b.*\bNAME\b|\b(?:let|var|val|const)\b[^=]*\bNAME\b"
    r"|\bNAME (?:is|instanceof) |isinstance\(NAME,"
)
_ASSIGNED = re.compile(r"\s*(?:(?:let|var|val|const|mut|auto) )*\$?(?P<variable>\w+)(?:, (?:err|_))? :?= ")
_CALLED = re.compile(rf"{_ASSIGNED.pattern}(?P<maker>(?:\w+(?:\.|::))*\w+)\({_ARGUMENTS}\);?\s*$")
_IF_LET = re.compile(r"^\s*(?:if|guard) let (?:Some\(|Ok\()?(\w+)\)? = (.*?)(?: else \{.*| \{\s*)$")
_VARIABLE = "_variable_"
_WORDS = re.compile(r"(\w+)")
_REASSIGNED = re.compile(rf"\s*(?:this\.|self\.)?{_VARIABLE}\s*=[^=]")
_UNWRAPPED = re.compile(rf"\b(?:if|guard) let {_VARIABLE}(?: = (?:self\.)?{_VARIABLE})?(?:,| else| \{{)")
_NOT_TYPES = re.compile(r"return|new|else|in|of|await|throw|delete|case|yield|not|and|or|if|range|assert|try")
_UNTYPED = re.compile(r"var|val|let|const|auto|mut|as|for|dynamic")


def declared_type(code: HeadCode, path: str, line: int, variable: str) -> str:
    """The type in the nearest binding above the line, or else in a field below it. Empty if that has none."""
    return _nearest_binding(code, path, line, variable)[0]


def made_by(code: HeadCode, path: str, line: int, variable: str) -> str:
    """The function that is called in the variable's nearest binding, if that is one plain call."""
    declared, text = _nearest_binding(code, path, line, variable)
    found = _CALLED.match(text)
    return found["maker"] if found and found["variable"] == variable and not declared else ""


def result_of(code: HeadCode, path: str, line: int, variable: str) -> str:
    """The last function that is called in the variable's nearest binding, which may be a chain of calls."""
    declared, text = _nearest_binding(code, path, line, variable)
    found = _ASSIGNED.match(_IF_LET.sub(r"let \1 = \2", text))
    is_its_value = found and found["variable"] == variable and not declared
    return last_call(found.string[found.end() :]) if found and is_its_value else ""


def _nearest_binding(code: HeadCode, path: str, line: int, variable: str) -> tuple[str, str]:
    lines = code.lines(path)
    for text in chain(reversed(lines[max(line - 2000, 0) : line]), lines[line : line + 500]):
        if variable in text and (declared := type_bound(path, text, variable)) is not None:
            return declared, text
    return "", ""


def type_bound(path: str, line: str, variable: str) -> str | None:
    """The type that a line gives a variable: empty if it binds it with none, and None if it does not bind it."""
    return _type_bound(path, line, variable) if len(line) <= 400 else None  # The cache must not hold long lines.


@lru_cache(maxsize=4096)  # Each use of a variable scans the same lines.
def _type_bound(path: str, line: str, variable: str) -> str | None:
    language, name = language_of(path), variable.lstrip("@")
    if language is None or is_comment(line):
        return None
    words = _WORDS.split(line)
    if name not in words:
        return None
    text = "".join(_VARIABLE if word == name else word for word in words)  # So one compiled pattern serves all names.
    is_typed = not language.dynamic or language.grammar in ("typescript", "tsx")
    if (is_typed and _REASSIGNED.match(text)) or (language.family == "swift" and _UNWRAPPED.search(text)):
        return None  # Neither can change the declared type.
    declared = _stated_type(language.family, text)
    return declared and declared.replace(_VARIABLE, name)


def _stated_type(family: str, text: str) -> str | None:
    for pattern in _binding_patterns(family):
        if found := pattern.search(text):
            declared = found.groupdict().get("type") or ""
            if _NOT_TYPES.fullmatch(declared) or _UNTYPED.fullmatch(declared):
                continue
            is_call = found.groupdict().get("called") is not None and family in ("go", "csharp", "js", "c")
            return "" if is_call else re.sub(r"::|\\", ".", declared)
    return None


@cache
def _binding_patterns(family: str) -> list[re.Pattern[str]]:
    patterns = (*_DECLARED.get(family, ()), *_CONSTRUCTED, _BOUND)
    return [re.compile(pattern.replace("NAME", _VARIABLE)) for pattern in patterns]
