"""The first filters on what a model reports: it must be a finding, in a file it saw, on code that exists."""

import logging
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from nitless.core.finding import Finding, rank
from nitless.core.report import Dropped
from nitless.core.settings import Settings
from nitless.review.code import Code
from nitless.review.non_findings import is_non_finding
from nitless.review.placing import identify, known_path, place

log = logging.getLogger(__name__)

MAX_FIXES = 60


def drop(finding: Finding, reason: str, detail: str = "") -> Dropped:
    return Dropped(finding.title, reason, finding.file, finding.line, detail)


def admit(
    findings: Sequence[Finding], seen: Collection[str], code: Code, settings: Settings
) -> tuple[list[Finding], list[Dropped]]:
    known = {*seen, *(name for name, file in code.diffs.items() if file.path in seen or not file.hunks)}
    rules = {*(rule.name for rule in settings.rules), *seen}
    kept, dropped = [], []
    for finding in _with_few_fixes(findings):
        path = known_path(finding.file, known)
        if is_non_finding(finding):
            dropped.append(drop(finding, "non_finding"))
        elif path is None:
            log.warning("Dropped a %r finding on %r: the model never saw that file.", finding.category, finding.place)
            dropped.append(drop(finding, "unknown_file"))
        elif placed := place(replace(finding, file=path, rule=finding.rule if finding.rule in rules else None), code):
            kept.append(identify(placed, code))
        else:
            dropped.append(drop(finding, "quote_not_found"))
    return kept, dropped


def _with_few_fixes(findings: Sequence[Finding]) -> list[Finding]:
    """Each fix costs a parse of its whole file, so only the most severe findings keep theirs."""
    fixable = sorted((f for f in findings if f.replacement), key=lambda finding: -rank(finding.severity))
    surplus = set(fixable[MAX_FIXES:]) - set(fixable[:MAX_FIXES])
    return [replace(finding, replacement=None) if finding in surplus else finding for finding in findings]
