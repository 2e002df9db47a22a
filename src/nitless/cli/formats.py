"""Write a report to stdout in the form that was asked for."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import msgspec
from msgspec.structs import replace

from nitless import __version__
from nitless.core.finding import CodeLocation, Finding, by_severity
from nitless.core.reason import encode_reason
from nitless.core.report import Report
from nitless.core.text import printable, squeeze
from nitless.git.local import open_clone

_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_EDITOR_LEVELS = _SARIF_LEVELS | {"low": "info"}
_QUALITY_LEVELS = {"critical": "blocker", "high": "critical", "medium": "major", "low": "minor"}


def print_report(report: Report, form: str, *, posted: bool = False, folder: Path | None = None) -> None:
    """Unless the review was `posted`, this is the only place to read open findings, so all are given in full.

    `folder` is the local repository, if there is one.
    """
    if form != "text" and not posted:
        findings = tuple(by_severity(report.findings + report.still_open))
        report = replace(report, findings=findings, still_open=report.still_open if form == "json" else ())
    if form == "text":
        from nitless.cli.terminal import print_text

        print_text(report, posted=posted)
    elif form == "lines":
        _print_lines(report, folder)
    elif form == "markdown":
        from nitless.publish.markdown import MarkdownStyle
        from nitless.publish.status_comment import report_text

        sys.stdout.buffer.write(f"{report_text(report, MarkdownStyle())}\n".encode())
    elif form == "codequality":
        print_json(_code_quality(report))
    else:
        print_json(_sarif(report) if form == "sarif" else report)


def print_json(value: object) -> None:
    """In ASCII, so that no terminal acts on what a file or a model wrote."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=encode_reason), indent=2))


def _print_lines(report: Report, folder: Path | None) -> None:
    """As a compiler prints, with paths from the current folder. Notes and the status go to stderr."""
    from nitless.publish.wording import headline

    top = Path()
    if folder and report.open_findings:
        with open_clone(folder) as clone:
            top = clone.top if clone.has_work_tree else top
    for finding in report.findings + report.still_open:
        level, tag = _EDITOR_LEVELS[finding.severity], f"[{finding.severity} {finding.short_id}]"
        deleted = " These lines are deleted, and numbered as in the base." if finding.side == "old" else ""
        text = f"{finding.title.rstrip('.')}. {finding.failure_scenario}{deleted} {tag}"
        for site in (CodeLocation(finding.file, finding.line), *finding.sites):
            path = printable(os.path.relpath(top / site.file)).replace("\n", " ")
            click.echo(f"{path}:{max(site.line, 1)}:1: {level}: {squeeze(printable(text))}")
    for note in (*report.notices, headline(report) + (f": {report.reason}" if report.reason else "")):
        click.echo(squeeze(printable(note)), err=True)


def _code_quality(report: Report) -> list[dict[str, Any]]:
    """GitLab reads an empty list as clean, so a review that did not read everything is an entry itself."""

    def entry(name: str, fingerprint: str, level: str, text: str, path: str, line: int) -> dict[str, Any]:
        names = {"check_name": f"nitless/{name}", "fingerprint": fingerprint}
        return {**names, "severity": level, "description": text, "location": {"path": path, "lines": {"begin": line}}}

    entries = [
        entry(
            f.category, f.fingerprint, _QUALITY_LEVELS[f.severity], f"{f.title}: {f.failure_scenario}", f.file, f.line
        )
        for f in report.findings + report.still_open
    ]
    if report.status != "complete":
        level, text = "critical" if report.status == "failed" else "info", f"Review {report.status}: {report.reason}"
        entries.append(entry("review", f"nitless-{report.status}-{report.head}", level, text, ".", 1))
    return entries


def _sarif(report: Report) -> dict[str, Any]:
    findings = report.findings + report.still_open
    notes = [{"level": "error" if report.status == "failed" else "warning", "message": {"text": report.reason}}]
    rules = [{"id": category} for category in sorted({finding.category for finding in findings})]
    run = {
        "tool": {"driver": {"name": "nitless", "version": __version__, "rules": rules}},
        "invocations": [
            {
                "executionSuccessful": report.status in ("complete", "skipped"),
                "toolExecutionNotifications": notes if report.reason else [],
            }
        ],
        "results": list(map(_result, findings)),
        "properties": {"status": report.status, "model": report.model, "host": report.host},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    deleted = "These lines are deleted, and numbered as in the base." if finding.side == "old" else ""
    text = "\n\n".join(filter(None, (finding.title, finding.failure_scenario, finding.suggestion, deleted)))
    related = [*filter(None, [finding.cause]), *finding.sites]
    return {
        "ruleId": finding.category,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},  # SARIF reads brackets as links.
        "locations": [_location(CodeLocation(finding.file, finding.line), finding.end_line)],
        "relatedLocations": [{"id": number, **_location(site, site.line)} for number, site in enumerate(related)],
        "partialFingerprints": {"nitless/v1": finding.fingerprint},
        "properties": {"severity": finding.severity, "confidence": finding.confidence, "source": finding.source},
    }


def _location(site: CodeLocation, end_line: int) -> dict[str, Any]:
    region = {"startLine": site.line, "endLine": end_line}
    return {"physicalLocation": {"artifactLocation": {"uri": quote(site.file)}, "region": region}}
