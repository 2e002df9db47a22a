"""Tie a new error to the changed definition that causes it, and decide whether it is certain.

The checker sees neither dependencies nor what the build generates, so no error is certain that those may explain.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from ast_grep_py import SgNode
from msgspec.structs import replace

from nitless.analysis.findings.uncertainty import may_use_release
from nitless.analysis.syntax.outline import ParsedFile, parse
from nitless.analysis.syntax.references import is_guarded
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.checks.checkers.absence import Absence
from nitless.checks.checkers.causes import Cause
from nitless.checks.checkers.checker import BREAKS, DECLARATION, Checker
from nitless.checks.checkers.compare import Comparison
from nitless.checks.diagnostics import Diagnostic
from nitless.core.change import Change

_WORD = re.compile(r"[\w$]+")
_TYPE_ARGUMENTS = re.compile(r"<.*>$", re.DOTALL)


class Attribution:
    """Finds the cause of each of one checker's new errors."""

    def __init__(
        self, checker: Checker, change: Change, causes: Sequence[Cause], comparison: Comparison, code: HeadCode
    ) -> None:
        self._checker, self._causes, self._code = checker, causes, code
        self._errors = comparison.new
        self._unknown_types = [error for error in comparison.at_head if checker.classify(error)[0] == "unknown type"]
        self._added = {(file.path, line.new) for file in change.files for line in file.changed_lines() if line.new}
        self._absence = Absence(checker, change, code)
        self._last_parsed: ParsedFile | None = None

    def by_cause(self) -> dict[Cause, list[Diagnostic]]:
        groups: dict[Cause, list[Diagnostic]] = {}
        for error in self._errors:
            if cause := self._cause_of(error):
                groups.setdefault(cause, []).append(error)
        certain = {cause: self._certain(cause, errors) for cause, errors in groups.items()}
        return {cause: errors for cause, errors in certain.items() if errors}

    def sites(self, cause: Cause, error: Diagnostic) -> list[Diagnostic]:
        """The places that an error stands for. A failed import has one error, however often the name is used."""
        kind, term = self._checker.classify(error)[0], cause.symbol.term
        if kind == "missing" and not cause.symbol.definition.owner:
            uses = [use for use in self._code.references(error.path, term) if not use.qualifier]
            roles = {use.role for use in uses}
            if "binding" not in roles and {use.line for use in uses if use.role == "import"} == {error.line}:
                return [error, *(replace(error, line=use.line) for use in uses if use.role == "use")]
        for node in reversed(list(self._nodes_at(error))) if kind == "call" else ():
            if (arguments := node.field("arguments")) and _callee(node, arguments) == term:
                return [replace(error, line=arguments.range().start.line + 1)]  # Some checkers give the last line.
        return [error]

    def _cause_of(self, error: Diagnostic) -> Cause | None:
        kind, qualified = self._checker.classify(error)
        *owners, name = qualified.split(".")
        if kind not in BREAKS:
            return None
        nodes = list(self._nodes_at(error))
        if is_guarded(nodes[::-1], name):
            return None
        if kind == "missing":
            name = name or (nodes[-1].text() if nodes else "")
            found = [c for c in self._causes if c.symbol.definition.name == name and c.is_out_of_reach]
        else:
            names = {name} if name else self._callees(error, nodes)
            found = [cause for cause in self._causes if _alters(cause, names, owners)]
        # Several may fit. Prefer a constructor to a field, then one that the message names, then the nearest.
        words = set(_WORD.findall(error.message))
        return max(
            (cause for cause in found if cause.reaches(self._checker, error.path)),
            key=lambda cause: (
                cause.symbol.definition.is_constructor,
                len(words.intersection(cause.symbol.definition.qualified.split("."))),
                len(posixpath.commonpath([cause.symbol.origin, error.path])),
            ),
            default=None,
        )

    def _certain(self, cause: Cause, errors: list[Diagnostic]) -> list[Diagnostic]:
        symbol = cause.symbol
        kinds = {error: self._checker.classify(error)[0] for error in errors}
        on_new_lines = {error for error in errors if (error.path, error.line) in self._added}
        declarations = [other.moved or other.symbol for other in self._causes if other.name == cause.name]
        if not all(map(self._is_fully_declared, declarations)):
            return []
        # An author who writes a new use of a name that seems gone likely knows where it now comes from.
        is_used_anew = any(kinds[error] == "missing" for error in on_new_lines)

        def is_certain(error: Diagnostic) -> bool:
            if (kinds[error] != "call" and error in on_new_lines) or may_use_release(self._code, symbol, error.path):
                return False
            if kinds[error] == "type" and any(other.path == error.path for other in self._unknown_types):
                return False  # The compiler has substituted another type for one that it could not find.
            if error.rule == DECLARATION:  # The build may generate this header, or use another one that was updated.
                return len(declarations) == 1 and "generated" not in self._code.text(error.path)[:1000].lower()
            if symbol.is_gone and not (cause.moved and kinds[error] == "call"):
                return not is_used_anew and self._absence.is_proven(symbol, error)
            return True

        return list(filter(is_certain, errors))

    def _is_fully_declared(self, symbol: ChangedSymbol) -> bool:
        """False if the new header depends on the build, or names a type that the checker lacks."""
        lines = {error.line for error in self._unknown_types if error.path == symbol.origin}
        return not any(
            found.conditional or lines.intersection(range(found.start, found.body_line + 1)) for found in symbol.new
        )

    def _nodes_at(self, error: Diagnostic) -> Iterator[SgNode]:
        """The nodes that hold the start of an error, outermost first."""
        if self._last_parsed is None or self._last_parsed.path != error.path:
            self._last_parsed = parse(error.path, self._code.text(error.path))
        node = self._last_parsed.root if self._last_parsed else None
        while node:
            yield node
            node = next((child for child in node.named_children() if _holds(child, error)), None)

    def _callees(self, error: Diagnostic, nodes: Sequence[SgNode]) -> set[str]:
        """The calls that an error may be about, by name: from the innermost to the first whose arguments hold it."""
        names: set[str] = set()
        for node in reversed(nodes):
            if node.field("body"):  # An error inside a callback is not about the call that takes the callback.
                if not _starts_at(node, error):
                    break
            elif arguments := node.field("arguments"):
                names.add(_callee(node, arguments))
                if _holds(arguments, error):
                    break
        if "super" in names and self._last_parsed:
            names.update(base for found in self._last_parsed.definitions([error.line]) for base in found.bases)
        aliases = re.findall(r"\b(\w+) as (\w+)", self._code.text(error.path))
        return names | {name for name, alias in aliases if alias in names}


def _callee(call: SgNode, arguments: SgNode) -> str:
    callee = _TYPE_ARGUMENTS.sub("", call.text().removesuffix(arguments.text()).rstrip()[-300:])
    return "".join(_WORD.findall(callee)[-1:])


def _alters(cause: Cause, names: set[str], owners: Sequence[str]) -> bool:
    """Whether the cause changes what one of these names accepts, returns or requires."""
    symbol, definition = cause.symbol, cause.symbol.definition
    if definition.is_constructor:
        return definition.owner in names or (definition.name in names and definition.owner in owners)
    if definition.kind == "value" and definition.owner and definition.owner in names:
        return "no_field_arguments" not in symbol.language.traits
    return definition.name in names and (not symbol.is_gone or cause.moved is not None)


def _holds(node: SgNode, error: Diagnostic) -> bool:
    span = node.range()
    return (span.start.line, span.start.column) <= _position(error) < (span.end.line, span.end.column)


def _starts_at(node: SgNode, error: Diagnostic) -> bool:
    start = node.range().start
    return (start.line, start.column) == _position(error)


def _position(error: Diagnostic) -> tuple[int, int]:
    return error.line - 1, max(error.column - 1, 0)
