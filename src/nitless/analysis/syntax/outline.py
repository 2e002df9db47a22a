"""Parse a file, and list the definitions in it."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

from ast_grep_py import SgNode, SgRoot
from msgspec import Struct

from nitless.analysis.languages.table import CONTAINERS, DefinitionKind, Language, language_of
from nitless.analysis.syntax import declarations
from nitless.analysis.syntax.signatures import Signature, read_signature
from nitless.analysis.syntax.strip_bodies import can_strip_bodies, strip_bodies
from nitless.analysis.syntax.trial_parse import trial_parser
from nitless.core.text import squeeze
from nitless.core.text_cache import TextCache

MAX_PARSED_CHARS = 2**20
_MAX_LINE = 20_000  # A longer line is minified code, on which the parser is slow.
_MAX_DEPTH = 60
_WRAPPERS = {"decorated_definition", "export_statement", "template_declaration", "lexical_declaration"}
_WRAPPERS |= {"variable_declaration", "ambient_declaration"}
_HAVE_PRIMARY = {"class_declaration", "record_declaration"}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_BRANCHES = {"preproc_if", "preproc_ifdef", "if_statement", "try_statement", "ERROR"}
_INCLUDE_GUARD = re.compile(r"#ifndef (\w+_H\w*)\s+#define \1\s*\n")
_EXPORT = re.compile(r"(?:@.*\s+)*export\s+(?!default)|(?:module\.)?exports\.")
ATTRIBUTE = re.compile(r"\s*(?:self|this)\.(\w+)\s*(?::[^=\n]+)?=(?!=)")


class Definition(Struct, frozen=True, kw_only=True):
    """A function, type, value or macro that a file defines. `owner` is the type that it is a member of.

    `start` and `end` include decorators; `line` holds the name. `header` is the text before the body.
    `digest` is equal for two definitions that differ only in name.
    """

    name: str
    qualified: str
    kind: DefinitionKind
    owner: str
    start: int
    line: int
    body_line: int
    end: int
    header: str
    digest: int
    signature: Signature | None = None
    results: int = 0  # How many values it returns, where a function can return several.
    returns: str = ""  # The declared type of its first result.
    bases: tuple[str, ...] = ()
    has_body: bool = True
    conditional: bool = False
    is_constructor: bool = False
    is_exported: bool = False  # Its module exports it by name.


class _Filter(Struct):
    """Narrows a walk to the nodes that hold one of the sorted `lines`, and to some `names`."""

    lines: Sequence[int] | None
    names: Collection[str]

    def has(self, name: str) -> bool:
        return not self.names or name in self.names

    def children(self, holder: SgNode) -> list[SgNode]:
        if self.lines is None or holder.kind() == "decorated_definition":  # A decorator is part of the header.
            return holder.named_children()
        return [node for node in holder.named_children() if _contains_any(node, self.lines)]


class ParsedFile:
    """A file's text and syntax tree. With `is_stripped`, some function bodies were emptied before parsing."""

    def __init__(self, path: str, text: str, language: Language, *, is_stripped: bool = False) -> None:
        self.path, self.text, self.language, self.is_stripped = path, text, language, is_stripped
        self.root = SgRoot(text, language.grammar).root()

    def definitions(self, touching: Sequence[int] | None = None, names: Collection[str] = ()) -> list[Definition]:
        """Outer ones first. If given, only those that contain one of the sorted lines `touching` and are in `names`."""
        return list(self._walk(self.root, (), _Filter(touching, names), conditional=False, depth=0))

    def named(self, names: Collection[str]) -> list[Definition]:
        # A primary constructor has no name to search for, so such languages walk the whole file.
        if len(names) > 40 or "primary_constructor" in self.language.definitions:
            return self.definitions(None, names)
        return self.definitions(lines_containing(self.text, names), names)

    def _walk(
        self, holder: SgNode, scope: tuple[str, ...], wanted: _Filter, *, conditional: bool, depth: int
    ) -> Iterator[Definition]:
        for node in wanted.children(holder) if depth < _MAX_DEPTH else ():
            node_kind, inner = node.kind(), scope
            if node_kind in declarations.PRIMARY and holder.kind() not in _HAVE_PRIMARY:
                continue
            if kind := self._kind_of(node):
                for name, owner, name_node in declarations.declared(node, scope, self.language):
                    if kind != "group" and wanted.has(name):
                        owners = (*scope, owner) if owner else scope
                        yield self._define(node, kind, name, owners, name_node, conditional)
                    if kind in ("type", "group") and not _has_unscoped_members(node):
                        inner = (*scope, name)
                if kind == "function" and scope:
                    yield from self._attributes(node, scope, wanted)
                if exports := declarations.exported_object(node):
                    yield from self._walk(exports, scope, wanted, conditional=conditional, depth=depth + 1)
                if kind in ("function", "macro") and not declarations.holds_fields(node_kind, holder):
                    continue
                if kind == "value" and "headers" not in self.language.traits:  # `struct a {...} b;` holds a type.
                    continue
            elif node_kind not in CONTAINERS:
                continue
            is_branch = node_kind in _BRANCHES and not self._wraps_the_file(node)
            yield from self._walk(node, inner, wanted, conditional=conditional or is_branch, depth=depth + 1)

    def _kind_of(self, node: SgNode) -> DefinitionKind | None:
        kind = self.language.definitions.get(node.kind())
        if node.kind() == "class_declaration" and any(child.kind() == "extension" for child in node.children()):
            return "group"
        is_only_mentioned = kind == "type" and node.kind().endswith("_specifier") and not node.field("body")
        return None if is_only_mentioned else kind

    def _attributes(self, method: SgNode, scope: tuple[str, ...], wanted: _Filter) -> Iterator[Definition]:
        """The fields that are declared by assigning them in the constructor."""
        method_name = method.field("name") if "assigned_fields" in self.language.traits else None
        body = method.field("body") if method_name and method_name.text() == self.language.constructor else None
        for statement in wanted.children(body) if body else ():
            found = ATTRIBUTE.match(statement.text())
            if found and wanted.has(found[1]):
                node = (statement.child(0) if statement.kind() == "expression_statement" else None) or statement
                yield self._define(node, "value", found[1], scope, node, conditional=False)

    def _wraps_the_file(self, node: SgNode) -> bool:
        """Whether a preprocessor branch is an include guard, or otherwise covers most of the file."""
        if not node.kind().startswith("preproc"):
            return False
        span = node.range()
        size = span.end.line - span.start.line
        return size > max(self.root.range().end.line / 2, 30) or bool(_INCLUDE_GUARD.match(node.text()))

    def _define(
        self,
        node: SgNode,
        kind: DefinitionKind,
        name: str,
        scope: tuple[str, ...],
        name_node: SgNode,
        conditional: bool,
    ) -> Definition:
        whole = node
        while (parent := whole.parent()) and parent.kind() in _WRAPPERS:
            whole = parent
        value = node.field("value") or node.field("right") or node.field("default_value")
        function = value if value and value.kind() in _FUNCTION_VALUES else node
        holder = declarations.parameters_of(function, name_node) if kind != "type" else None
        if kind == "value" and holder:
            kind = "function"
        body = declarations.body_of(function) or (value if kind in ("value", "macro") else None)
        span, text = whole.range(), whole.text()
        opening = declarations.before_body(body) if body else None
        header = squeeze(text[: opening.range().end.index - span.start.index] if opening else text)
        if node.kind() == "call":  # A Ruby `attr_*` line defines several names, so give each a header of its own.
            header = f"attr_reader :{name}"
        first = node
        while (earlier := first.prev()) and earlier.kind() in ("attribute_item", "decorator") and whole is node:
            header, first = f"{squeeze(earlier.text())} {header}", earlier
        has_brace = body is not None and body.text().startswith("{")
        body_start = body.range().start if body and has_brace else (opening or whole).range().end
        owner, traits = scope[-1] if scope else "", self.language.traits
        signature = Signature(()) if "bare_calls" in traits and kind == "function" else None
        if holder:
            is_method = "self_first" in traits and bool(owner) and "@staticmethod" not in header
            signature = read_signature(holder, self.language, has_receiver=is_method)
        return Definition(
            name=name,
            qualified=".".join((*scope, name)),
            kind=kind,
            owner=owner,
            start=min(span.start.line, first.range().start.line) + 1,
            line=name_node.range().start.line + 1,
            body_line=body_start.line + 1,
            end=span.end.line + (not text.endswith("\n")),
            header=header,
            digest=hash((header if node.kind() == "call" else node.text()).replace(name, "")),
            signature=signature,
            results=declarations.results_of(node, self.language),
            returns=declarations.result_type(function) if kind == "function" and "async " not in header else "",
            bases=declarations.bases_of(node) if kind == "type" else (),
            has_body=body is not None,
            conditional=conditional,
            is_exported=bool(_EXPORT.match(text) or (parent and parent.kind() in ("object", "export_clause"))),
            is_constructor=kind == "function" and bool(owner) and name == (self.language.constructor or owner),
        )


