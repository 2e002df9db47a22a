"""One defect. Every engine reports in this form."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from nitless.core.change import Side

Severity = Literal["low", "medium", "high", "critical"]
Confidence = Literal["low", "medium", "high"]
FindingSource = Literal["model", "structure", "check", "secret"]
LINT = "lint"  # The category of a finding from one line of a check's output.
OUTSIDE_AGENT = "outside agent"  # Used in place of a model's name in a report or a finding.


def rank(level: Severity | Confidence) -> int:
    return get_args(Severity).index(level)


class CodeLocation(Struct, frozen=True):
    """A line of a file, on the old or the new side of a change."""

    file: str
    line: int
    side: Side = "new"


class Proof(Struct, frozen=True):
    """A reproduction that was run on base and head."""

    reproduced: bool
    command: str
    output: str
    fix_passes: bool | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """One defect, as every engine and structural check reports it."""

    file: str
    line: int
    end_line: int
    title: str
    category: str
    severity: Severity
    confidence: Confidence
    failure_scenario: str
    quote: str
    suggestion: str = ""
    replacement: str | None = None  # The exact new text of `line` to `end_line`.
    introduced: bool = True  # False for an older bug, which never blocks.
    source: FindingSource = "model"
    side: Side = "new"  # "old" when the lines are deleted ones, numbered as in the base.
    cause: CodeLocation | None = None  # The changed line that breaks code outside the diff.
    sites: tuple[CodeLocation, ...] = ()  # Further places that the same cause breaks.
    rule: str | None = None
    checker: str | None = None  # The type checker that found it. Only that checker can show that it is fixed.
    model: str | None = None
    proof: Proof | None = None
    scope: str = ""  # The definition around the lines.
    fingerprint: str = ""
    repeats: str | None = None  # The fingerprint of the posted finding that this one duplicates.

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def short_id(self) -> str:
        """The start of the fingerprint, and the suffix that tells two findings on the same code apart."""
        start, dash, suffix = self.fingerprint.partition("-")
        return start[:7] + dash + suffix

    @property
    def is_whole_check(self) -> bool:
        """Whether it stands for a whole check that the change breaks.

        Then it has no line of code and gets no comment.
        """
        return self.source == "check" and self.category != LINT

    def reaches(self, threshold: Severity) -> bool:
        """Whether it counts at this threshold. A bug that the change did not introduce never does."""
        return self.introduced and rank(self.severity) >= rank(threshold)


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """The most severe first. Equals keep their order, since a model lists the most important first."""
    return sorted(findings, key=importance)


def importance(finding: Finding) -> tuple[int, bool]:
    return -rank(finding.severity), not finding.introduced
