"""The definitions in a file."""

import re
import warnings
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

from ast_grep_py import SgNode, SgRoot
from msgspec import Struct

from nitless.context.languages import CPP, HOLDERS, Kind, Language, language_of
from nitless.context.signatures import Signature, read_signature
from nitless.core.text import squeeze

MAX_PARSED_CHARS = 2**20
_MAX_LINE = 20_000  # The parser's cost of a position grows with its column.
_MAX_DEPTH = 60
_CHECKED = "<checked by nitless>"
_LOOKS_LIKE_CPP = re.compile(r"\n[ \t]*(?:class \w|namespace[ \n]|template ?<|public:)|\bstd::")
_NAME = re.compile(r"(?:module\.)?(?:exports\.)?\$?([\w$]+[?!=]?)")
_NAME_KINDS = {"simple_identifier", "type_identifier", "name", "identifier"}
_WRAPPERS = {"decorated_definition", "export_statement", "template_declaration", "lexical_declaration"}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_BRANCHES = {"preproc_if", "preproc_ifdef", "if_statement", "try_statement", "ERROR"}
_BASES = re.compile(r"superclass|super_interfaces|extends|heritage|base_|delegation_spec|inheritance|trait_bounds")
_INCLUDE_GUARD = re.compile(r"#ifndef (\w+_H\w*)\s+#define \1\s*\n")
_CONSTRUCTORS = {"primary_constructor", "secondary_constructor", "init_declaration"}

warnings.filterwarnings("ignore", module=_CHECKED)


class Definition(Struct, frozen=True, kw_only=True):
    """`start` and `end` take in decorators; `line` holds the name. `owner` is the type that it is a member of.

    `header` is the text before the body. `digest` is equal for two definitions that differ only in name.
    """

    name: str
    qualified: str
    kind: Kind
    owner: str
    start: int
    line: int
    body_line: int
    end: int
    header: str
    digest: int
    signature: Signature | None = None
    results: int = 0  # How many values a Go function returns.
    bases: tuple[str, ...] = ()
    has_body: bool = True
    conditional: bool = False
    is_constructor: bool = False
    delegates: bool = False  # Its body calls a method of the same name, as a wrapper does.


class Source:
    """A parsed file."""

    def __init__(self, path: str, text: str, language: Language) -> None:
        self.path, self.text, self.language = path, text, language
        self.root = SgRoot(text, language.grammar).root()

    def definitions(self, touching: Sequence[int] | None = None, names: Collection[str] = ()) -> list[Definition]:
        """Outer ones first. Only those that hold one of the sorted lines `touching`, and have one of `names`."""
        return list(self._walk(self.root, (), touching, names, conditional=False, depth=0))

    def named(self, names: Collection[str]) -> list[Definition]:
        if len(names) > 40 or self.language.grammar == "kotlin":  # A Kotlin constructor does not spell its name.
            return self.definitions(None, names)
        offsets = sorted(offset for name in names for offset in occurrences(self.text, name))
        lines, last = [1], 0
        for offset in offsets:
            lines.append(lines[-1] + self.text.count("\n", last, offset))
            last = offset
        return self.definitions(lines[1:], names)

    def _walk(
        self,
        holder: SgNode,
        scope: tuple[str, ...],
        touching: Sequence[int] | None,
        names: Collection[str],
        *,
        conditional: bool,
        depth: int,
    ) -> Iterator[Definition]:
        for node in holder.named_children() if depth < _MAX_DEPTH else ():
            if touching is not None:
                span = node.range()
                first = bisect_left(touching, span.start.line + 1)
                if first == len(touching) or touching[first] > span.end.line + 1:
                    continue
            grammar_kind, inner = node.kind(), scope
            kind = self.language.definitions.get(grammar_kind)
            if self.language.grammar == "swift" and any(child.kind() == "extension" for child in node.children()):
                kind = "group"
            if kind and not (grammar_kind.endswith("_specifier") and kind == "type" and not node.field("body")):
                for name, owner, name_node in _declared(node, scope, self.language):
                    if kind != "group" and (not names or name in names):
                        yield self._define(
                            node, kind, name, (*scope, owner) if owner else scope, name_node, conditional
                        )
                    if kind in ("type", "group") and not self._leaks_members(node):
                        inner = (*scope, name)
                if kind in ("function", "macro") and grammar_kind != "primary_constructor":
                    continue
                if grammar_kind == "type_definition" and (tagged := node.field("type")):
                    inner = scope if tagged.field("name") or tagged.kind() == "enum_specifier" else inner
                if kind == "value" and self.language.family != "c":
                    continue
            elif grammar_kind not in HOLDERS:
                continue
            branch = grammar_kind in _BRANCHES and not self._wraps_the_file(node)
            yield from self._walk(node, inner, touching, names, conditional=conditional or branch, depth=depth + 1)

    def _wraps_the_file(self, node: SgNode) -> bool:
        """An include guard, or the switch of a whole feature."""
        if not node.kind().startswith("preproc"):
            return False
        span = node.range()
        size = span.end.line - span.start.line
        return size > max(self.root.range().end.line / 2, 30) or bool(_INCLUDE_GUARD.match(node.text()))

    def _leaks_members(self, node: SgNode) -> bool:
        return node.kind() == "enum_specifier" and not re.match(r"enum\s+(?:class|struct)\b", node.text())

    def _define(
        self, node: SgNode, kind: Kind, name: str, scope: tuple[str, ...], name_node: SgNode, conditional: bool
    ) -> Definition:
        whole = node
        while (parent := whole.parent()) and parent.kind() in _WRAPPERS:
            whole = parent
        value = node.field("value") or node.field("right")
        function = value if value and value.kind() in _FUNCTION_VALUES else node
        holder = _parameters(function, name_node) if kind != "type" else None
        if kind == "value" and holder:
            kind = "function"
        body = _body(function) or (value if kind in ("value", "macro") else None)
        span, text = whole.range(), whole.text()
        opening = _before_body(body) if body else None
        header = squeeze(text[: opening.range().end.index - span.start.index] if opening else text)
        before = node
        while (earlier := before.prev()) and earlier.kind() in ("attribute_item", "decorator") and whole is node:
            header, before = f"{squeeze(earlier.text())} {header}", earlier
        owner, grammar = scope[-1] if scope else "", self.language.grammar
        signature = Signature(()) if grammar == "ruby" and kind == "function" else None
        if holder:
            is_method = grammar == "python" and bool(owner) and "@staticmethod" not in header
            signature = read_signature(holder, grammar, has_receiver=is_method)
        return Definition(
            name=name,
            qualified=".".join((*scope, name)),
            kind=kind,
            owner=owner,
            start=min(span.start.line, before.range().start.line) + 1,
            line=name_node.range().start.line + 1,
            body_line=(body.range().start if body and body.text()[:1] == "{" else (opening or whole).range().end).line
            + 1,
            end=span.end.line + (not text.endswith("\n")),
            header=header,
            digest=hash(node.text().replace(name, "")),
            signature=signature,
            results=_results(node) if grammar == "go" else 0,
            bases=_bases(node) if kind == "type" else (),
            has_body=body is not None,
            conditional=conditional,
            delegates=f".{name}(" in text or f"->{name}(" in text,
            is_constructor=kind == "function" and bool(owner) and name == (self.language.constructor or owner),
        )


