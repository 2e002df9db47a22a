"""How a parsed file uses a name."""

import re
from itertools import islice
from typing import Literal

from ast_grep_py import SgNode
from msgspec import Struct

from nitless.context.names import qualifier
from nitless.context.outline import Source, occurrences
from nitless.context.signatures import Arguments, read_arguments

# A "binding" is anything not known to be a plain use: it may give the name a meaning of its own.
Role = Literal["use", "import", "binding", "text", "comment"]

MAX_PER_FILE = 300
_WORD = re.compile(r"\w")
_ARGUMENTS = {"argument_list", "arguments", "call_suffix", "value_arguments", "generator_expression"}
_TEXT = re.compile(r"comment|string|symbol|heredoc|regex|preproc_arg|token_tree|jsx_text|^text$")
_IMPORT = re.compile(r"^import_|^use_declaration|^using_directive|^namespace_use|^export_clause")
_EXPRESSION = re.compile(
    r"argument|expression$|operator$|^return_|^attribute$|^subscript|_access$|^(?:expression_|initializer_)?list$"
    r"|^(?:scoped|qualified|generic|user|pointer|slice|array)_|^method_(?:invocation|reference)$|^case_statement$"
    r"|^(?:call|binary|type|decorator|tuple|array|pair|scope_resolution|superclass|base_\w+|named_type)$"
    r"|^navigation_suffix$|^jsx_\w+_element$|^extends_clause$|^class_heritage$|^interpolation$"
    r"|^(?:body_statement|block_body|then|else|(?:if|unless)_modifier)$"
)
_PLAIN_MACRO = re.compile(r"(?:(?:debug_)?assert(?:_eq|_ne)?|e?print(?:ln)?|format|write(?:ln)?|vec|panic|dbg|ready)!")
_CHAIN = re.compile(r"(?:new )?\\?((?:\w+(?:\.|::|\\))*\w+)#((?:(?:\.|->)\w+#)*)")  # `#` stands for arguments.
_USE_FIELDS = ("value", "right", "type", "condition", "result", "returns")


class Reference(Struct, frozen=True):
    """`results` is how many values a Go call is assigned to. `damaged` means that the code around it did not parse.

    `maker` is the type or function that builds the receiver on the spot, then the methods chained to it, as in
    `new Cart().open().add()` or `Cart{size: 1}`.
    """

    path: str
    line: int
    role: Role
    qualifier: str = ""
    call: Arguments | None = None
    results: int | None = None
    damaged: bool = False
    guarded: bool = False
    is_quoted: bool = False
    maker: tuple[str, ...] = ()


def references(source: Source, name: str) -> list[Reference]:
    text, size = source.text, len(name)
    whole = (
        at for at in occurrences(text, name) if not _WORD.search(text[at - 1 : at] + text[at + size : at + size + 1])
    )
    offsets = list(islice(whole, MAX_PER_FILE))
    others = (f"@{name}", f"{name}?", f"{name}!") if source.language.grammar == "ruby" else ()
    leaves = _leaves(source.root, offsets)
    return [_reference(source, name, node, at) for at, node in leaves if not others or node.text() not in others]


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


def _reference(source: Source, name: str, node: SgNode, offset: int) -> Reference:
    span = node.range()
    line = span.start.line + 1 + source.text.count("\n", span.start.index, offset)
    ancestors = node.ancestors()
    kinds = [ancestor.kind() for ancestor in ancestors]
    before = source.text[max(offset - 120, 0) : offset].removesuffix("$")
    through = qualifier(before.rpartition(".")[2] if source.language.grammar == "php" else before)  # A dot joins text.
    is_token = kinds[:1] == ["token_tree"]
    if node.text() != name or _TEXT.search(node.kind()) or not ancestors or (is_token and not _is_run(node, through)):
        role: Role = "comment" if "comment" in node.kind() else "text"
        return Reference(source.path, line, role, is_quoted=bool(re.search("string|heredoc|text$", node.kind())))
    holder = _token_arguments(node) if is_token else _arguments(node)
    call = read_arguments(holder, source.language.grammar) if holder else None
    is_member = bool(through) and not source.language.dynamic and "declarat" not in " ".join(kinds[:2])
    is_assigned = is_member and any("assign" in kind for kind in kinds[:3])  # That cannot make a member here.
    role = "use" if is_assigned or _is_use(node, ancestors, bool(through), call is not None) else "binding"
    maker = _receiver_maker(node) if through else _literal_type(node, ancestors, kinds)
    if maker and not through:
        role, through = "use", "?"
    if source.language.grammar == "ruby" and node.kind() == "constant":
        call = _arguments_of_new(node)
    if node.kind() == "shorthand_property_identifier_pattern" and _is_required(ancestors[1]):
        role = "import"
    if source.language.grammar == "ruby" and role == "use" and not call and node.kind() == "identifier":
        call = Arguments(0)
    if any(_IMPORT.search(kind) for kind in kinds[:5]) and "declaration_list" not in kinds[:2]:
        role = "import"
    damaged = "ERROR" in kinds[:4]
    guarded = any(_guards(ancestor, name) for ancestor in ancestors)
    return Reference(source.path, line, role, through, call, _results(holder), damaged, guarded, maker=maker)


