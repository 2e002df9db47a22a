"""Guess secrets from the words before them, as in `password = "..."`. The patterns are for text in lower case."""

import re
from collections.abc import Iterator

from nitless.core.secrets.providers import Match, looks_random
from nitless.core.secrets.shell import SUBSTITUTION, is_plain_words, literal_parts
from nitless.core.secrets.yaml_blocks import block_lines

_SAMPLE_CHARS = 50
_ASSIGNMENT = re.compile(
    r"""(?P<name>(?:pass|pwd|secret|token|key|credential|auth|salt)[\w-]{0,30}+) \\?["'`]?\]?
        (?::\ ?&?[a-z]{3,9}(?=\ ?=))?  # A type, as in `password: str = "..."`.
        (?:[ \t]{0,40}+(?:=>|:=|!?={1,3}|:(?![:?]))[ \t]{0,40}+ | (?<=["']),\ ?(?=["']) | (?<=\w)>(?=[^\s<]{4,200}+</))
        (?:(?:\(|(?<=[=:]))\r?\n[ \t]{1,40}+(?=["']))?  # A formatter moves a long string to the next line.
        (?=[bru@]?\\?(?P<quote>["'`])(?P<quoted>[^\r\n]{0,500}?)\\?(?P=quote) | ["'`]?(?P<bare>[^\s"'`<,;]{4,500}))""",
    re.VERBOSE,
)
_PASSWORD_NAME = re.compile(r"(?:pass(?:word|wd|phrase)|(?<![a-z])pass|pwd)\d?\Z")
_SECRET_NAME = re.compile(r"(?:secret|(?:secret|api|access|private)[_-]?key|(?:access|auth|api)[_-]?token)\Z")
_NOT_A_SECRET_NAME = re.compile(r"author(?!iz)|keyword|keyboard|passed|tokeniz|.*(?:url|uri|path|file|name|[_-]id)\Z")
_TEMPLATE = re.compile(r"\$[{(]|\$[A-Za-z_]+\Z|#?\{|<|%[s(]|\[secret\]|\W*\Z|\w+://")
_JOINED_STRINGS = re.compile(r"""["'] ?([+.&]) ?[$A-Za-z_].*\1 ?["']""")  # As in `"password='" + given + "'"`.
_TERNARY_BRANCH = re.compile(r"""\? ["'][\w-]*\Z""")  # In `ok ? "pass" : "fail"`, the first string is no key.
_SSH_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
_VALIDATION_RULES = re.compile(r"[a-z_]{3,}(?::[\w,]+)?(?:\|[a-z_]{3,}(?::[\w,]+)?)+")  # As in `required|min:8`.
_SENTENCE = re.compile(r"[A-Z][a-z]* |\W|.*\b[Pp]assword\b")
_EXPRESSION = re.compile(
    r"""[$@&*!:]?[A-Za-z_.]+(?:\W*|\).*) | [$@&*!]?[\w.:>?-]*[(\[{].*
      | [\w.$]*(?i:pass|pwd|secret|token|key)[A-Za-z_]*\d?\W*""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"[$@&*]?[A-Za-z_]\w{0,24}(?:(?:\.|::|->)[A-Za-z_]\w{0,24})+\W*")
_WORD_IN_YAML = re.compile(r"(?!pass|str|bytes|bool|true|false|null|[Nn]one)[A-Z]?[a-z]+\r?$", re.MULTILINE)
# `password=` in a connection string or URL. Unlike an assignment in code, it follows another setting or a `?`.
_IN_A_CONNECTION_STRING = re.compile(
    r"""(?: \?(?=p) | =[^\s=;&,"'()]{1,200}+[;&] | (?:user|host|dbname|port)=[\w.-]{1,200}+\ )
        (?:password|pwd)=(?![$<{%\[`=])([^\s;&|"'`()]{4,200}+)(?!\()""",
    re.VERBOSE,
)
_OTHER_RULES = (
    ("generic-authorization", re.compile(r"b(?:earer|asic) (?=[\w.~+/-]{0,40}\d)([\w.~+/-]{20,}=*)")),
    ("generic-authorization", re.compile(r"""authorization["']?: ?["']?(?:token|basic|bearer) ([\w.~+/-]{12,}=*)""")),
    ("generic-credential-uri", re.compile(r"""://[^\s:/@"'\[]{0,200}+:(?![$<{%\[])([^\s/"',]{1,500})@""")),
    ("generic-login", re.compile(r"""://\w{1,200}+:(?![\d$<{%\[])([^\s@"',]{1,200}+)@(?=[\w.-]++[:/])""")),
    ("generic-login", re.compile(r""":(?![$<{%\[])([^\s:"']{4,200})@(?:tcp|unix)\(""")),  # Go's MySQL driver.
    ("generic-login", re.compile(r"""jdbc:oracle:\w++:\w++/(?![$<{%\[])([^\s@"']{4,200}+)@""")),
    ("generic-login", re.compile(r"""mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p["']?(?![$<{%\[])([^\s"';|&]{4,})""")),
    ("generic-password", re.compile(r"""curl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,80}+:(?!\$)([^\s"']{4,})""")),
)


def keyword_values(text: str) -> Iterator[Match]:
    lower = text.encode("ascii", "replace").decode().lower()  # Unlike `text.lower()`, this keeps every offset.
    for rule, pattern in _OTHER_RULES:
        yield from ((rule, *match.span(1)) for match in pattern.finditer(lower))
    if "password=" in lower or "pwd=" in lower:  # The pattern starts with no literal, so it is slow.
        yield from (("generic-login", *match.span(1)) for match in _IN_A_CONNECTION_STRING.finditer(lower))
    for start, end in block_lines(text, names_a_secret):
        if not _TEMPLATE.match(text[start:end]):
            yield "generic-secret", start, end
    offset = 0
    while match := _ASSIGNMENT.search(lower, offset):
        offset = match.end()
        start, end = match.span("quoted" if match["quote"] else "bare")
        name = lower[max(match.start() - 10, 0) : match.end("name")]
        if end - start < 4 or _TEMPLATE.match(text[start:end]) or _NOT_A_SECRET_NAME.match(match["name"]):
            continue
        if _JOINED_STRINGS.search(text, start, end) or _TERNARY_BRANCH.search(
            lower, max(match.start() - 20, 0), match.start()
        ):
            continue
        if match["name"] == "key" and _SSH_FINGERPRINT.fullmatch(text, start, end):
            continue
        is_shell = re.fullmatch(r'=["`]?', text[match.end("name") : start])
        is_command = is_shell and match["quote"] == "`" and SUBSTITUTION.match(text, start - 1, end + 1)
        if is_command and is_plain_words(text[start:end]):
            is_shell = None
        elif is_command and (" " in text[start:end] or not looks_random(text[start:end][:_SAMPLE_CHARS])):
            continue
        is_secret = _is_secret_string if match["quote"] else _is_secret_word
        if is_secret(name, text, start, end):
            offset = end
            # An unquoted value ends at a space, which may be inside a command.
            parts = literal_parts(text[start:end] + ("" if match["quote"] else " ")) if is_shell else [(0, end - start)]
            yield from (("generic-secret", start + first, min(start + last, end)) for first, last in parts)


def names_a_secret(key: str) -> bool:
    name = key.lower()
    return bool(_PASSWORD_NAME.search(name) or _SECRET_NAME.search(name) or name.endswith("token"))


def _is_secret_string(name: str, text: str, start: int, end: int) -> bool:
    value = text[start:end]
    if " " in value:
        return bool(_PASSWORD_NAME.search(name)) and not _SENTENCE.match(value)
    if _PASSWORD_NAME.search(name):
        return not _VALIDATION_RULES.fullmatch(value)
    if _SECRET_NAME.search(name) and len(value) >= 8:
        return not re.fullmatch(r"(?i:[a-z_.-]*(?:password|secret|key|token)[_.-]?)", value)  # The name of a field.
    return len(value) >= 10 and looks_random(value[:_SAMPLE_CHARS])


def _is_secret_word(name: str, text: str, start: int, end: int) -> bool:
    """`password = new_password` names a variable, and a reviewer must see which. In YAML, a word is a value."""
    value, before = text[start:end], text[max(start - 2, 0) : start]
    is_random = len(value) >= 10 and looks_random(value[:_SAMPLE_CHARS])
    is_named = bool(_PASSWORD_NAME.search(name) or _SECRET_NAME.search(name))
    is_in_xml = re.fullmatch(r"\w>", before)
    is_in_shell = re.fullmatch(r"[A-Z]=", before) and not re.search(r"[,)]", text[start : end + 1])
    if is_in_xml or is_in_shell:
        return is_named or is_random
    if before == ": " and _PASSWORD_NAME.search(name) and _WORD_IN_YAML.match(text, start):
        return True
    if _EXPRESSION.fullmatch(value) or _ATTRIBUTE.fullmatch(value):
        return is_random and value.isalpha()
    return is_named or is_random
