"""The status comment, and a whole report as Markdown."""

from collections import Counter
from collections.abc import Sequence

from nitless.core.finding import Finding, by_severity, importance
from nitless.core.history import PostedFinding
from nitless.core.report import Report
from nitless.core.text import clip, count
from nitless.publish.agent_text import agent_block
from nitless.publish.comments import author, checks_text, finding_text
from nitless.publish.impact import impact_text
from nitless.publish.markdown import MarkdownStyle, blocks, rows_that_fit
from nitless.publish.marker_formats import StatusState
from nitless.publish.plan import Thresholds
from nitless.publish.sanitise import code_span, line, prose
from nitless.publish.walkthrough import walkthrough_text
from nitless.publish.wording import cost_line, dollars, headline

_FRAME_CHARS = 2000  # The titles of folds, the counts of what is left out, and the byline.
_HOW_TO_DISMISS = "To dismiss a finding by its id, comment `/nitless:dismiss ID`."
_DEFAULT_THRESHOLDS = Thresholds()
_FILE_STATES = {"failed": "failed", "skipped": "skipped", "reviewed": "read"}


def status_text(
    report: Report,
    findings: Sequence[PostedFinding],
    status: StatusState,
    style: MarkdownStyle,
    room: int,
    note: str = "",
    thresholds: Thresholds = _DEFAULT_THRESHOLDS,
    earlier_text: str = "",
) -> str:
    """`findings` is every finding on the pull request, after this run. The text is never longer than `room`.

    If `earlier_text` is this same run's, its details are kept, since a rebuilt report lacks them.
    """
    states = Counter(posted.state for posted in findings)
    states["open"] += sum(finding.is_whole_check for finding in report.findings)  # These get no comment.
    totals = f"**{states['open']} open**, {states['fixed']} fixed, {states['dismissed']} dismissed"
    spent = f"{dollars(status.usd)} over {count(status.runs, 'run')}" if status.usd else count(status.runs, "run")
    figures = f"Findings: {totals}. This run: {cost_line(report.usage)}."
    if status.runs > 1 or dollars(status.usd) != dollars(report.usage.usd or 0):
        figures += f" In all: {spent}."
    opening = blocks(_opening(report, note), figures)
    left = room - len(opening) - _FRAME_CHARS
    listed = _open_findings(findings, status, style, left // 2, thresholds)
    divider = details_divider(status.last.run) if status.last else ""
    details = earlier_text.partition(divider)[2].strip() if divider else ""
    notes = report.walkthrough or (status.reviewed.walkthrough if status.reviewed else ())
    walkthrough = style.fold("Walkthrough", walkthrough_text(notes, left // 6))
    closing = details or blocks(walkthrough, _closing(report, style, left // 2 - len(walkthrough)))
    text = blocks(opening, listed, agent_block(findings, style, left - len(listed) - len(closing)), divider, closing)
    if len(text) <= room:
        return text
    byline = style.byline(author(report))
    return blocks(f"### {headline(report)}", note, figures, "The rest is left out for length.", byline)


def details_divider(run: str) -> str:
    """A hidden line that comes before a run's details. It holds the run's id, which quoted text cannot guess."""
    return f"[nitless]: #{run}"


def report_text(report: Report, style: MarkdownStyle) -> str:
    room = style.capabilities.max_body
    return blocks(
        _opening(report),
        _details(report.findings, style, room // 2),
        blocks("Still open:", rows_that_fit(list(map(style.item, report.still_open)), room // 8, "finding"))
        if report.still_open
        else "",
        style.fold("Walkthrough", walkthrough_text(report.walkthrough, room // 16)),
        f"This run: {cost_line(report.usage)}.",
        _closing(report, style, room // 4),
    )


def _open_findings(
    findings: Sequence[PostedFinding], status: StatusState, style: MarkdownStyle, room: int, thresholds: Thresholds
) -> str:
    """A blocking finding is listed even past `max_findings`. A finding with no comment shows an id to dismiss it by."""
    shown = [p for p in findings if p.state == "open" and (p.shown or thresholds.blocks(p.finding))]
    kept = {stored.fingerprint for stored in status.kept}
    linked, uncommented, minor, older = [], [], [], []
    for posted in sorted(shown, key=lambda posted: importance(posted.finding)):
        finding = posted.finding
        if posted.url:
            linked.append(style.item(finding, posted.url))
        elif not finding.introduced:
            older.append(_brief(finding, style))
        elif thresholds.folds(finding):
            minor.append(_brief(finding, style))
        else:
            linked.append(f"{style.item(finding)} {_id(finding)}")
            uncommented += [finding] if posted.shown and finding.fingerprint in kept else []
    folds = room // (2 * max(sum(map(bool, (uncommented, minor, older))), 1))
    return blocks(
        rows_that_fit(linked, room // 2, "finding"),
        _HOW_TO_DISMISS if len(linked) > sum(bool(posted.url) for posted in shown) else "",
        style.fold("Findings without a comment of their own", _details(uncommented, style, folds)),
        style.fold(count(len(minor), "minor finding"), _with_ids(minor, folds)),
        style.fold("Older bugs nearby", _with_ids(older, folds)),
    )


def _with_ids(rows: Sequence[str], room: int) -> str:
    return blocks(rows_that_fit(rows, room, "finding"), _HOW_TO_DISMISS) if rows else ""


def _opening(report: Report, note: str = "") -> str:
    commit = f" at `{report.head[:10]}`" if report.head else ""
    withheld = f"{count(len(report.withheld), 'finding')} past `max_findings` not shown." if report.withheld else ""
    notices = [f"- {line(clip(notice, 400))}" for notice in report.notices]
    return blocks(
        f"### {headline(report)}{commit}",
        note,
        "" if note and report.skip_code == "paused" else reason_text(report),  # The note says the same.
        prose(report.summary),
        withheld,
        rows_that_fit(notices, 3000, "notice"),
    )


def reason_text(report: Report) -> str:
    if not report.reason:
        return ""
    ask = " Please review this change by hand." if report.status == "failed" else ""
    return f"**Why:** {line(clip(report.reason.message, 1500).rstrip('.'))}.{ask}"


def _closing(report: Report, style: MarkdownStyle, room: int) -> str:
    files = sorted(report.files, key=lambda file: list(_FILE_STATES).index(file.state))
    states = Counter(_FILE_STATES[file.state] for file in files)
    rows = [
        f"- {code_span(clip(file.path, 300))}: {_FILE_STATES[file.state]}"
        + (f" ({line(clip(file.reason, 200))})" if file.reason else "")
        for file in files
    ]
    counts = ", ".join(f"{number} {state}" for state, number in reversed(states.items()))
    rule_rows = [f"- {code_span(clip(file.path, 300))}: {line(file.outcome)}" for file in report.rule_files]
    rule_states = Counter(file.state.replace("_", " ") for file in report.rule_files)
    rule_counts = ", ".join(f"{number} {state}" for state, number in rule_states.items())
    rule_files = rows_that_fit(rule_rows, room // 4, "file")
    return blocks(
        style.fold("Checks", checks_text(list(report.checks), style, room // 4)),
        style.fold("What this touches", impact_text(report.touched, style, room // 4)),
        style.fold(f"Files: {counts}", rows_that_fit(rows, room // 2 - len(rule_files), "file")),
        style.fold(f"Rule files: {rule_counts}", rule_files),
        style.byline(f"{author(report)} at {report.host}" if report.host else author(report)),
    )


def _details(findings: Sequence[Finding], style: MarkdownStyle, room: int) -> str:
    return rows_that_fit([finding_text(f, None, style) for f in by_severity(findings)], room, "finding", "\n\n---\n\n")


def _brief(finding: Finding, style: MarkdownStyle) -> str:
    return f"{style.item(finding)}. {line(clip(finding.failure_scenario, 400))} {_id(finding)}"


def _id(finding: Finding) -> str:
    return f"(id {code_span(finding.fingerprint)})"
