"""Write chat text in Discord's Markdown."""

import re

from nitless.chat.text import Span, Text

MAX_CHARACTERS = 2000
_ZERO_WIDTH_SPACE = "\u200b"
# Unescaped, `a.py:100:5` would show the emoji `:100:`.
_SYNTAX = re.compile(r"[\\*_~|`<\[\]]|:(?=[\w+-]{1,40}:)|^[ \t]*[#>-]", re.MULTILINE)


def content(text: Text) -> str:
    rendered = ""
    for span in text:
        if span.style == "block" and not rendered.endswith("\n"):
            rendered += "\n"
        rendered += _render(span)
    return rendered.strip()


def fits(text: Text) -> bool:
    if sum(len(span.text) for span in text) > MAX_CHARACTERS:  # Count before stripping, to bound blank lines too.
        return False
    return len(content(text).encode("utf-16-le")) // 2 <= MAX_CHARACTERS


def _render(span: Span) -> str:
    if not span.text.strip():
        return span.text
    # No escape works inside code, so a zero-width space separates backticks.
    code = span.text.replace("`", f"`{_ZERO_WIDTH_SPACE}")
    match span.style:
        case "link":
            return f"<{span.text}>"
        case "block":
            return f"```\n{code}\n```"
        case "code":
            return f"`` {code} ``" if "`" in code else f"`{code}`"
        case "bold":
            return f"**{_escaped(span.text)}**"
        case "plain":
            return _escaped(span.text)


def _escaped(text: str) -> str:
    escaped = _SYNTAX.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)
    return escaped.replace("@", f"@{_ZERO_WIDTH_SPACE}")
