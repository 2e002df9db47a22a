"""Patterns for syntax, in several languages, that may define a name in a way that the parser does not see."""

import re

PROJECT_FILES = ("package.json", "pyproject.toml", "setup.py", "requirements.txt")
MAKES_GLOBALS = re.compile(
    r"^def __getattr__|globals\(\)[\[.]|sys\.modules\[__name__|^Object\.assign|const_missing", re.M
)
OVERRIDES = re.compile(r"\b(?:[oO]verride|actual|expect|partial)\b|#\[cfg\(|@available|^declare ")
IMPORTS_NAMES = re.compile(
    r"#\s*include\s*<|^(?:from|import|(?:pub )?use) .*\*|^export (?:type )?\*|^using |^import \. "
)
MAKES_NAMES = re.compile(
    r"^\s*#\s*define.*##|^\w+!\s*[({]|^impl\b.* for |^(?:import|using) static "
    r"|^\s*(?:@|#?\[)[\w.(]*(?:Getter|Setter|Data\b|Value\b|Builder|derive|Generat|Observable|Delegate|Relay)"
    r"|^\s*(?!attr_(?:reader|accessor) :)(?:attr_\w+|def_\w+|delegate|alias\w*|include|extend|prepend) "
)
INDIRECT_EXPORTS = re.compile(
    r"export\n|export (?:\*|=|default \{)|exports\[|\((?:module\.)?exports\b|exports = (?!\{)"
    r"|exports = \{(?:.*|(?s:.*)\n(?: {0,4}|\t))\.\.\."
)
DECLARATIONS_FILE = re.compile(r"\.d\.\w+$")
LOADS_MODULE = re.compile(r"\b(?:require|import)\(")
LONE_MACRO = re.compile(r"(?:^|[{;])\s*[A-Z_]{4,}(?:\(.*\))?\s*(?:;|$)")
SHIM = re.compile(r"compat|polyfill|shim|backport|missing|fallback|\bport\b|\bstd[a-z]+\.h", re.IGNORECASE)
