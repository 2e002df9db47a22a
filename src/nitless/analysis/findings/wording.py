"""Build a structural finding: one that the analysis proves, with no model."""

from collections.abc import Iterable

from nitless.analysis.tracing.head_code import HeadCode
from nitless.core.finding import CodeLocation, Finding
from nitless.core.text import clip, count

_MAX_SITES = 50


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
