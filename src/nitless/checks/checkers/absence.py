"""Whether a name that a checker cannot find is really gone.

A checker proves that a use led to the old definition. But it sees one build, with no dependencies and nothing that is
made at run time. So the name must also be absent by the rules that tracing follows.
"""

import re
from collections.abc import Iterator, Sequence

from nitless.analysis.findings.same_name import SameNameDefinitions
from nitless.analysis.findings.uncertainty import UncertaintyChecks
from nitless.analysis.languages.table import family_of
from nitless.analysis.scope.inheritance import ancestors, without_unrelated_types
from nitless.analysis.syntax.line_patterns import looks_like_definition, qualifiers
from nitless.analysis.syntax.modules import module_name, resolve
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol, EditedFile
from nitless.analysis.tracing.trace import Trace, trace_change
from nitless.checks.checkers.checker import Checker
from nitless.checks.diagnostics import Diagnostic
from nitless.core.change import Change
from nitless.git.search import Hit

_TYPE_IN_MESSAGE = re.compile(r"\b_?[A-Z]\w+(?=[`'\[\]])")
_CLASS_HEADER = re.compile(r"\bclass (\w+)([(\[][^:]{0,500})")
_MAX_SUBCLASSES = 200


class Absence:
    """Judges the errors about the names that one change removes."""

    def __init__(self, checker: Checker, change: Change, code: HeadCode) -> None:
        self._checker, self._change, self._code = checker, change, code
        self._searches: dict[ChangedSymbol, tuple[Trace, UncertaintyChecks, SameNameDefinitions]] = {}

    def is_proven(self, symbol: ChangedSymbol, error: Diagnostic) -> bool:
        language, owner = symbol.language, symbol.definition.owner
        text = without_unrelated_types(self._code, symbol) if owner else self._code.text(symbol.origin)
        hidden = self._checker.hidden_members if owner else self._checker.hidden_names
        # A metaclass or decorator may make `send` from `async_send`, but not from a method with an unrelated name.
        is_method = owner and symbol.definition.kind == "function" and "self_first" in language.traits
        if re.search(hidden, text) and not (is_method and symbol.new_name and symbol.term not in symbol.new_name):
            return False
        if language.scope == "module" and not owner:
            return self._is_gone_from_module(symbol, error)
        # If the checker cannot find a parent type, it assumes that the parent has no members.
        if "type_checked" in language.traits:
            return not symbol.owner_bases or ancestors(self._code, symbol) is not None
        if symbol.definition.is_constructor:
            return True
        trace, uncertainty, same_named = self._search(symbol)
        if uncertainty.about_definition(symbol):
            return False
        if language.dynamic:
            return not self._may_be_set_at_run_time(symbol, error, trace.code_hits(symbol))
        if owner and self._checker.sees_parents:
            if not self._checker.sees_parents(self._code, symbol):
                return False
            if all(map(self._is_built, trace.code_hits(symbol))):
                return True
        line = "".join(self._code.lines(error.path)[error.line - 1 : error.line])
        qualifier = "?" if owner else min(qualifiers(line, symbol.term, error.path))
        return not same_named.may_satisfy(symbol, Reference(error.path, error.line, "use", qualifier))

    def _is_built(self, hit: Hit) -> bool:
        lines = self._code.lines(hit.path)
        return bool(lines) and self._checker.is_built(hit.path, lines[: hit.line - 1])

    def _is_gone_from_module(self, symbol: ChangedSymbol, error: Diagnostic) -> bool:
        """The checker has read the whole module, so only other code could still add the name or make it global."""
        if self._imports_unknown_names([symbol.origin, error.path]):
            return False
        trace, uncertainty, _ = self._search(symbol)
        if "host_globals" in symbol.language.traits:
            is_imported = symbol.is_import or symbol.definition.is_exported
            return is_imported or not uncertainty.about_definition(symbol)
        name, module = re.escape(symbol.term), re.escape(module_name(symbol.path))
        assigns = re.compile(rf"\b{module}\.{name}\s*=(?!=)|\bglobal .*\b{name}\b|setattr\({module}\b")
        return not any(assigns.search(hit.text) for hit in trace.code_hits(symbol))

    def _search(self, symbol: ChangedSymbol) -> tuple[Trace, UncertaintyChecks, SameNameDefinitions]:
        if symbol not in self._searches:
            code = self._code
            file = next(file for file in self._change.files if file.path == symbol.origin)
            trace = trace_change(code, [EditedFile(file, [symbol])])
            checks = UncertaintyChecks(code, self._change, trace, is_compiled=True), SameNameDefinitions(code, trace)
            self._searches[symbol] = trace, *checks
        return self._searches[symbol]

    def _imports_unknown_names(self, paths: list[str]) -> bool:
        """Whether one of these modules takes all the names of a module outside the repository, at any depth."""
        for path in paths:
            for found in self._code.imports(path):
                target = resolve(found.module, path, self._code.paths) if found.name == "*" else path
                if target is None:
                    return True
                paths += [] if target in paths else [target]
        return False

    def _may_be_set_at_run_time(self, symbol: ChangedSymbol, error: Diagnostic, hits: Sequence[Hit]) -> bool:
        """Whether some code may assign the member, or the object may be of a subclass that defines it."""
        name = re.escape(symbol.term)
        assigns = rf"{name}\s*(?::|=(?!=))"
        if any(re.search(rf"(?<!self)\.{assigns}|setattr\(.*\b{name}\b", hit.text) for hit in hits):
            return True
        defines = re.compile(rf"\s+(?:self\.)?{assigns}")
        definitions = [hit for hit in hits if defines.match(hit.text) or looks_like_definition(hit.text, symbol.term)]
        if not definitions:
            return False
        around = self._code.enclosing_types(error.path, error.line)[-1:] if "Self@" in error.message else ()
        types = {found.name for found in around} or set(_TYPE_IN_MESSAGE.findall(error.message))
        subclasses = self._subclasses(types)
        if not types or subclasses is None:
            return True
        self._code.load(hit.path for hit in definitions)
        holders = {name for hit in definitions for name in self._classes_above(hit)} if subclasses else set()
        heirs = self._subclasses(holders)  # A subclass may take it from a mixin.
        return heirs is None or not subclasses.isdisjoint(holders | heirs)

    def _classes_above(self, hit: Hit) -> Iterator[str]:
        """The classes that may contain a line, found by text: the parsed outline lacks classes inside functions."""
        for line in reversed(self._code.lines(hit.path)[: hit.line] if hit.text[:1].isspace() else ()):
            if found := re.match(r"(\s*)class (\w+)", line):
                yield found[2]
                if not found[1]:
                    return

    def _subclasses(self, names: set[str]) -> set[str] | None:
        """The subclasses of these types, at any depth. None if they cannot all be listed."""
        code, known, level = self._code, set[str](), names
        while level:
            found = code.search(level, {}, family_of)
            paths = {hit.path for hits in found.hits.values() for hit in hits}
            code.load(paths)
            if found.crowded or found.unsearched or code.hit_limit or len(known) > _MAX_SUBCLASSES:
                return None
            headers = (header for path in paths for header in _CLASS_HEADER.findall(code.text(path)))
            level = {name for name, bases in headers if level.intersection(re.findall(r"\w+", bases))} - known
            known |= level
        return known
