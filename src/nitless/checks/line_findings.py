"""Turn the diagnostics that a change adds to a check's output into findings."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nitless.checks.diagnostics import Diagnostic, new_diagnostics
from nitless.checks.output import one_line
from nitless.core.change import Change
from nitless.core.finding import LINT, Finding
from nitless.core.ignore import withheld
from nitless.core.report import CheckResult
from nitless.core.secrets import redact
from nitless.core.text import clip, split_lines
from nitless.git.repo import Repo

MAX_FINDINGS = 25  # For each check.
_MAX_PATHS = 1000
_QUOTE_CHARS = 300


def comparable(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """The diagnostics with each message hashed, so that no code is cached. Numbers are dropped, since lines move."""
    return tuple(
        replace(each, message=hashlib.sha256(re.sub(r"\b\d+\b", "", each.message).encode()).hexdigest()[:16])
        for each in diagnostics
    )


def added_by(
    repo: Repo, change: Change, base: Sequence[Diagnostic] | None, head: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """`base` comes from `comparable`. If it is not known, only diagnostics on added lines count as new."""
    head = _from_root(head, [file.path for file in change.files], repo, change.revisions.head)
    base = base and _from_root(base, [file.old_path for file in change.files], repo, change.revisions.base)
    keys = comparable(head)
    new = set(new_diagnostics(base or (), keys, change.files))
    added = {(file.path, line.new) for file in change.files for line in file.changed_lines()}
    unread = {file.path for file in change.left_out}
    found = [each for each, key in zip(head, keys, strict=True) if key in new and each.path not in unread]
    on_added_lines = [each for each in found if (each.path, each.line) in added]
    return on_added_lines if base is None else list(dict.fromkeys([*on_added_lines, *found]))


def findings_of(
    check: CheckResult, diagnostics: Sequence[Diagnostic], repo: Repo, change: Change, ignore: Sequence[str]
) -> list[Finding]:
    """At most `MAX_FINDINGS + 1` findings. A diagnostic on no real line, or in a withheld file, gives none."""
    is_withheld = withheld(ignore, {file.path for file in change.files})
    paths = [path for path in dict.fromkeys(each.path for each in diagnostics) if not is_withheld(path)]
    texts = repo.read(change.revisions.head, paths[:_MAX_PATHS])
    lines: dict[str, list[str]] = {}
    findings: list[Finding] = []
    for each in (each for each in diagnostics if each.path in texts):
        if each.path not in lines:
            lines[each.path] = split_lines(redact(texts[each.path], each.path))
        if 1 <= each.line <= len(lines[each.path]):
            findings.append(_finding(check, each, lines[each.path][each.line - 1]))
        if len(findings) > MAX_FINDINGS:
            break
    return findings


def is_from(finding: Finding, command: str) -> bool:
    return finding.failure_scenario.startswith(_opening(command))


def _opening(command: str) -> str:
    return f"The check `{clip(one_line(command), 80)}` reports"


def _finding(check: CheckResult, found: Diagnostic, code: str) -> Finding:
    """Its severity is never high: a check that the change breaks has a finding of its own, which blocks."""
    message = one_line(found.message)
    return Finding(
        file=found.path,
        line=found.line,
        end_line=found.line,
        title=clip(message, 120),
        category=LINT,
        severity="medium" if check.head == "fail" else "low",
        confidence="high",
        failure_scenario=f"{_opening(check.command)} this with the change: {message}",
        quote=clip(code.strip(), _QUOTE_CHARS),
        source="check",
    )


def _from_root(diagnostics: Sequence[Diagnostic], changed: Sequence[str], repo: Repo, commit: str) -> list[Diagnostic]:
    """Makes paths relative to the root. After `cd web`, a tool's `app.js` means the one changed path that ends so."""
    endings: dict[str, list[str]] = {}
    for path in changed:
        parts = path.split("/")
        for start in range(len(parts)):
            endings.setdefault("/".join(parts[start:]), []).append(path)
    real = repo.entries(commit, endings.keys() & {each.path for each in diagnostics})
    unique = {ending: paths[0] for ending, paths in endings.items() if len(paths) == 1 and ending not in real}
    return [replace(each, path=unique.get(each.path, each.path)) for each in diagnostics]
