"""The outcome of one review."""

from typing import Literal

from msgspec import Struct

from nitless.core.change import FileOutcome
from nitless.core.context import AffectedDefinition, RuleFile
from nitless.core.finding import Finding, Severity
from nitless.core.reason import Reason

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]  # How much a model reasons.
Status = Literal["complete", "partial", "skipped", "failed"]
Verdict = Literal["approve", "comment", "request_changes"]

PRICE_CHECK = "price check"  # The purpose of a tiny call whose reply may show what a model costs.


class Attempt(Struct, frozen=True):
    """One request to a model. `usd` is the known cost; `charged` is what counted against the dollar cap."""

    purpose: str
    model: str
    result: Literal["ok", "invalid", "error", "timeout"]
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    usd: float | None = None
    charged: float = 0.0
    seconds: float = 0.0


class Usage(Struct, frozen=True):
    """The model calls of one job, and their totals."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    usd: float | None = None
    attempts: tuple[Attempt, ...] = ()

    @classmethod
    def of(cls, attempts: list[Attempt]) -> "Usage":
        priced = [attempt for attempt in attempts if attempt.usd is not None]
        is_known = any(attempt.purpose != PRICE_CHECK for attempt in priced)  # Its cost alone would mislead.
        return cls(
            calls=len(attempts),
            prompt_tokens=sum(attempt.prompt_tokens for attempt in attempts),
            completion_tokens=sum(attempt.completion_tokens for attempt in attempts),
            usd=sum(attempt.usd or 0 for attempt in priced) if is_known else None,
            attempts=tuple(attempts),
        )

    @property
    def charged(self) -> float:
        return sum(attempt.charged for attempt in self.attempts)

    @property
    def without_price_checks(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.purpose != PRICE_CHECK]

    @property
    def models_used(self) -> list[str]:
        return list(dict.fromkeys(attempt.model for attempt in self.without_price_checks if attempt.result == "ok"))


class DroppedFinding(Struct, frozen=True):
    """A finding that is not reported. `serious` marks a severe one that may be real, but could not be used."""

    title: str
    reason: str
    file: str = ""
    line: int = 0
    detail: str = ""
    serious: bool = False


class CheckResult(Struct, frozen=True):
    """The result of one check command on base and head. `error` means that its runner failed."""

    command: str
    base: Literal["pass", "fail", "error", "not_run"]
    head: Literal["pass", "fail", "error", "not_run"]
    output: str = ""

    @property
    def is_broken(self) -> bool:
        return (self.base, self.head) == ("pass", "fail")


class SentExcerpt(Struct, frozen=True):
    """An excerpt that went to the model, without its text."""

    kind: str
    path: str
    why: str
    tokens: int


class FileNote(Struct, frozen=True, array_like=True):
    """A changed file's line in the walkthrough. `check` says what a person should look at hardest, if anything."""

    file: str
    group: str
    change: str
    check: str = ""


class Report(Struct, frozen=True, kw_only=True):
    """The result of one review. `reason` says why it is not complete; its JSON needs the hooks in `core.reason`."""

    status: Status
    reason: Reason | None = None
    summary: str = ""
    walkthrough: tuple[FileNote, ...] = ()  # In reading order.
    verdict: Verdict = "comment"
    findings: tuple[Finding, ...] = ()  # New in this run.
    still_open: tuple[Finding, ...] = ()  # Posted by an earlier run.
    fixed: tuple[Finding, ...] = ()  # Posted by an earlier run, and gone in this one.
    # The fingerprints of `fixed` findings whose only evidence is a resolved thread.
    presumed_fixed: tuple[str, ...] = ()
    # The fingerprints of open findings whose code changed, and which the model neither upheld nor called fixed.
    unanswered: tuple[str, ...] = ()
    withheld: tuple[Finding, ...] = ()  # Past `max_findings`. They count toward the verdict.
    dropped: tuple[DroppedFinding, ...] = ()
    files: tuple[FileOutcome, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    usage: Usage = Usage()
    model: str | None = None
    host: str | None = None
    base: str | None = None
    head: str | None = None
    patch: str | None = None  # The patch's id, once all of it has been read.
    target_blobs: tuple[str, ...] = ()  # As in `ReviewedPatch`.
    write_up: str = ""  # Free text from an agent engine.
    unverified: bool = False  # The model's verification of the findings failed.
    unsure: bool = False  # A finding on this patch was dropped, but may be real, so it is not approved.
    notices: tuple[str, ...] = ()
    touched: tuple[AffectedDefinition, ...] = ()
    context: tuple[SentExcerpt, ...] = ()
    priority_docs: tuple[str, ...] = ()  # As the settings name them. `context` tells which were shown.
    rule_files: tuple[RuleFile, ...] = ()

    @property
    def skip_code(self) -> str:
        return self.reason.code if self.reason and self.status == "skipped" else ""

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        return self.findings + self.withheld + self.still_open

    @property
    def breaks_a_check(self) -> bool:
        return any(check.is_broken for check in self.checks)

    @property
    def ran_checks(self) -> bool:
        return bool(self.checks) and all(check.head in ("pass", "fail") for check in self.checks)

    def any_open(self, threshold: Severity | None) -> bool:
        return threshold is not None and any(finding.reaches(threshold) for finding in self.open_findings)
