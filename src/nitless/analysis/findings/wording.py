"""Build a structural finding: one that the analysis proves, with no model."""

from collections.abc import Iterable

from nitless.analysis.tracing.head_code import HeadCode
from nitless.analysis.tracing.symbols import ChangedSymbol
from nitless.core.finding import CodeLocation, Finding
from nitless.core.text import clip, count

_MAX_SITES = 50


def missing_name(symbol: ChangedSymbol) -> tuple[str, str]:
    """The title and the fix. A later review matches a finding by its title, whether tracing or a checker makes it."""
    name = symbol.display_name
    if symbol.change_kind == "renamed":
        return f"`{name}` was renamed but is still used", f"Use `{symbol.new_name}` here."
    if symbol.is_unexported:
        return f"`{name}` is no longer exported but is still imported", f"Export `{name}`, or update this use."
    return f"`{name}` was removed but is still used", f"Update this use, or keep `{name}`."


def unfit_call(symbol: ChangedSymbol) -> tuple[str, str]:
    return f"A call to `{symbol.display_name}` no longer fits its signature", "Update the call to the new signature."


def structural_finding(
    code: HeadCode, title: str, scenario: str, fix: str, sites: Iterable[CodeLocation], cause: CodeLocation | None
) -> Finding:
    first, *others = dict.fromkeys(sites)
    if others:
        scenario += f" The same goes for {count(len(others), 'more place')}."
    return Finding(
        file=first.file,
        line=first.line,
        end_line=first.line,
        title=title,
        category="correctness",
        severity="high",
        confidence="high",
        failure_scenario=scenario,
        quote=clip("".join(code.lines(first.file)[first.line - 1 : first.line]).strip(), 300),
        suggestion=fix,
        source="structure",
        cause=cause,
        sites=tuple(others[:_MAX_SITES]),
    )
