"""Report the uses that a change has certainly broken. Uncertain ones are left to the model."""

import posixpath
from collections.abc import Iterator, Sequence

from nitless.analysis.findings.suspects import SuspectUse
from nitless.analysis.findings.uncertainty import UncertaintyChecks
from nitless.analysis.findings.wording import missing_name, structural_finding, unfit_call
from nitless.analysis.languages.table import has_trait
from nitless.analysis.paths import is_sample
from nitless.analysis.syntax.references import Reference
from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.analysis.tracing.trace import Trace
from nitless.core.change import Change
from nitless.core.finding import CodeLocation, Finding
from nitless.core.text import clip


def broken_uses(code: HeadCode, change: Change, trace: Trace, suspects: Sequence[SuspectUse]) -> Iterator[Finding]:
    """One finding for each changed definition, with all of its sites."""
    uncertainty = UncertaintyChecks(code, change, trace)
    groups: dict[ChangedSymbol, list[SuspectUse]] = {}
    for suspect in suspects:
        use = suspect.use
        is_ignored = use.has_parse_error or use.guarded or is_sample(use.path) or is_sample(suspect.symbol.path)
        if suspect.is_resolved and not is_ignored:
            groups.setdefault(suspect.symbol, []).append(suspect)
    reported: set[Reference] = set()
    for symbol, group in groups.items():
        certain = [s for s in group if s.use not in reported and not uncertainty.reason(symbol, s.use)]
        # An author who writes a new use of a name that seems gone likely knows where it now comes from.
        if certain and not (symbol.is_gone and any(trace.is_added(suspect.use) for suspect in certain)):
            reported.update(suspect.use for suspect in certain)
            yield _finding(code, sorted(certain, key=lambda s: (s.use.role == "import", s.use.path, s.use.line)))


def _finding(code: HeadCode, group: Sequence[SuspectUse]) -> Finding:
    symbol, first = group[0].symbol, group[0]
    name, filename = symbol.display_name, posixpath.basename(symbol.path)
    is_compiled = not symbol.language.dynamic or has_trait(first.use.path, "type_checked")
    outcome = "so it no longer compiles" if is_compiled else "so it fails when it runs"
    if symbol.change_kind == "renamed":
        scenario = f"The change renames `{name}` to `{symbol.new_name}`. This line has the old name, {outcome}."
    elif symbol.is_unexported:
        scenario = f"`{filename}` no longer exports `{name}`. This line takes it from there, {outcome}."
    elif symbol.change_kind == "removed":
        scenario = f"The change removes `{name}` from `{filename}`. This line still uses it, {outcome}."
    else:
        scenario = f"`{name}` is now `{clip(symbol.new[0].header, 200)}`. This call {first.problem}, {outcome}."
    title, fix = missing_name(symbol) if symbol.is_gone or symbol.is_unexported else unfit_call(symbol)
    return structural_finding(
        code, title, scenario, fix, (CodeLocation(s.use.path, s.use.line) for s in group), symbol.cause
    )
