"""Turn untrusted text into Markdown that can only show text: no pings, links, images, HTML, markers or commands."""

import re

from nitless.core.secrets import redact
from nitless.core.text import printable, squeeze
from nitless.publish.closing_keywords import escape_closing_keywords

_ZERO_WIDTH_SPACE = "\u200b"
_LINK_REMOVED = "(link removed)"
_FENCED = re.compile(r"^[ \t]*(`{3,})[^`\n]*\n(.*?)(?:^[ \t]*\1`*[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)([^\n]{1,500}?)(?<!`)\1(?!`)")
_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_OUR_MARKER = re.compile(r"(?:<!-- *)?nitless:\d+:\S*(?: *-->)?")
_IMAGE = re.compile(r"!\[[^\]\n]{0,200}\]\([^)\n]{0,2000}\)")
_LINK = re.compile(r"(?<![\w\])])\[([^\]\n]{0,200})\]\([^)\n]{0,2000}\)")
_ADDRESS = re.compile(r"(?:[a-z][a-z0-9+.-]{0,20}://|//(?=[^\s/.()]+\.\w)|www\.|mailto:|xmpp:)[^\s)]*", re.IGNORECASE)
_ALWAYS_ESCAPED = r"[\\`~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]|^[>=]|\$(?=[$`\\])"
_SYNTAX = re.compile(rf"{_ALWAYS_ESCAPED}|\*|^#", re.MULTILINE)
_HTML = re.compile(r"<(?=[^\s=])|&(?=#?\w+;)")


def prose(text: str, *, formatted: bool = False) -> str:
    """Paragraphs, with their code kept as code. If `formatted`, headings and emphasis are kept too."""
    syntax = re.compile(_ALWAYS_ESCAPED, re.MULTILINE) if formatted else _SYNTAX
    text, parts, offset = _visible(text), [], 0
    for block in _FENCED.finditer(text):
        parts += [_paragraphs(text[offset : block.start()], syntax), code_block(block[2].removesuffix("\n"))]
        offset = block.end()
    parts.append(_paragraphs(text[offset:], syntax))
    return "\n\n".join(filter(None, parts))


def line(text: str) -> str:
    return _paragraphs(squeeze(_visible(text)), _SYNTAX)


def code_span(text: str) -> str:
    text = squeeze(_visible(text)) or "?"
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "") -> str:
    return _fenced(_visible(text), language)


def exact_block(text: str, language: str) -> str:
    """A code block for a suggestion or a patch. Do not pass one with a secret: applying it would write the mask."""
    return _fenced(redact(text), language)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _visible(text: str) -> str:
    return _OUR_MARKER.sub("(marker removed)", redact(printable(text)))


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _paragraphs(text: str, syntax: re.Pattern[str]) -> str:
    """Strips indentation, so that the text cannot start a list or a code block that takes in our own text."""
    text = "\n".join(row.strip() for row in text.split("\n"))
    parts, offset = [], 0
    for span in _SPAN.finditer(text):
        parts += [_plain(text[offset : span.start()], syntax), code_span(span[2])]
        offset = span.end()
    parts.append(_plain(text[offset:], syntax))
    # Two spans side by side would run together, and a `|` could turn their lines into a table that splits them.
    joined = "".join(part or _ZERO_WIDTH_SPACE * (0 < index < len(parts) - 1) for index, part in enumerate(parts))
    return re.sub(r"(?m)^(?=[-|: ]*$)(?=.*-)", _ZERO_WIDTH_SPACE, joined).strip()


def _plain(text: str, syntax: re.Pattern[str]) -> str:
    text = _LINK.sub(r"\1", _IMAGE.sub("(image removed)", _HIDDEN.sub("", text)))
    text = syntax.sub(r"\\\g<0>", _ADDRESS.sub(_LINK_REMOVED, text))
    text = _HTML.sub(lambda found: "&lt;" if found[0] == "<" else "&amp;", text)
    return escape_closing_keywords(text.replace("@", f"@{_ZERO_WIDTH_SPACE}"))
