"""Read the Markdown that an agent writes as chat text. A link becomes its text and its URL, and is not clickable."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from nitless.chat.text import Span, text_of

# A line such as `[error]: timeout` would pass for the definition of a link, and vanish.
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable("table").disable("reference")


def from_markdown(source: str) -> list[Span]:
    spans: list[Span] = []
    lines = re.split(r"\r\n|\r|\n", source)
    depth, in_heading, in_table = 0, False, False
    gap = opening = ""  # What goes before the next text: line breaks, then bullets and bars.
    for token in _MARKDOWN.parse(source):
        match token.type:
            case "list_item_open":
                opening += "" if opening else "    " * depth
                opening += f"{token.info}. " if token.info else "• "
                depth += 1
            case "list_item_close":
                depth, opening = depth - 1, ""
            case "bullet_list_close" | "ordered_list_close" if not depth and spans:
                gap = "\n\n"
            case "blockquote_open":
                opening += "│ "
            case "heading_open" | "heading_close":
                in_heading = token.nesting > 0
            case "fence" | "code_block":
                spans += [Span(gap[:1]), Span(token.content.rstrip("\n"), "block")]
                gap, opening = "\n", ""
            case "table_open" if token.map:  # No chat draws tables, and the columns line up only in a code block.
                spans += [Span(gap[:1]), Span("\n".join(lines[token.map[0] : token.map[1]]), "block")]
                gap, opening, in_table = "\n", "", True
            case "table_close":
                in_table = False
            case "inline" if not in_table:
                spans += [Span(gap + opening), *_inline(token, bold=in_heading)]
                gap, opening = "\n" if depth else "\n\n", ""
    return text_of(*spans)


def _inline(parent: Token, *, bold: int) -> Iterator[Span]:
    target = ""
    for token in parent.children or ():
        match token.type:
            case "strong_open" | "strong_close" if token.markup == "**":
                bold += token.nesting
            case "strong_open" | "strong_close" | "em_open" | "em_close":
                yield Span(token.markup)  # More often `__init__` or `a*b*c` than emphasis.
            case "softbreak" | "hardbreak":
                yield Span("\n")
            case "code_inline":
                yield Span(token.content, "code")
            case "link_open":
                target = "" if token.markup == "autolink" else str(token.attrs["href"])
            case "link_close" if target:
                yield from (Span(" ("), Span(target, "code"), Span(")"))
            case "image":
                yield Span("(image removed)")
            case _:
                yield Span(token.content, "bold" if bold else "plain")