_tried = TextCache[str]()  # The grammar with which each text has passed its trial.


def parse(path: str, text: str, bodies_at: Sequence[int] | None = None) -> ParsedFile | None:
    """None if the language is unknown, or the file is too large, minified or too slow to parse.

    If the sorted lines `bodies_at` are given, function bodies that contain none of them may be emptied, for speed.
    """
    language = language_of(path, text)
    if language is None or len(text) > MAX_PARSED_CHARS or max(map(len, text.split("\n"))) > _MAX_LINE:
        return None
    is_stripped = False
    if bodies_at is not None and can_strip_bodies(language, text):
        text, is_stripped = strip_bodies(text, bodies_at), True
    if _tried.get(text) != language.grammar:
        if not trial_parser.parses_in_time(text, language.grammar):
            return None
        _tried.put(text, language.grammar)
    return ParsedFile(path, text, language, is_stripped=is_stripped)


def _contains_any(node: SgNode, lines: Sequence[int]) -> bool:
    span = node.range()
    first = bisect_left(lines, span.start.line + 1)
    return first < len(lines) and lines[first] <= span.end.line + 1


def _has_unscoped_members(node: SgNode) -> bool:
    """The members of a C enum are global names, and a `typedef` is not the owner of a struct that has a name."""
    if node.kind() == "type_definition" and (tagged := node.field("type")):
        return bool(tagged.field("name")) or tagged.kind() == "enum_specifier"
    return node.kind() == "enum_specifier" and not re.match(r"enum\s+(?:class|struct)\b", node.text())


def occurrences(text: str, name: str) -> Iterator[int]:
    """The offsets of a name in a text. This is faster than compiling a pattern for each name."""
    offset = -1
    while (offset := text.find(name, offset + 1)) >= 0:
        yield offset


def lines_containing(text: str, names: Collection[str]) -> list[int]:
    lines, last = [1], 0
    for offset in sorted(offset for name in names for offset in occurrences(text, name)):
        lines.append(lines[-1] + text.count("\n", last, offset))
        last = offset
    return lines[1:]


def definitions(path: str, text: str) -> list[Definition]:
    parsed = parse(path, text)
    return parsed.definitions() if parsed else []


def parse_errors(path: str, text: str) -> int | None:
    """How many places do not parse. Compare counts before and after an edit: grammars lag behind languages."""
    parsed = parse(path, text)
    if parsed is None:
        return None
    errors = len(parsed.root.find_all(any=[{"kind": "ERROR"}, {"regex": r"\A\z"}])) if text.strip() else 0
    return errors + (not parsed.language.compiles(text))
