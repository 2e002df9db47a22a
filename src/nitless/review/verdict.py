"""Code, never a model, decides what a review calls for."""

import hashlib

from nitless.config.layers import REPO_FILE
from nitless.config.settings import Settings
from nitless.core.finding import Finding
from nitless.core.report import CheckResult, Report, Verdict
from nitless.core.text import clip


def verdict(report: Report, settings: Settings, *, may_approve: bool) -> Verdict:
    if report.any_open(settings.block_on) or any(map(is_broken, report.checks)):
        return "request_changes"
    is_clear = report.status == "complete" and not report.unsure and all(c.head == "pass" for c in report.checks)
    return "approve" if is_clear and may_approve and settings.auto_approve else "comment"


def is_broken(check: CheckResult) -> bool:
    return (check.base, check.head) == ("pass", "fail")


def check_finding(check: CheckResult) -> Finding:
    return Finding(
        file=REPO_FILE,
        line=1,
        end_line=1,
        title=f"`{clip(check.command, 80)}` fails with this change",
        category="tests",
        severity="high",
        confidence="high",
        failure_scenario="The check passes on the base, and failed twice with this change.",
        quote="",
        source="check",
        fingerprint=hashlib.sha256(check.command.encode()).hexdigest()[:12],
    )