def parse(path: str, text: str) -> Source | None:
    """None if the language is unknown, or the file is too large or minified."""
    language = language_of(path)
    if language is None or len(text) > MAX_PARSED_CHARS or max(map(len, text.split("\n"))) > _MAX_LINE:
        return None
    return Source(path, text, CPP if path.endswith(".h") and _LOOKS_LIKE_CPP.search(text) else language)


def occurrences(text: str, name: str) -> Iterator[int]:
    """Cheaper than compiling a pattern for each name."""
    offset = -1
    while (offset := text.find(name, offset + 1)) >= 0:
        yield offset


def definitions(path: str, text: str) -> list[Definition]:
    source = parse(path, text)
    return source.definitions() if source else []


def parse_errors(path: str, text: str) -> int | None:
    """How many places do not parse. Compare counts before and after an edit: grammars lag behind languages."""
    source = parse(path, text)
    if source is None:
        return None
    errors = len(source.root.find_all(any=[{"kind": "ERROR"}, {"regex": r"\A\z"}])) if text.strip() else 0
    if source.language.grammar == "python":
        try:
            compile(text.encode(), _CHECKED, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            errors += 1
    return errors


def _declared(node: SgNode, scope: tuple[str, ...], language: Language) -> Iterator[tuple[str, str, SgNode]]:
    """Each name that a node declares, the owner that it spells out, if any, and the name's node."""
    if node.kind() in _CONSTRUCTORS and scope:
        yield language.constructor or scope[-1], "", node
        return
    receiver = node.field("receiver") if language.grammar == "go" else None
    receiver = receiver and receiver.find(kind="type_identifier")
    for name_node in _name_nodes(node):
        owner = receiver.text() if receiver else ""
        while name_node.kind() == "qualified_identifier" and (inner := name_node.field("name")):
            owner, name_node = name_node.text().partition("::")[0].partition("<")[0], inner
        text = name_node.text().partition("<")[0].strip("`#")
        if found := _NAME.fullmatch(text.rpartition("::")[2]):
            yield found[1], owner, name_node


def _name_nodes(node: SgNode) -> list[SgNode]:
    kind = node.kind()
    if kind == "impl_item":
        return [found] if (found := node.field("type")) else []
    if kind in ("export_specifier", "property_identifier"):
        return [node.field("alias") or node.field("name") or node]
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


def _parameters(node: SgNode, name: SgNode) -> SgNode | None:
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


def _body(node: SgNode) -> SgNode | None:
    if found := node.field("body"):
        return found
    if node.kind() in ("type_spec", "type_definition") and (inner := node.field("type")):
        return inner if inner.kind() in ("struct_type", "interface_type") else inner.field("body")
    return next((child for child in node.children() if child.kind().endswith(("_body", "accessor_list", "{"))), None)


def _before_body(body: SgNode) -> SgNode | None:
    before = body.prev()
    while before and "comment" in before.kind():
        before = before.prev()
    return before


def _results(node: SgNode) -> int:
    result = node.field("result")
    several = read_signature(result, "go") if result and result.kind() == "parameter_list" else None
    return len(several.parameters) if several else int(result is not None)


def _bases(node: SgNode) -> tuple[str, ...]:
    """The types that lend it members: parents, interfaces, mixins and embedded fields."""
    texts = [
        child.text()
        for child in node.named_children()
        if _BASES.search(child.kind()) or child.kind() == "argument_list"
    ]
    body = _body(node)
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
