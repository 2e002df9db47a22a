"""Read the call that a name is part of: its arguments, or the literal that it is a key of."""

import re

from ast_grep_py import SgNode

from nitless.analysis.languages.table import Language
from nitless.analysis.syntax.declarations import type_name
from nitless.analysis.syntax.signatures import Arguments, read_arguments

_ARGUMENTS = {"argument_list", "arguments", "call_suffix", "value_arguments", "generator_expression"}
_PLAIN_MACRO = re.compile(r"(?:(?:debug_)?assert(?:_eq|_ne)?|e?print(?:ln)?|format|write(?:ln)?|vec|panic|dbg|ready)!")


def argument_list(node: SgNode) -> SgNode | None:
    """The arguments that a name is called with. Goes up the tree until something follows the name."""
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


def arguments_of_new(constant: SgNode, language: Language) -> Arguments | None:
    """What Ruby's `Type.new` passes to the constructor."""
    receiver = constant.parent() if constant.prev() and not constant.next() else constant
    call = receiver.parent() if receiver else None
    method = call.field("method") if call and receiver and not receiver.prev() else None
    if not (call and method and method.text() == "new"):
        return None
    arguments = call.field("arguments")
    return read_arguments(arguments, language) if arguments else Arguments(0)


def token_arguments(token: SgNode) -> SgNode | None:
    """The parentheses after a name inside a Rust macro."""
    following = token.next()
    return following if following and following.kind() == "token_tree" and following.text()[0] == "(" else None


def is_macro_expression(token: SgNode, qualifier: str) -> bool:
    """Whether a token is a call or a path in the arguments of Rust macros that treat them as expressions."""
    if not (qualifier or token_arguments(token)):
        return False
    for tree in token.ancestors():
        if tree.kind() != "token_tree":
            return tree.kind() == "macro_invocation" and bool(_PLAIN_MACRO.match(tree.text()))
        macro = sign.prev() if (sign := tree.prev()) and sign.text() == "!" else None
        if macro and not _PLAIN_MACRO.match(f"{macro.text()}!"):
            return False
    return False


def assigned_results(arguments: SgNode | None) -> int | None:
    """How many variables a Go call is assigned to."""
    ancestors = arguments.ancestors()[:3] if arguments else []
    if len(ancestors) == 3 and ancestors[1].kind() == "expression_list" and len(ancestors[1].named_children()) == 1:
        targets = ancestors[2].field("left")
        if targets and ancestors[2].kind() in ("short_var_declaration", "assignment_statement"):
            return len(targets.named_children())
    return None


def literal_type(node: SgNode, ancestors: list[SgNode], kinds: list[str]) -> str:
    """The type that is being built, if the node is a key in a Go, Rust or C# literal."""
    literal = None
    if kinds[:4] == ["literal_element", "keyed_element", "literal_value", "composite_literal"]:
        literal = None if ancestors[0].prev() else ancestors[3].field("type")
    elif kinds[:3] == ["field_initializer", "field_initializer_list", "struct_expression"]:
        literal = None if node.prev() else ancestors[2].field("name")
    elif kinds[:3] == ["assignment_expression", "initializer_expression", "object_creation_expression"]:
        literal = None if node.prev() else ancestors[2].field("type")
    return type_name(literal)
