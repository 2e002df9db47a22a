"""Find a receiver's type by following its variable through the scopes of the syntax tree.

Any occurrence of the variable that is not plainly a read counts as a binding. All bindings that can reach the use must
give one type, so syntax that is not known here makes the type unknown, never wrong.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from ast_grep_py import SgNode
from msgspec import Struct

from nitless.analysis.languages.table import Language
from nitless.analysis.syntax.declarations import type_name

_MAX_OCCURRENCES = 400
_MAX_STEPS = 3
_SELF = ("self", "this", "$this")
_ACCESS = re.compile(r"[?&]?\.|\??->")
_AFTER_READ = re.compile(r"[?&]?\.|\??->|::|(?:navigation|call)_suffix|arguments|argument_list")
_READS = re.compile(
    r"^(?:value_|keyword_)?argument|^(?:binary|unary|comparison|boolean|not|return|pointer|jump|subscript)_"
)
_DECLARES = re.compile(r"parameter$|^var_spec$|(?:field_definition|declaration|variable_declarator)$")
_ASSIGNS = re.compile(r"^(?:operator_)?assignment(?:_expression|_statement)?$")
_AROUND_NAME = re.compile(
    r"^(?:variable_name|expression_list|pattern|property_element|(?:pointer|reference|init)_decl)"
)
_AROUND_DECLARATION = re.compile(
    r"^(?:expression|export|local_declaration)_statement$|parameters$|parameter_list$"
    r"|^(?:for_clause|primary_constructor)$"
    r"|^(?:function|pointer)_declarator$|^(?:lexical|var|field|property|(?:local_)?variable)_declaration$"
)
_SCOPE = re.compile(
    r"block$|^(?:body|compound|for|if)_statement$|^statement(?:s|_list)$|_body$|declaration_list$|^(?:singleton_)?method$"
    r"|^(?:function|method|constructor|class)_(?:definition|declaration|item)$|^(?:arrow_function|func_literal)$"
)
_TYPES = ("user_type", "nullable_type", "type_annotation")
_CONSTRUCTS = ("new_expression", "object_creation_expression", "composite_literal", "struct_expression")
_AROUND_TYPE = ("type", "named_type", "qualified_name", "namespace_name", *_CONSTRUCTS)


class Origin(Struct, frozen=True):
    """Where a value comes from: the dotted name of its type or, with `is_call`, of what was called to make it."""

    name: str
    is_call: bool = False


class _Binding(Struct):
    node: SgNode  # The declaration or assignment, or the bare name if its syntax is not known.
    type: SgNode | None = None
    value: SgNode | None = None
    declares: bool = False


def receiver_origin(member: SgNode, language: Language) -> Origin | None:
    """The origin of the `cart` in `cart.add`, given the node of `add`."""
    receiver = _receiver(member)
    return _origin(receiver, language, _MAX_STEPS) if receiver else None


def is_rebound(use: SgNode, name: str, language: Language) -> bool:
    """Whether a variable or parameter of this name may hide an imported module or type at the use."""
    around = use.ancestors()
    scope = next((up for up in reversed(around) if _is_a("function", up, language)), around[-1])
    bindings = filter(None, (_binding(node, language) for node in _occurrences(scope, name) if not _receiver(node)))
    imports = re.compile(r"import\b|from\b|.*\brequire\(")
    own = (found for found in bindings if not any(imports.match(up.text()[:200]) for up in _statement(found.node)))
    return any(_reaches(found, scope, use) and not _is_a("type", _home(found), language) for found in own)


def _statement(node: SgNode) -> Iterator[SgNode]:
    return takewhile(lambda up: up.parent() and not _SCOPE.search(up.kind()), (node, *node.ancestors()))


def _receiver(member: SgNode) -> SgNode | None:
    sign, parent = member.prev(), member.parent()
    if not (sign and parent and _ACCESS.fullmatch(sign.text())):
        return None
    return (parent if parent.kind() == "navigation_suffix" else sign).prev()


def _origin(value: SgNode, language: Language, steps: int) -> Origin | None:
    kind, text, parts = value.kind(), value.text(), value.named_children()
    if kind in _CONSTRUCTS:
        is_subclass = any(part.kind() == "class_body" for part in parts)
        return Origin(name) if parts and not is_subclass and (name := type_name(parts[0])) else None
    if len(parts) == 1 and (kind == "parenthesized_expression" or text.startswith("&")):
        return _origin(parts[0], language, steps)
    if re.search(r"call(?:_expression)?$|invocation", kind):
        called = re.match(r"((?:\w+(?:\.|::))*\w+)(?:[( ]|$)", text)
        is_whole = called and not any("(" in part.text() for part in parts[:-1])
        return Origin(called[1].replace("::", "."), is_call=True) if called and is_whole else None
    found = re.fullmatch(r"(?P<field>(?:self|\$?this)(?:\.|->)|@)?\$?(?P<name>\w+)", text)
    if not (found and steps):
        return None
    bindings = (_field if found["field"] else _variable)(value, found["name"], language)
    origins = {_bound_origin(binding, language, steps - 1) for binding in bindings}
    return origins.pop() if len(origins) == 1 else None


def _bound_origin(binding: _Binding, language: Language, steps: int) -> Origin | None:
    if binding.type and (name := type_name(binding.type)) not in ("var", "auto"):
        return Origin(name) if name else None
    return _origin(binding.value, language, steps) if binding.value else None


def _variable(use: SgNode, name: str, language: Language) -> list[_Binding]:
    """The bindings in the nearest scope that has one, with those inside it that may assign the same variable."""
    around, start, is_in_function = use.ancestors(), use.range().start.index, False
    for scope in (node for node in around if _SCOPE.search(node.kind()) or node is around[-1]):
        is_type = any(_is_a("type", node, language) for node in (scope, scope.parent()) if node)
        if is_type and not language.implicit_self:
            continue
        bindings = [_binding(node, language) for node in _occurrences(scope, name) if not _receiver(node)]
        visible = [found for found in bindings if found and _reaches(found, scope, use)]
        own = (found for found in visible if _home(found).range() == scope.range())
        if any(is_in_function or found.node.range().end.index <= start for found in own):
            return visible
        is_in_function |= _is_a("function", scope, language)
        if _is_a("type", scope, language) or (is_in_function and "closed_functions" in language.traits):
            break  # Look no further out: the name may be an inherited field, or outer variables are not visible.
    return []


def _field(use: SgNode, name: str, language: Language) -> list[_Binding]:
    """The declaration of a field in the type around the use, and each assignment to it in that type."""
    owner = _type_around(use, language)
    bindings = []
    for node in _occurrences(owner, name) if owner else ():
        receiver, parent = _receiver(node), node.parent()
        is_access = node.text().startswith("@") or (receiver is not None and receiver.text() in _SELF)
        inside = next(
            (up for up in node.ancestors() if _is_a("function", up, language) or _is_a("type", up, language)), None
        )
        if is_access or not (receiver or (inside and _is_a("function", inside, language))):
            found = _binding(parent if receiver and parent else node, language)
            is_own = owner and (nearest := _type_around(node, language)) and nearest.range() == owner.range()
            bindings += [found if is_own else _Binding(node)] if found else []
    return bindings


def _occurrences(scope: SgNode, name: str) -> Iterator[SgNode]:
    found = scope.find_all(regex=rf"\A@?{name}\z")
    leaves = [node for node in found if node.is_leaf() and not re.search("string|comment|symbol", node.kind())]
    return iter(leaves if len(leaves) <= _MAX_OCCURRENCES else ())


def _binding(name: SgNode, language: Language) -> _Binding | None:
    """None if this occurrence only reads the variable."""
    node, position = name, 0
    while (parent := node.parent()) and _AROUND_NAME.search(parent.kind()) and not _holds(parent, "value", node):
        if parent.kind() == "expression_list":
            position = [child.range() for child in parent.named_children()].index(node.range())
        node = parent
    following = node.next()
    if not parent or _is_read(node, parent):
        return None
    kind = parent.kind()
    value = parent.field("value") or parent.field("right") or node.field("value")
    if value and value.kind() == "expression_list":
        value = next(iter(value.named_children()[position:]), None)
    if _ASSIGNS.search(kind):  # With static types, an assignment cannot change the type.
        return _Binding(parent, parent.field("type"), value) if language.dynamic else None
    if not _DECLARES.search(kind) or (following and following.text() in ("...", "[]")):
        return _Binding(name)
    outer = parent.parent() or parent
    if (sign := node.prev()) and sign.text() == "=":
        return None
    whole = outer if kind.startswith("variable_") and outer.kind().endswith("declaration") else parent
    written = (child for child in parent.children() if child.kind() in _TYPES)
    declared = parent.field("type") or next(written, None) or whole.field("type")
    signs = (child for holder in (parent, whole) for child in holder.children() if child.text() == "=")
    value = None if "parameter" in kind else value or next((sign.next() for sign in signs), None)
    is_hoisted = language.dynamic and outer.kind() == "variable_declaration"
    return _Binding(parent, declared, value, declares=not is_hoisted)


def _is_read(node: SgNode, parent: SgNode) -> bool:
    """Whether a name is plainly a receiver, a callee, an operand or a type."""
    following, kind = node.next(), parent.kind()
    is_followed = following and _AFTER_READ.fullmatch(following.kind()) and not re.search("lambda|switch", kind)
    is_type = node.kind() in ("type_identifier", "constant") or kind in _AROUND_TYPE
    is_value = any(_holds(parent, field, node) for field in ("value", "right", "type", "condition"))
    is_module = (outer := parent.parent()) and _holds(outer, "module_name", parent)
    return bool(is_followed or is_type or is_value or is_module or _READS.search(kind))


def _reaches(binding: _Binding, scope: SgNode, use: SgNode) -> bool:
    """False for a declaration in an inner scope that does not hold the use."""
    home = _home(binding)
    is_inner = binding.declares and home.range() != scope.range() and _SCOPE.search(home.kind())
    return not is_inner or home.range().start.index <= use.range().start.index < home.range().end.index


def _home(binding: _Binding) -> SgNode:
    return next((up for up in binding.node.ancestors() if not _AROUND_DECLARATION.search(up.kind())), binding.node)


def _type_around(node: SgNode, language: Language) -> SgNode | None:
    return next((up for up in node.ancestors() if _is_a("type", up, language)), None)


def _is_a(kind: str, node: SgNode, language: Language) -> bool:
    return language.definitions.get(node.kind()) == kind and "parameter" not in node.kind()


def _holds(parent: SgNode, field: str, node: SgNode) -> bool:
    return (child := parent.field(field)) is not None and child.range() == node.range()
