"""Reduce a text to what it means, so that two layouts of the same code compare equal."""

import json
import re
import tokenize
from collections.abc import Callable, Sequence
from itertools import groupby

from ast_grep_py import SgNode

from nitless.analysis.languages.table import language_of
from nitless.analysis.syntax.outline import parse

# Whitespace inside these nodes can have meaning, so their text is compared whole.
_VERBATIM = re.compile(r"string|str_|char|rune|heredoc|nowdoc|template_l|regex|text|preproc|jsx_|shell|symbol|shebang")
_FUNCTIONS = {"function_declaration", "method_declaration", "function_item", "method_definition", "method"}
_PREFIXES = {"attribute_item", "decorator"}
_COMMA_COUNTS_IN = {"token_tree", "token_tree_pattern", "tuple_pattern", "tuple_type"}

_Item = tuple[str, str]  # The name of a function whose place does not matter, or else nothing; and the meaning.


def has_grammar(path: str) -> bool:
    return path.lower().endswith(".json") or language_of(path) is not None


def meaning(path: str, text: str) -> str | None:
    """None if the text does not parse. Comments count, and the order of adjacent plain functions does not."""
    language = language_of(path)
    if language and re.search(language.layout_matters, text):
        return text
    try:
        if path.lower().endswith(".json"):
            return repr(json.loads(text, object_pairs_hook=tuple, parse_float=str.encode))
        if language and language.meaning:
            return language.meaning(text)
        parsed = parse(path, text)
        if parsed is None or parsed.root.find(kind="ERROR"):
            return None
        return _tree(parsed.root, either_quote="either_quote" in parsed.language.traits)
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return None


def _tree(node: SgNode, *, either_quote: bool) -> str:
    kind, children = node.kind(), node.children()
    if "comment" in kind:
        return repr([line.strip() for line in node.text().strip().split("\n")])
    if either_quote and kind == "string":
        return repr((kind, node.text()[1:-1]))
    if not children or _VERBATIM.search(kind):
        return repr((kind, node.text()))
    if len(children) > 3 and kind not in _COMMA_COUNTS_IN and _has_trailing_comma(children):
        del children[-2]
    return f"({kind} {_in_order(children, lambda child: _tree(child, either_quote=either_quote))})"


def _has_trailing_comma(children: Sequence[SgNode]) -> bool:
    return children[-1].kind() in (")", "]", "}") and children[-2].kind() == "," and children[-3].is_named()


def _in_order(children: Sequence[SgNode], read: Callable[[SgNode], str]) -> str:
    """A comment or attribute stays with what follows it. The sort is stable, so functions of one name keep theirs."""
    items: list[_Item] = []
    prefix, is_decorated = "", False
    for child in children:
        kind = child.kind()
        if "comment" in kind or kind in _PREFIXES:
            prefix, is_decorated = prefix + read(child), is_decorated or kind in _PREFIXES
            continue
        name = child.field("name") if kind in _FUNCTIONS and not is_decorated else None
        is_plain = name and not child.text().startswith(("@", "[")) and not re.search(r"(?i)^test|\W", name.text())
        items.append((name.text() if name and is_plain else "", prefix + read(child)))
        prefix, is_decorated = "", False
    runs = (sorted(run, key=lambda item: item[0]) for _, run in groupby(items, lambda item: bool(item[0])))
    return " ".join(text for run in runs for _, text in run) + prefix