def _is_run(token: SgNode, through: str) -> bool:
    """Whether a token is a call or a path in the arguments of Rust macros that treat them as expressions."""
    if not (through or _token_arguments(token)):
        return False
    for tree in token.ancestors():
        if tree.kind() != "token_tree":
            return tree.kind() == "macro_invocation" and bool(_PLAIN_MACRO.match(tree.text()))
        macro = sign.prev() if (sign := tree.prev()) and sign.text() == "!" else None
        if macro and not _PLAIN_MACRO.match(f"{macro.text()}!"):
            return False
    return False


def _token_arguments(token: SgNode) -> SgNode | None:
    following = token.next()
    return following if following and following.kind() == "token_tree" and following.text()[0] == "(" else None


def _is_required(declarator: SgNode) -> bool:
    value = declarator.field("value")
    return bool(value and re.fullmatch(r"require\([^()]*\)", value.text()))


def _receiver_maker(node: SgNode) -> tuple[str, ...]:
    suffix = node.parent()
    sign = suffix if suffix and suffix.kind() == "navigation_suffix" else node.prev()
    receiver = sign.prev() if sign else None
    text = receiver.text() if receiver else ""
    if len(text) > 2000 or "#" in text:
        return ()
    text = re.sub(r"^\((new [\w\\]+)(?:\([^()]*\))?\)|^([\w:]+\.new)\b(?!\()", r"\1\2()", text)
    while (shorter := re.sub(r"\([^()]*\)", "#", text)) != text:
        text = shorter
    found = _CHAIN.fullmatch(re.sub(r"\s+(?=\.|->)", "", text))
    return (found[1], *re.findall(r"\w+", found[2])) if found else ()


def _literal_type(node: SgNode, ancestors: list[SgNode], kinds: list[str]) -> tuple[str, ...]:
    """The type that is being built, if the node is a key in a Go, Rust or C# literal."""
    literal = None
    if kinds[:4] == ["literal_element", "keyed_element", "literal_value", "composite_literal"]:
        literal = None if ancestors[0].prev() else ancestors[3].field("type")
    elif kinds[:3] == ["field_initializer", "field_initializer_list", "struct_expression"]:
        literal = None if node.prev() else ancestors[2].field("name")
    elif kinds[:3] == ["assignment_expression", "initializer_expression", "object_creation_expression"]:
        literal = None if node.prev() else ancestors[2].field("type")
    return (literal.text(),) if literal else ()


def _arguments_of_new(constant: SgNode) -> Arguments | None:
    """What Ruby's `Type.new` passes to the constructor."""
    receiver = constant.parent() if constant.prev() and not constant.next() else constant
    call = receiver.parent() if receiver else None
    method = call.field("method") if call and receiver and not receiver.prev() else None
    if not (call and method and method.text() == "new"):
        return None
    arguments = call.field("arguments")
    return read_arguments(arguments, "ruby") if arguments else Arguments(0)


def _arguments(node: SgNode) -> SgNode | None:
    """Climb while the name is the last thing in its node; a call has the arguments next."""
    for _ in range(5):
        following = node.next()
        if following and following.kind() in ("type_arguments", "type_argument_list", "template_argument_list"):
            following = following.next()
        parent = node.parent()
        if following and following.kind() == "init_declarator" and node.kind().endswith("identifier"):
            value, variable = following.field("value"), following.field("declarator")  # As in `Cart cart(1);`.
            is_plain = variable and variable.kind() == "identifier"
            return value if is_plain and value and value.kind() == "argument_list" else None
        if following or not parent:
            is_call = following and parent and following.kind() in _ARGUMENTS
            return following if is_call and parent and not re.search("_def|declara|enum", parent.kind()) else None
        node = parent
    return None


def _is_use(node: SgNode, ancestors: list[SgNode], is_qualified: bool, is_call: bool) -> bool:
    if is_call:
        return True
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
    start = node.range().start.index
    return any(child.range().start.index == start for child in parent.field_children(field))


def _results(arguments: SgNode | None) -> int | None:
    ancestors = arguments.ancestors()[:3] if arguments else []
    if len(ancestors) == 3 and ancestors[1].kind() == "expression_list" and len(ancestors[1].named_children()) == 1:
        targets = ancestors[2].field("left")
        if targets and ancestors[2].kind() in ("short_var_declaration", "assignment_statement"):
            return len(targets.named_children())
    return None


def _guards(node: SgNode, name: str) -> bool:
    """Whether the code inside may never be compiled, or is expected to fail."""
    kind = node.kind()
    if kind in ("preproc_if", "preproc_ifdef", "preproc_elif"):
        condition = node.child(1)
        return condition is None or condition.text() in ("0", "false") or name in condition.text()
    if kind == "try_statement":
        return bool(re.search(r"except\b.*(?:Import|Attribute|Name|Type|ModuleNotFound)Error", node.text()))
    return kind == "with_statement" and bool(re.match(r"with .*[rR]aises", node.text()))
