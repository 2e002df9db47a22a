"""The first checks on a model's finding: it names a defect, in a file that the model saw, and quotes real code."""

import logging
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from nitless.config.layers import REPO_FILE
from nitless.config.settings import Settings
from nitless.context.conventions import all_rules
from nitless.core.finding import Finding, rank
from nitless.core.report import DroppedFinding
from nitless.core.text import clip, squeeze
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.locate import known_path, locate_finding, with_fingerprint
from nitless.review.findings.non_findings import is_non_finding, says_nothing_is_wrong

log = logging.getLogger(__name__)

MAX_FIXES = 60
_SHORTEST_REQUIREMENT = 12
_WHY_UNUSABLE = {
    "non_finding": "it names no defect",
    "unknown_file": "the model was not shown that file",
    "quote_not_found": "the code that it quotes is not there",
}


def drop(finding: Finding, reason: str, detail: str = "") -> DroppedFinding:
    return DroppedFinding(finding.title, reason, finding.file, finding.line, detail)


def validate_findings(
    findings: Sequence[Finding], seen: Collection[str], code: ChangeCode, settings: Settings
) -> tuple[list[Finding], list[DroppedFinding]]:
    known = {*seen, *(name for name, file in code.diffs.items() if file.path in seen or not file.hunks)}
    issues = code.change.description.issues
    rules = {*(rule.name for rule in settings.rules), *(issue.name for issue in issues), *seen}
    if any(finding.rule for finding in findings) and any(path.endswith(f"/{REPO_FILE}") for path in seen):
        rules |= {rule.name for _, rule in all_rules(code.repo, code.change.revisions.rules, settings)}
    kept, dropped = [], []
    for finding in _with_few_fixes(findings):
        path = known_path(finding.file, known)
        rule = finding.rule if finding.rule in rules else None
        if says_nothing_is_wrong(finding):
            dropped.append(drop(finding, "non_finding"))
        elif is_non_finding(finding):
            dropped.append(_unusable(finding, "non_finding", settings))
        elif path is None:
            log.warning("Dropped a %r finding on %r: the model never saw that file.", finding.category, finding.place)
            dropped.append(_unusable(finding, "unknown_file", settings))
        elif located := _locate(replace(finding, file=path, rule=rule), code):
            kept.append(with_fingerprint(located, code))
        else:
            dropped.append(_unusable(finding, "quote_not_found", settings))
    return kept, dropped


def serious_drops(dropped: Sequence[DroppedFinding]) -> list[str]:
    """A notice for each serious finding that was dropped."""
    return [
        f"A serious finding was dropped because {_WHY_UNUSABLE[entry.reason]}. "
        f'Check it by hand: "{clip(entry.title, 150)}" at {clip(entry.file, 100)}:{entry.line}.'
        for entry in dropped
        if entry.serious
    ]


def _locate(finding: Finding, code: ChangeCode) -> Finding | None:
    """Locates a finding by its quote. One that quotes a linked issue instead goes on the nearest added line.

    Such a finding is about work that is missing, so it has no code to quote.
    """
    if located := locate_finding(finding, code):
        return located
    quote = squeeze(finding.quote).casefold()
    issues = code.change.description.issues
    issue = next((each for each in issues if quote in squeeze(f"{each.title} {each.body}").casefold()), None)
    changed = code.diffs[finding.file].changed_lines() if finding.file in code.diffs else ()
    added = {line.new: line.text for line in changed if line.new and line.text.strip()}
    if not (issue and added and len(quote) >= _SHORTEST_REQUIREMENT):
        return None
    line = min(added, key=lambda number: abs(number - finding.line))
    moved = replace(finding, line=line, end_line=line, quote=added[line], replacement=None, rule=issue.name)
    return locate_finding(moved, code)


def _unusable(finding: Finding, reason: str, settings: Settings) -> DroppedFinding:
    is_serious = any(finding.reaches(level) for level in ("high", settings.block_on, settings.fail_on) if level)
    return replace(drop(finding, reason), serious=is_serious)


def _with_few_fixes(findings: Sequence[Finding]) -> list[Finding]:
    """Each fix costs a parse of its whole file, so only the most severe findings keep theirs."""
    fixable = sorted((f for f in findings if f.replacement), key=lambda finding: -rank(finding.severity))
    surplus = set(fixable[MAX_FIXES:]) - set(fixable[:MAX_FIXES])
    return [replace(finding, replacement=None) if finding in surplus else finding for finding in findings]
