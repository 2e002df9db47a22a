"""Report the uses that a change has certainly broken. Uncertain ones are left to the model."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Literal

from nitless.analysis.findings.suspects import SuspectUse
from nitless.analysis.findings.uncertainty import UncertaintyChecks
from nitless.analysis.findings.wording import structural_finding
from nitless.analysis.paths import is_sample
from nitless.analysis.scope.factories import is_imported_extension, is_made_as_owner
from nitless.analysis.scope.inference import is_owner_elsewhere
from nitless.analysis.scope.inheritance import Inheritance
from nitless.analysis.scope.resolve import resolves_to
from nitless.analysis.syntax.line_patterns import SELF, is_distinctive
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.core.change import Change
from nitless.core.finding import CodeLocation, Finding
from nitless.core.text import clip

_MAX_SUSPECTS = 200  # For one name.


def broken_uses(code: HeadCode, change: Change, trace: Trace, suspects: Sequence[SuspectUse]) -> Iterator[Finding]:
    """One finding for each changed definition, with all of its sites."""
    checker = UseChecker(code, change, trace)
    groups: dict[ChangedSymbol, list[SuspectUse]] = {}
    for suspect in suspects:
        use = suspect.use
        if not (use.has_parse_error or use.guarded or is_sample(use.path) or is_sample(suspect.symbol.path)):
            groups.setdefault(suspect.symbol, []).append(suspect)
    reported: set[Reference] = set()
    for symbol, group in groups.items():
        certain = [s for s in group[:_MAX_SUSPECTS] if s.use not in reported and checker.is_certain(symbol, s.use)]
        # An author who writes a new use of a name that seems gone likely knows where it now comes from.
        if certain and not (symbol.is_gone and any(trace.is_added(suspect.use) for suspect in certain)):
            reported.update(suspect.use for suspect in certain)
            yield _finding(code, sorted(certain, key=lambda s: (s.use.role == "import", s.use.path, s.use.line)))


class UseChecker:
    """Decides whether a suspect use is certainly broken: it refers to the symbol, and nothing else can satisfy it."""

    def __init__(self, code: HeadCode, change: Change, trace: Trace) -> None:
        self._code, self._trace, self._inheritance = code, trace, Inheritance(code)
        self._uncertainty = UncertaintyChecks(code, change, trace, self._inheritance)

    def is_certain(self, symbol: ChangedSymbol, use: Reference) -> bool:
        link = None if self._code.timed_out() else self.link(symbol, use)
        if link is None or self._uncertainty.reason(symbol, use, is_inferred=link == "inferred"):
            return False
        return not self._code.timed_out()  # A check that was cut short proves nothing.

    def link(self, symbol: ChangedSymbol, use: Reference) -> Literal["stated", "inferred"] | None:
        """How we know that the use refers to the symbol. An inferred link holds only if the name is unique."""
        code, answer = self._code, self.refers_to(symbol, use)
        if answer:
            return "stated"
        if is_imported_extension(code, symbol, use):
            return "inferred"
        if answer is False:
            return None
        if is_made_as_owner(code, symbol, use):
            return "stated"
        if self._is_inherited(symbol, use) or is_owner_elsewhere(code, self._trace, self._inheritance, symbol, use):
            return "inferred"
        return None

    def refers_to(self, symbol: ChangedSymbol, use: Reference) -> bool | None:
        if use.role == "import" and symbol.language.scope == "package":
            module = ".".join((symbol.namespace, *symbol.definition.qualified.split(".")[:-1]))
            return any((found.module, found.name) == (module, symbol.term) for found in self._code.imports(use.path))
        qualifier = "" if use.role == "import" else use.qualifier
        return resolves_to(self._code, symbol, use.path, use.line, qualifier, deep=True)

    def _is_inherited(self, symbol: ChangedSymbol, use: Reference) -> bool:
        definition = symbol.definition
        is_own = use.qualifier in SELF or (not use.qualifier and symbol.language.implicit_self)
        is_method = definition.kind == "function" and bool(definition.owner) and not definition.is_constructor
        return is_own and is_method and is_distinctive(symbol.term) and self._inheritance.descends(symbol, use)


def display_name(symbol: ChangedSymbol) -> str:
    owner = "" if symbol.definition.is_constructor else symbol.definition.owner
    return f"{owner}.{symbol.term}".lstrip(".")


def _finding(code: HeadCode, group: Sequence[SuspectUse]) -> Finding:
    symbol, first = group[0].symbol, group[0]
    name, filename = display_name(symbol), posixpath.basename(symbol.path)
    is_compiled = not symbol.language.dynamic or first.use.path.endswith(("ts", "tsx"))
    outcome = "so it no longer compiles" if is_compiled else "so it fails when it runs"
    if symbol.change_kind == "renamed":
        title, fix = f"`{name}` was renamed but is still used", f"Use `{symbol.new_name}` here."
        scenario = f"The change renames `{name}` to `{symbol.new_name}`. This line has the old name, {outcome}."
    elif symbol.is_unexported:
        title, fix = f"`{name}` is no longer exported but is still imported", f"Export `{name}`, or update this use."
        scenario = f"`{filename}` no longer exports `{name}`. This line takes it from there, {outcome}."
    elif symbol.change_kind == "removed":
        title, fix = f"`{name}` was removed but is still used", f"Update this use, or keep `{name}`."
        scenario = f"The change removes `{name}` from `{filename}`. This line still uses it, {outcome}."
    else:
        title, fix = f"A call to `{name}` no longer fits its signature", "Update the call to the new signature."
        scenario = f"`{name}` is now `{clip(symbol.new[0].header, 200)}`. This call {first.problem}, {outcome}."
    return structural_finding(
        code, title, scenario, fix, (CodeLocation(s.use.path, s.use.line) for s in group), symbol.cause
    )
