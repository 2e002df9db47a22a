"""A report for a person at a terminal. In a pipe, or with `NO_COLOR`, the same lines are plain."""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator

import click

from nitless.core.finding import Finding, by_severity
from nitless.core.report import CheckResult, Report
from nitless.core.text import count, printable, squeeze
from nitless.publish.wording import check_state, cost_line, headline

_SEVERITY_COLOURS = {"critical": "magenta", "high": "red", "medium": "yellow", "low": "blue"}
_MAX_WIDTH = 100
_MAX_LISTED = 10
_OUTPUT_LINES = 30


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_text(report: Report, *, posted: bool = False) -> None:
    """An earlier finding gets one line if it is `posted`, and can be read on the pull request."""
    is_follow_up = bool(report.still_open or report.fixed) and not posted
    states = dict.fromkeys(report.findings, "new" if is_follow_up else "")
    states |= {} if posted else dict.fromkeys(report.still_open, "still open")
    brief = report.still_open if posted else ()
    sections = [
        _wrap(report.summary),
        printable(report.write_up),
        *("\n".join(_finding(finding, states[finding])) for finding in by_severity(states)),
        "\n".join(f"Still open: {_inline(finding.place)}  {_inline(finding.title)}" for finding in brief),
        "\n".join(f"Fixed: {_inline(finding.place)}  {_inline(finding.title)}" for finding in report.fixed),
        "\n".join(map(_check, report.checks)),
        "\n".join([*_unread(report), *_rule_files(report), *(_wrap(f"Note: {notice}") for notice in report.notices)]),
        "\n".join(_footer(report, is_follow_up)),
    ]
    click.echo("\n\n".join(filter(None, sections)), color=has_colour())


def _finding(finding: Finding, state: str) -> Iterator[str]:
    badge = click.style(finding.severity.upper(), fg=_SEVERITY_COLOURS[finding.severity], bold=True)
    yield f"{badge}  {click.style(_inline(finding.title), bold=True)}"
    tags = [
        state or None,
        finding.category,
        {"structure": "structural check", "secret": "secret scan", "check": "check output"}.get(
            finding.source, f"{finding.confidence} confidence"
        ),
        finding.rule and f"rule {finding.rule}",
        finding.side == "old" and "deleted lines",
        not finding.introduced and "older than this change",
        not finding.is_whole_check and f"id {finding.short_id}",
    ]
    about = _inline(", ".join(tag for tag in tags if isinstance(tag, str)))
    yield f"{click.style(_inline(finding.place), fg='cyan')}  {click.style(about, dim=True)}\n"
    if finding.quote:
        for number, line in enumerate(_highlight(finding.quote, finding.file), finding.line):
            yield f"{click.style(f'{number:>6} |', dim=True)} {line}"
        yield ""
    yield _wrap(finding.failure_scenario, "  ")
    if cause := finding.cause:
        yield f"  Caused by {_inline(cause.file)}:{cause.line}"
    if finding.sites:
        places = [f"{site.file}:{site.line}" for site in finding.sites]
        yield _wrap(f"Also at {_short_list(places)}", "  ")
    if finding.suggestion:
        yield _wrap(f"Fix: {finding.suggestion}", "  ")
    if finding.replacement is not None:
        for line in textwrap.dedent(printable(finding.replacement)).split("\n"):
            yield click.style(f"       + {line}", fg="green")
    if finding.proof:
        outcome = "Reproduced" if finding.proof.reproduced else "Not reproduced"
        yield f"  {outcome}: {_inline(finding.proof.command)[:200]}"


def _highlight(code: str, path: str) -> list[str]:
    code = printable(code)
    if not has_colour():
        return code.split("\n")
    from rich.console import Console
    from rich.syntax import Syntax

    syntax = Syntax(code, Syntax.guess_lexer(path, code), theme="ansi_dark", background_color="default")
    console = Console(force_terminal=True, soft_wrap=True)
    with console.capture() as captured:
        console.print(syntax.highlight(code), end="")
    return captured.get().removesuffix("\n").split("\n")


def _check(check: CheckResult) -> str:
    tail = printable(check.output).splitlines()[-_OUTPUT_LINES:] if check.head != "pass" else []
    return "\n".join([f"Check {_inline(check.command)} {check_state(check)}", *(f"    {line}" for line in tail)])


def _unread(report: Report) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for file in report.files:
        is_in_footer = (file.reason or "").rstrip(".") in str(report.reason or "")
        if file.state == "failed":
            groups.setdefault("Not read" if is_in_footer else f"Not read ({file.reason})", []).append(file.path)
        elif file.state == "skipped" and not is_in_footer:
            groups.setdefault(f"Skipped ({file.reason})", []).append(file.path)
    return (_wrap(f"{label}: {_short_list(paths)}") for label, paths in groups.items())


def _rule_files(report: Report) -> Iterator[str]:
    for outcome in dict.fromkeys(file.outcome for file in report.rule_files):
        paths = [_inline(file.path) for file in report.rule_files if file.outcome == outcome]
        yield _wrap(f"Rule files ({outcome}): {', '.join(paths)}")


def _footer(report: Report, is_follow_up: bool) -> Iterator[str]:
    is_clean = report.status == "complete" and not report.open_findings
    colour = "green" if is_clean else "red" if report.status == "failed" else "yellow"
    yield click.style(headline(report), fg=colour, bold=True)
    if report.reason:
        yield _wrap(f"Why: {str(report.reason).rstrip('.')}.")
    if is_follow_up:
        new, still = len(report.findings), len(report.still_open)
        yield f"Since the last review: {len(report.fixed)} fixed, {still} still open, {new} new"
    read = sum(file.state == "reviewed" for file in report.files)
    facts = [f"{read} of {count(len(report.files), 'file')} read"] if report.files else []
    if report.status == "complete" and not report.model:
        facts = ["Structural checks only: no model read the code"]
    if reasons := Counter(dropped.reason.replace("_", " ") for dropped in report.dropped):
        facts.append(f"dropped: {', '.join(f'{number} {reason}' for reason, number in reasons.items())}")
    if report.model and not report.host:
        facts.append(f"reviewer: {report.model}")
    elif report.model:
        facts.append(
            f"{', '.join(report.usage.models_used) or report.model} at {report.host}: {cost_line(report.usage)}"
        )
    yield from (click.style(_inline(fact), dim=True) for fact in facts)


def _short_list(items: list[str]) -> str:
    rest = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _inline(text: str) -> str:
    return squeeze(printable(text))


def _wrap(text: str, indent: str = "") -> str:
    """A pipe gets whole paragraphs, so that they can be searched."""
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH) if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, printable(text).split("\n")))
