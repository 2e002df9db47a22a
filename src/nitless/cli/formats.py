"""Write a report to stdout in the form that was asked for."""

import json
import sys
from typing import Any
from urllib.parse import quote

import msgspec

from nitless import __version__
from nitless.core.finding import Finding, Site
from nitless.core.report import Report

_SARIF_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def print_report(report: Report, form: str) -> None:
    if form == "text":
        from nitless.cli.terminal import print_text

        print_text(report)
    elif form == "markdown":
        from nitless.publish.status import report_text
        from nitless.publish.style import Style

        sys.stdout.buffer.write(f"{report_text(report, Style())}\n".encode())
    else:
        print_json(_sarif(report) if form == "sarif" else report)


def print_json(value: object) -> None:
    """In ASCII, so that no terminal acts on what a file or a model wrote."""
    print(json.dumps(msgspec.to_builtins(value), indent=2))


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
    text = "\n\n".join(filter(None, (finding.title, finding.failure_scenario, finding.suggestion)))
    related = [*filter(None, [finding.cause]), *finding.sites]
    return {
        "ruleId": finding.category,
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},  # SARIF reads brackets as links.
        "locations": [_location(Site(finding.file, finding.line), finding.end_line)],
        "relatedLocations": [{"id": number, **_location(site, site.line)} for number, site in enumerate(related)],
        "partialFingerprints": {"nitless/v1": finding.fingerprint},
        "properties": {"severity": finding.severity, "confidence": finding.confidence, "source": finding.source},
    }


def _location(site: Site, end_line: int) -> dict[str, Any]:
    region = {"startLine": site.line, "endLine": end_line}
    return {"physicalLocation": {"artifactLocation": {"uri": quote(site.file)}, "region": region}}
