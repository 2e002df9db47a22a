"""Write a report to stdout in the form that was asked for."""

import json
import sys
from typing import Any
from urllib.parse import quote

import msgspec

from nitless import __version__
from nitless.core.finding import CodeLocation, Finding
from nitless.core.reason import encode_reason
from nitless.core.report import Report

_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_QUALITY_LEVELS = {"critical": "blocker", "high": "critical", "medium": "major", "low": "minor"}


def print_report(report: Report, form: str) -> None:
    if form == "text":
        from nitless.cli.terminal import print_text

        print_text(report)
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
