"""Read the Markdown that an agent writes as chat text. A link shows where it leads, and is not one."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from nitless.chat.text import Span, text_of

_MARKDOWN = MarkdownIt("commonmark", {"html": False})


def from_markdown(source: str) -> list[Span]:
    spans: list[Span] = []
    depth, in_heading, gap, opening = 0, False, "", ""
    for token in _MARKDOWN.parse(source):
        match token.type:
            case "list_item_open":
                opening += "" if opening else "    " * depth
                opening += f"{token.info}. " if token.info else "• "
                depth += 1
            case "list_item_close":
                depth -= 1
            case "bullet_list_close" | "ordered_list_close" if not depth and spans:
                gap = "\n\n"
            case "blockquote_open":
                opening += "│ "
            case "heading_open" | "heading_close":
                in_heading = token.nesting > 0
            case "fence" | "code_block":
                spans += [Span(gap[:1]), Span(token.content.rstrip("\n"), "block")]
                gap, opening = "\n", ""
            case "inline":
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
