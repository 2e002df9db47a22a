"""Reduce a text to what it means, so that two layouts of the same code compare equal."""

import json
import re
import tokenize
from collections.abc import Sequence
from itertools import groupby

from ast_grep_py import SgNode

from nitless.analysis.languages.table import language_of
from nitless.analysis.syntax.outline import parse

# Whitespace inside these nodes can have meaning, so their text is compared whole.
_VERBATIM = re.compile(r"string|str_|char|rune|heredoc|nowdoc|template_l|regex|text|preproc|jsx_|shell|symbol|shebang")
_FUNCTIONS = {"function_declaration", "method_declaration", "function_item", "method_definition", "method"}
_PREFIXES = {"attribute_item", "decorator"}
_COMMA_COUNTS_IN = {"token_tree", "token_tree_pattern", "tuple_pattern", "tuple_type"}


def has_grammar(path: str) -> bool:
    return path.lower().endswith(".json") or language_of(path) is not None


class _Tree:
    """A syntax tree that is equal to any other layout of the same code."""

    def __init__(self, root: SgNode, *, either_quote: bool) -> None:
        self._root, self._either_quote = root, either_quote

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Tree):
            return False
        pending = [(self._root, other._root)]
        while pending:
            one, two = pending.pop()
            if one.kind() == two.kind() and one.text() == two.text():
                continue  # Most of a file is untouched, and is not walked.
            leaves = self._leaf(one), self._leaf(two)
            if any(leaves):
                if leaves[0] != leaves[1]:
                    return False
                continue
            children = _children(one), _children(two)
            if one.kind() != two.kind() or len(children[0]) != len(children[1]):
                return False
            pending += zip(*children, strict=True)
        return True

    def _leaf(self, node: SgNode) -> tuple[str, str] | None:
        """The kind and the text to compare, or None if the node is compared by its children."""
        kind = node.kind()
        if "comment" in kind:
            return "comment", "\n".join(line.strip() for line in node.text().strip().split("\n"))
        if self._either_quote and kind == "string":
            return kind, node.text()[1:-1]
        return (kind, node.text()) if node.is_leaf() or _VERBATIM.search(kind) else None


def meaning(path: str, text: str) -> str | _Tree | None:
    """None if the text does not parse. Comments count, and the order of adjacent plain functions does not."""
    language = language_of(path)
    if language and re.search(language.layout_matters, text):
        return text
    try:
        if path.lower().endswith(".json"):
            return repr(json.loads(text, object_pairs_hook=tuple, parse_float=str.encode))
        if language and language.without_formatting:
            return language.without_formatting(text)
        parsed = parse(path, text)
        if parsed is None or parsed.root.find(kind="ERROR"):
            return None
        return _Tree(parsed.root, either_quote="either_quote" in parsed.language.traits)
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return None


def _children(node: SgNode) -> list[SgNode]:
    children = node.children()
    if len(children) > 3 and node.kind() not in _COMMA_COUNTS_IN and _has_trailing_comma(children):
        del children[-2]
    return _in_order(children)


def _has_trailing_comma(children: Sequence[SgNode]) -> bool:
    return children[-1].kind() in (")", "]", "}") and children[-2].kind() == "," and children[-3].is_named()


def _in_order(children: Sequence[SgNode]) -> list[SgNode]:
    """Sorts each run of plain functions by name. A comment or attribute stays with the node that follows it."""
    items: list[tuple[str, list[SgNode]]] = []  # The name is "" for a node that must stay in its place.
    prefix: list[SgNode] = []
    for child in children:
        kind = child.kind()
        if "comment" in kind or kind in _PREFIXES:
            prefix.append(child)
            continue
        is_movable = kind in _FUNCTIONS and not any(node.kind() in _PREFIXES for node in prefix)
        name = child.field("name") if is_movable else None
        is_plain = name and not child.text().startswith(("@", "[")) and not re.search(r"(?i)^test|\W", name.text())
        items.append((name.text() if name and is_plain else "", [*prefix, child]))
        prefix = []
    runs = (sorted(run, key=lambda item: item[0]) for _, run in groupby(items, lambda item: bool(item[0])))
    return [*(node for run in runs for _, nodes in run for node in nodes), *prefix]
