"""Read the parts of a declaration from its node, in any of the grammars."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from nitless.analysis.languages.table import Language
from nitless.analysis.syntax.signatures import read_signature

_NAME = re.compile(r"(?:module\.)?(?:exports\.)?\$?([\w$]+[?!=]?)")
_NAME_KINDS = {"simple_identifier", "type_identifier", "name", "identifier"}
_BASES = re.compile(r"superclass|super_interfaces|extends|heritage|base_|delegation_spec|inheritance|trait_bounds")
_TYPE = re.compile(
    r"(?:: *)?(?:struct |union |[&*?\\]|'\w+ |mut |(?:Box|Arc|Rc)<|Optional\[|[\"'])*((?:\w+(?:\.|::|\\))*\w+)"
    r"(?:<.*>)?(?:[?!>\"']|(?<!\[)]| \| (?:None|null|undefined))*"
)
PRIMARY = {"primary_constructor", "parameter_list", "formal_parameters"}  # Constructors in a type's header.
_CONSTRUCTORS = {*PRIMARY, "secondary_constructor", "init_declaration"}


def holds_fields(kind: str, holder: SgNode) -> bool:
    return kind == "primary_constructor" or (kind in PRIMARY and holder.kind() == "record_declaration")


def exported_object(node: SgNode) -> SgNode | None:
    """The right side of `module.exports = {...}`."""
    left = node.field("left") if node.kind() == "assignment_expression" else None
    right = node.field("right") if left and left.text() == "module.exports" else None
    return right if right and right.kind() == "object" else None


def declared(node: SgNode, scope: tuple[str, ...], language: Language) -> Iterator[tuple[str, str, SgNode]]:
    """For each name that a node declares: the name, the owner written with it (as in `Cart::add`), and its node."""
    if node.kind() in _CONSTRUCTORS and scope:
        yield language.constructor or scope[-1], "", node
        return
    receiver = node.field("receiver") if node.kind() == "method_declaration" else None
    receiver = receiver and receiver.find(kind="type_identifier")
    for name_node in _name_nodes(node):
        owner = receiver.text() if receiver else ""
        while name_node.kind() == "qualified_identifier" and (inner := name_node.field("name")):
            owner, name_node = name_node.text().partition("::")[0].partition("<")[0], inner
        text = name_node.text().partition("<")[0].strip("`#:")
        if found := _NAME.fullmatch(text.rpartition("::")[2]):
            yield found[1], owner, name_node


def _name_nodes(node: SgNode) -> list[SgNode]:
    kind = node.kind()
    if kind == "impl_item":
        return [found] if (found := node.field("type")) else []
    if kind in ("export_specifier", "property_identifier", "shorthand_property_identifier", "pair"):
        return [node.field("alias") or node.field("name") or node.field("key") or node]
    if kind == "call":
        arguments = node.field("arguments") if node.text().startswith(("attr_reader", "attr_accessor")) else None
        return [name for name in arguments.named_children() if name.kind() == "simple_symbol"] if arguments else []
    if kind == "class_parameter" and not re.search(r"\bva[lr] ", node.text()):
        return []
    for field in ("name", "declarator", "left", "property"):
        if named := [child for child in node.field_children(field) if child.is_named()]:
            several = field == "declarator" or kind.endswith(("_spec", "field_declaration", "enum_entry"))
            return [_innermost(child) for child in named[: None if several else 1]]
    for child in node.named_children():
        if child.kind() == "variable_declaration":
            declarators = [inner for inner in child.named_children() if inner.kind() == "variable_declarator"]
            return [name for inner in declarators or [child] for name in _name_nodes(inner)]
        if child.kind() in _NAME_KINDS and not node.field("type") and not kind.endswith("_specifier"):
            return [child]
    return []


def _innermost(node: SgNode) -> SgNode:
    while (node.kind().endswith("declarator") or node.kind() == "pattern") and (children := node.named_children()):
        node = node.field("declarator") or node.field("name") or children[-1]
    return node


def parameters_of(node: SgNode, name: SgNode) -> SgNode | None:
    if found := node.field("parameters"):
        return found
    if node.kind() in _CONSTRUCTORS - {"secondary_constructor"}:
        return node
    if node.kind().endswith(("function_declaration", "secondary_constructor")):
        return next((child for child in node.children() if child.kind() == "function_value_parameters"), node)
    declarator = name.parent()
    while declarator and declarator.kind() == "qualified_identifier":
        declarator = declarator.parent()
    return declarator.field("parameters") if declarator and declarator.kind() == "function_declarator" else None


def body_of(node: SgNode) -> SgNode | None:
    if found := node.field("body"):
        return found
    if node.kind() in ("type_spec", "type_definition") and (inner := node.field("type")):
        return inner if inner.kind() in ("struct_type", "interface_type") else inner.field("body")
    return next((child for child in node.children() if child.kind().endswith(("_body", "accessor_list", "{"))), None)


def before_body(body: SgNode) -> SgNode | None:
    before = body.prev()
    while before and "comment" in before.kind():
        before = before.prev()
    return before


def results_of(node: SgNode, language: Language) -> int:
    result = node.field("result")
    several = read_signature(result, language) if result and result.kind() == "parameter_list" else None
    return len(several.parameters) if several else int(result is not None)


def type_name(node: SgNode | None) -> str:
    """The dotted name in a type, without pointers, type arguments or a nullable `?`. Empty for a list or a union."""
    found = _TYPE.fullmatch(node.text()) if node else None
    return re.sub(r"::|\\", ".", found[1]) if found else ""


def result_type(function: SgNode) -> str:
    result = next(filter(None, map(function.field, ("result", "return_type", "returns", "type"))), None)
    if result and result.kind() == "parameter_list":
        result = next((first.field("type") for first in result.named_children()), None)
    return type_name(result)


def bases_of(node: SgNode) -> tuple[str, ...]:
    """The types that a type gets members from: parents, interfaces, mixins and embedded fields."""
    texts = [
        child.text()
        for child in node.named_children()
        if _BASES.search(child.kind()) or child.kind() == "argument_list"
    ]
    body = body_of(node)
    members = body.named_children() if body else []
    for member in members[0].named_children() if members and members[0].kind() == "field_declaration_list" else members:
        kind = member.kind()
        embedded = node.kind() == "type_spec" and "comment" not in kind and not member.field("name")
        if embedded or kind == "use_declaration" or (kind == "call" and re.match("include|extend|prep", member.text())):
            texts.append(member.text().partition("`")[0])
    text = " ".join(text[1:-1] if text.startswith("(") else text for text in texts).removeprefix("<")
    while (shorter := re.sub(r"<[^<>]*>|\[[^][]*]|\([^()]*\)", "", text)) != text:
        text = shorter
    words = re.findall(r"\w+\b(?![.\\=]|::)", text)
    keywords = ("extends", "implements", "public", "private", "protected", "virtual", "use", "include", "object")
    return tuple(word for word in words if word not in keywords)
