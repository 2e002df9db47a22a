"""Read a function's parameters and a call's arguments, and check that they match."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode
from msgspec import Struct

from nitless.analysis.languages.table import Language
from nitless.core.text import count

_VARIADIC = re.compile(r"\.\.\.|variadic|spread|splat|rest_pattern|forward")
_VARIADIC_WORD = re.compile(r"\b(?:vararg|params) \w")
_RECEIVER = re.compile(r"(?:&\s*(?:'\w+ )?)?(?:mut )?self\b(?!::)|this\s*:|this \w")
_KEYWORD_ARGUMENT = re.compile(r"(?!object\s*: *[A-Z][\w.<>]*(?:\(.*\))? *\{)(\w+)\s*(?:=(?![=>~])|:(?![:=]))")
_KEYWORD_HOLDERS = {"keyword_argument", "value_argument", "argument", "pair"}
_NOT_COUNTED = {"block_parameter", "block_argument", "attribute_item", "receiver_parameter", "positional_separator"}
_BLOCKS = {"annotated_lambda", "lambda_literal"}


class Parameter(Struct, frozen=True):
    """One parameter of a function. If not `positional`, it can only be passed by name."""

    name: str
    required: bool = True
    positional: bool = True


class Arguments(Struct, frozen=True):
    """The arguments of a call. `block` is a trailing closure. `unknown`: they cannot be counted, as with `*args`."""

    positional: int
    keywords: tuple[str, ...] = ()
    block: bool = False
    unknown: bool = False
    may_be_hash: bool = False  # Ruby passes keywords as one last argument to a method that takes none.


class Signature(Struct, frozen=True):
    """The parameters of a function. `receiver` is true if an explicit `self` was left out of `parameters`."""

    parameters: tuple[Parameter, ...]
    variadic: bool = False
    any_keyword: bool = False
    receiver: bool = False

    def covers(self, other: "Signature") -> bool:
        """Whether every call that fits `other` plainly fits this too."""
        shared, extra = self.parameters[: len(other.parameters)], self.parameters[len(other.parameters) :]
        has_same_variadics = (self.variadic, self.any_keyword) == (other.variadic, other.any_keyword)
        return shared == other.parameters and has_same_variadics and not any(parameter.required for parameter in extra)

    def mismatch(self, call: Arguments, *, allow_extra: bool = False) -> str | None:
        """Why the call does not match, as a phrase such as "passes too few arguments". None if it matches."""
        if call.unknown or (call.may_be_hash and not self.mismatch(Arguments(call.positional + 1))):
            return None
        remaining = list(self.parameters)
        if call.block and remaining:
            remaining.pop()
        elif call.block and not self.variadic:
            return "passes a closure that it does not take"
        slots = [parameter for parameter in remaining if parameter.positional]
        if call.positional > len(slots) and not (self.variadic or allow_extra):
            return f"passes {count(call.positional, 'argument')} by position where it takes {len(slots)}"
        names = {parameter.name for parameter in self.parameters}
        if not self.any_keyword and (unexpected := [name for name in call.keywords if name not in names]):
            return f"passes `{unexpected[0]}`, which it does not take"
        unfilled = slots[call.positional :] + [parameter for parameter in remaining if not parameter.positional]
        if missing := [p.name for p in unfilled if p.required and p.name not in call.keywords]:
            return f"leaves out `{missing[0]}`" if missing[0] else "passes too few arguments"
        return None


def read_signature(holder: SgNode, language: Language, *, has_receiver: bool = False) -> Signature | None:
    """`holder` is the node whose children are the parameters. `has_receiver` makes the first one `self`."""
    if _has_parse_error(holder):
        return None
    traits = language.traits
    parameters: list[Parameter] = []
    variadic = any_keyword = receiver = by_name_only = False
    for index, nodes in enumerate(_items(holder)):
        parts = [part for node in nodes for part in (node.children() or [node])]
        default_at = next((at for at, part in enumerate(parts) if part.kind() == "="), None)
        text, kind = " ".join(part.text() for part in parts[:default_at]), nodes[-1].kind()
        kinds = " ".join(node.kind() for node in (*nodes, *parts[:default_at]))
        if "dictionary_splat" in kinds or "hash_splat" in kinds:
            any_keyword = True
        elif kind == "keyword_separator":
            by_name_only = True
        elif _VARIADIC.search(kinds) or ("variadic_word" in traits and _VARIADIC_WORD.search(text)):
            variadic, by_name_only = True, "keywords_after_variadic" in traits
            any_keyword |= "keyword_variadic" not in traits or kind == "forward_parameter"
        elif index == 0 and (has_receiver or ("self_parameter" in traits and _RECEIVER.match(text))):
            receiver = True
        elif text != "void":
            optional = default_at is not None or "optional" in kind
            optional |= kind == "keyword_parameter" and nodes[0].field("value") is not None
            for name in _names(nodes, language):
                labelled = kind == "keyword_parameter" or ("labels" in traits and name != "_")
                parameters.append(Parameter(name, not optional, not (by_name_only or labelled)))
    return Signature(tuple(parameters), variadic, any_keyword, receiver)


def read_arguments(holder: SgNode, language: Language) -> Arguments:
    if holder.kind() in ("generator_expression", "template_string"):
        return Arguments(1, unknown=holder.kind() == "template_string")
    if holder.kind() == "token_tree":  # Inside a Rust macro, where the commas of closures and types are not told apart.
        is_unclear = any(token.text()[0] in "|<" for token in holder.children())
        return Arguments(len(list(_items(holder))), unknown=is_unclear)
    blocks = [child for child in holder.children() if child.kind() in _BLOCKS]
    if holder.kind() == "call_suffix":
        inner = next((child for child in holder.children() if child.kind() == "value_arguments"), None)
        if inner is None:
            return Arguments(0, block=True, unknown=len(blocks) != 1)
        holder = inner
    items = [nodes[-1] for nodes in _items(holder)]
    keywords = [
        found[1]
        for item in items
        if item.kind() in _KEYWORD_HOLDERS and (found := _KEYWORD_ARGUMENT.match(item.text()))
    ]
    unknown = len(blocks) > 1 or _has_parse_error(holder) or holder.text().startswith("[")
    unknown |= any(re.search(r"splat|spread|variadic|pack_exp|forward", item.kind()) for item in items)
    unknown |= any(item.kind() in _KEYWORD_HOLDERS and item.text().startswith(("*", "...")) for item in items)
    pairs = sum(item.kind() == "pair" for item in items)
    unknown |= "bare_calls" in language.traits and pairs != len(keywords)
    unknown |= (
        "multiple_results" in language.traits and len(items) == 1 and items[0].kind() == "call_expression"
    )  # A single call as the argument may return several values.
    return Arguments(len(items) - len(keywords), tuple(keywords), bool(blocks), unknown, bool(pairs))


def _items(holder: SgNode) -> Iterator[list[SgNode]]:
    """The nodes between one comma and the next, inside the parentheses if there are any."""
    children = holder.children()
    kinds = [child.kind() for child in children]
    if "(" in kinds and ")" in kinds:
        children = children[kinds.index("(") + 1 : kinds.index(")")]
    item: list[SgNode] = []
    for child in [*children, None]:
        if child is None or child.kind() == ",":
            if item:
                yield item
            item = []
        elif "comment" not in child.kind() and child.kind() not in _NOT_COUNTED:
            item.append(child)


def _has_parse_error(holder: SgNode) -> bool:
    return any(child.kind() == "ERROR" or child.kind().startswith("preproc_") for child in holder.children())


def _names(nodes: list[SgNode], language: Language) -> list[str]:
    node = next((node for node in nodes if "parameter" in node.kind() and "modifiers" not in node.kind()), nodes[0])
    if "multiple_results" in language.traits:
        return [name.text() for name in node.field_children("name")] or [""]
    name = next((child for child in node.children() if child.kind() == "simple_identifier"), None)
    name = name or node.field("name") or node.field("declarator") or node.field("pattern")
    name = name or (node if "keyword_variadic" in language.traits else None)
    found = re.search(r"\w+", name.text()) if name else None
    return [found[0] if found else ""]
