"""Find the references to a name in a parsed file."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Literal

from ast_grep_py import SgNode
from msgspec import Struct

from nitless.analysis.syntax import calls
from nitless.analysis.syntax.line_patterns import read_qualifier
from nitless.analysis.syntax.outline import ParsedFile, occurrences
from nitless.analysis.syntax.signatures import Arguments, read_arguments

# A "binding" is anything not known to be a plain use: it may declare or assign the name.
ReferenceRole = Literal["use", "import", "binding", "text", "comment"]

MAX_PER_FILE = 300
_WORD = re.compile(r"\w")
_TEXT = re.compile(r"comment|string|symbol|heredoc|regex|preproc_arg|token_tree|jsx_text|^text$")
_IMPORT = re.compile(r"^import_|^use_declaration|^using_directive|^namespace_use|^export_clause")
_EXPRESSION = re.compile(
    r"argument|expression$|operator$|^return_|^attribute$|^subscript|_access$|^(?:expression_|initializer_)?list$"
    r"|^(?:scoped|qualified|generic|user|pointer|slice|array)_|^method_(?:invocation|reference)$|^case_statement$"
    r"|^(?:call|binary|type|decorator|tuple|array|pair|scope_resolution|superclass|base_\w+|named_type)$"
    r"|^navigation_suffix$|^jsx_\w+_element$|^extends_clause$|^class_heritage$|^interpolation$"
    r"|^(?:body_statement|block_body|then|else|(?:if|unless)_modifier)$"
)
# Matches a handler that may catch a broken use: one that names an error such as ImportError, or a `raises(...)` or
# `suppress(...)` whose argument is not plainly some other exception class.
_CATCHES = re.compile(
    r"\b(?:Import|ModuleNotFound|Attribute|Type|Name)Error\b"
    r"|(?:[rR]aises\w*|suppress)\((?!\s*(?:\w+\.)*(?!(?:Base)?Exception\b)[A-Z]\w*\s*[,)])"
)
_USE_FIELDS = ("value", "right", "type", "condition", "result", "returns")


class Reference(Struct, frozen=True):
    """One occurrence of a name in a file, with how it is used."""

    path: str
    line: int
    role: ReferenceRole
    qualifier: str = ""
    call: Arguments | None = None
    results: int | None = None  # How many variables a Go call is assigned to.
    has_parse_error: bool = False
    # It is under `#if 0` or an `#if` on this name, or its error is caught or expected, so a break is not reported.
    guarded: bool = False
    is_quoted: bool = False
    key_of: str = ""  # The type of the literal in which it is a key, as in `Cart{size: 1}`.
    column: int = 0


def references(parsed: ParsedFile, name: str) -> Iterator[Reference]:
    text = parsed.text
    offsets = (at for at in occurrences(text, name) if _is_whole_word(text, at, at + len(name)))
    leaves = _leaves(parsed.root, list(islice(offsets, MAX_PER_FILE)))
    if "bare_calls" in parsed.language.traits:
        leaves = [(at, node) for at, node in leaves if node.text() not in (f"@{name}", f"{name}?", f"{name}!")]
    return (_reference(parsed, name, node, at) for at, node in leaves)


def node_at(parsed: ParsedFile, line: int, column: int) -> SgNode:
    above = parsed.text.split("\n", line - 1)[:-1]
    return _leaves(parsed.root, [sum(map(len, above)) + len(above) + column])[0][1]


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return not _WORD.search(text[start - 1 : start] + text[end : end + 1])


def _leaves(root: SgNode, offsets: list[int]) -> list[tuple[int, SgNode]]:
    """The smallest node at each of the sorted offsets, in one descent."""
    leaves, pending = [], [(root, offsets)]
    while pending:
        node, inside = pending.pop()
        at = 0
        for child in node.children():
            if at == len(inside):
                break
            span, first = child.range(), at
            start, end = span.start.index, span.end.index
            while at < len(inside) and inside[at] < end:
                at += 1
            leaves += [(offset, node) for offset in inside[first:at] if offset < start]
            if within := [offset for offset in inside[first:at] if offset >= start]:
                pending.append((child, within))
        leaves += [(offset, node) for offset in inside[at:]]
    return sorted(leaves, key=lambda leaf: leaf[0])


def _reference(parsed: ParsedFile, name: str, node: SgNode, offset: int) -> Reference:
    span, language = node.range(), parsed.language
    line = span.start.line + 1 + parsed.text.count("\n", span.start.index, offset)
    ancestors = node.ancestors()
    kinds = [ancestor.kind() for ancestor in ancestors]
    qualifier = read_qualifier(parsed.text[max(offset - 120, 0) : offset], parsed.path)
    is_token = kinds[:1] == ["token_tree"]
    is_code = node.text() == name and not _TEXT.search(node.kind()) and bool(ancestors)
    if not is_code or (is_token and not calls.is_macro_expression(node, qualifier)):
        is_quoted = bool(re.search("string|heredoc|text$", node.kind()))
        return Reference(parsed.path, line, "comment" if "comment" in node.kind() else "text", is_quoted=is_quoted)

    arguments = calls.token_arguments(node) if is_token else calls.argument_list(node)
    call = read_arguments(arguments, language) if arguments else None
    key_of = "" if qualifier else calls.literal_type(node, ancestors, kinds)
    is_member = bool(qualifier) and not parsed.language.dynamic and "declarat" not in " ".join(kinds[:2])
    # Assigning to a member does not declare it.
    is_assigned = is_member and any("assign" in kind for kind in kinds[:3])
    role: ReferenceRole = "binding"
    if _is_imported(node, ancestors, kinds):
        role = "import"
    elif call or key_of or is_assigned or _is_use(node, ancestors, is_qualified=bool(qualifier)):
        role = "use"
    if "bare_calls" in language.traits and node.kind() == "constant":
        call = calls.arguments_of_new(node, language)
    elif "bare_calls" in language.traits and role == "use" and not call and node.kind() == "identifier":
        call = Arguments(0)
    return Reference(
        parsed.path,
        line,
        role,
        qualifier="?" if key_of else qualifier,
        call=call,
        results=calls.assigned_results(arguments),
        has_parse_error="ERROR" in kinds[:4],
        guarded=_expects_error(parsed, offset) or is_guarded([node, *ancestors], name),
        key_of=key_of,
        column=offset - parsed.text.rfind("\n", 0, offset) - 1,
    )


def _is_imported(node: SgNode, ancestors: list[SgNode], kinds: list[str]) -> bool:
    if node.kind() == "shorthand_property_identifier_pattern":  # As in `const { name } = require("./a")`.
        value = ancestors[1].field("value")
        if value and re.fullmatch(r"require\([^()]*\)", value.text()):
            return True
    return any(_IMPORT.search(kind) for kind in kinds[:5]) and "declaration_list" not in kinds[:2]


def _is_use(node: SgNode, ancestors: list[SgNode], *, is_qualified: bool) -> bool:
    for inner, outer in zip([node, *ancestors[:2]], ancestors[:3], strict=False):
        kind = outer.kind()
        if re.search(r"assignment|short_var|^for_|range_clause", kind) and _is_field(inner, outer, "left"):
            return False
        if "pattern" in kind and not is_qualified:
            return False
        if not (kind in ("expression_list", "variable_name", "expression_statement") or is_qualified):
            break
    parent = ancestors[0]
    if any(_is_field(node, parent, field) for field in ("declarator", "parameter", "key", "alias")):
        return False
    if parent.kind() == "qualified_identifier" and "declarat" in ancestors[1].kind():
        return _is_field(parent, ancestors[1], "type") or _is_field(node, parent, "scope")
    if is_qualified or any(_is_field(node, parent, field) for field in _USE_FIELDS):
        return True
    if _is_field(node, parent, "name"):
        return bool(re.search(r"^(?:generic|template|jsx)_|annotation$", parent.kind()))
    if node.kind() == "type_identifier":
        return not re.search(r"_declaration$|type_alias|type_parameter$", parent.kind())
    return bool(_EXPRESSION.search(parent.kind())) and not node.text().startswith("$")


def _is_field(node: SgNode, parent: SgNode, field: str) -> bool:
    """Whether the node is the parent's first child in `field`.

    Listing them all would walk every child, which is slow.
    """
    child = parent.field(field)
    return child is not None and child.range().start.index == node.range().start.index


def _expects_error(parsed: ParsedFile, offset: int) -> bool:
    """Whether the line above tells the compiler to ignore an error."""
    above = parsed.text[max(offset - 400, 0) : offset].split("\n")[-2:-1]
    return any(mark in line for line in above for mark in parsed.language.ignore_marks)


def is_guarded(nodes: Sequence[SgNode], name: str) -> bool:
    """Whether a node, given with its ancestors, is under `#if 0` or an `#if` on `name`, or has its error caught."""
    return any(_guards(outer, inner, name) for inner, outer in pairwise(nodes))


def _guards(outer: SgNode, inner: SgNode, name: str) -> bool:
    kind = outer.kind()
    if kind in ("preproc_if", "preproc_ifdef", "preproc_elif"):
        condition = outer.child(1)
        return condition is None or condition.text() in ("0", "false") or name in re.findall(r"\w+", condition.text())
    if kind not in ("try_statement", "with_statement") or inner.kind() in ("else_clause", "finally_clause"):
        return False
    clauses = (child for child in outer.named_children() if child.kind() in ("except_clause", "with_clause"))
    return any(_CATCHES.search(clause.text().partition(":\n")[0]) for clause in clauses)
