"""What markers hold. Users keep these in their pull requests, so a field may be added but never changed."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.change import Side
from nitless.core.finding import CodeLocation, Confidence, Finding, FindingSource, Severity
from nitless.core.gate import Gate
from nitless.core.history import ReviewedPatch
from nitless.core.pulls import Pull
from nitless.core.report import CheckResult, Report, Status, Usage
from nitless.core.text import clip

_QUOTE_CHARS = 1500
_SCENARIO_CHARS = 400
# A marker remembers more runs than it takes from another marker, so that it never counts a forgotten one again.
_LATEST_RUNS, _REMEMBERED_RUNS = 20, 40
CARRIED_RUNS, _REMEMBERED_PAID_RUNS = 40, 80
_NOTICES, _NOTICE_CHARS = 8, 400


class StoredFinding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding as a marker stores it."""

    fingerprint: str
    file: str
    line: int
    end_line: int
    title: str
    category: str
    severity: Severity
    confidence: Confidence
    failure_scenario: str
    quote: str
    scope: str = ""
    introduced: bool = True
    source: FindingSource = "model"
    side: Side = "new"
    cause: CodeLocation | None = None
    rule: str | None = None
    checker: str | None = None
    model: str | None = None
    fixed: bool = False
    shown: bool = True
    stuck_resolved: bool = False  # The bug came back, and we could not reopen its thread.
    why_withdrawn: str = ""
    disputed_by: str = ""  # The login of the person whose reply led us to withdraw it.
    dismissed_by: str = ""  # Set only in `StatusState.copies`. Otherwise the finding's thread says who dismissed it.
    thread_resolved: bool = False  # Its thread has been resolved since, so reopening that undoes the withdrawal.

    @classmethod
    def of(cls, finding: Finding, *, fixed: bool = False, shown: bool = True) -> "StoredFinding":
        fields = {name: getattr(finding, name) for name in _SHARED}
        fields["quote"] = finding.quote[:_QUOTE_CHARS]
        fields["failure_scenario"] = clip(finding.failure_scenario, _SCENARIO_CHARS)
        return cls(**fields, fixed=fixed, shown=shown)

    @property
    def finding(self) -> Finding:
        return Finding(**{name: getattr(self, name) for name in _SHARED})


_SHARED = [name for name in StoredFinding.__struct_fields__ if name in Finding.__struct_fields__]


class StoredAnswer(Struct, frozen=True, omit_defaults=True):
    """The marker of our answer to the reply with the id `to`. It holds what is left to do once the answer is posted."""

    to: str
    usd: float = 0
    charged: float = 0
    why_withdrawn: str = ""


class RunSpend(Struct, frozen=True, array_like=True):
    """What one run adds to the totals. `runs` is 0 for one that read nothing."""

    run: str
    runs: int
    usd: float
    charged: float


class StoredCost(Struct, frozen=True, omit_defaults=True):
    """A cost comment's marker. Until its run ends, `reserved` is the most that the run can have spent.

    Then `settled` has the cost of that run and of the latest before it, and `total` the charges of all that it knew.
    """

    run: str
    reserved: float = 0
    settled: tuple[RunSpend, ...] = ()
    total: float = 0


class Checked(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The state of the check after the last run. `since` is when a run first reported on this head."""

    head: str
    base_branch: str
    gate: Gate
    since: float
    fail_on: Severity | None = None
    needs_acceptance: bool = False  # Code went unread under `fail_on`.
    accepted_by: str = ""
    breaks_a_check: bool = False

    def covers(self, pull: Pull) -> bool:
        """Against another target branch, the same head is another change."""
        return (self.head, self.base_branch) == (pull.head, pull.base_branch)

    def accept(self, login: str) -> "Checked":
        return replace(self, accepted_by=login, gate="passed" if self.gate == "unknown" else self.gate)


class LastRun(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """As much of the last run's report and settings as it takes to show its result again, with no model."""

    run: str
    status: Status
    reason: str = ""
    summary: str = ""  # Only if `reviewed` does not hold it.
    notices: tuple[str, ...] = ()
    unanswered: tuple[str, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    usage: Usage = Usage()
    model: str | None = None
    unsure: bool = False
    may_approve: bool = False
    posts_verdict: bool = False
    block_on: Severity = "high"
    inline_severity: Severity = "medium"

    @classmethod
    def of(cls, run: str, report: Report) -> "LastRun":
        return cls(
            run=run,
            status=report.status,
            reason=clip(str(report.reason or ""), 1500),
            summary="" if report.patch else report.summary,
            notices=tuple(clip(notice, _NOTICE_CHARS) for notice in report.notices[:_NOTICES]),
            unanswered=report.unanswered,
            checks=tuple(CheckResult(clip(check.command, 200), check.base, check.head) for check in report.checks),
            usage=replace(report.usage, attempts=()),
            model=report.model,
            unsure=report.unsure,
        )


class StatusState(Struct, frozen=True, omit_defaults=True):
    """The status comment's marker. `kept` holds the findings that have no comment of their own."""

    runs: int = 0
    usd: float = 0
    charged: float = 0  # Like `usd`, plus estimates for calls of unknown cost. `max_pr_cost_usd` limits this.
    reviewed: ReviewedPatch | None = None
    kept: tuple[StoredFinding, ...] = ()
    recent: tuple[RunSpend, ...] = ()  # Already counted in the totals.
    checked: Checked | None = None
    last: LastRun | None = None
    setup: str = ""  # Names the model and the rules that all of `reviewed` was read with.
    paused_by: str = ""
    resolved: dict[str, str] = {}  # Who said `/nitless:resolve`, by the fingerprint of each finding that it closed.
    resolved_threads: tuple[str, ...] = ()  # Those of `resolved` whose thread was resolved too, and can be reopened.
    commented: tuple[str, ...] = ()  # The fingerprints of the open findings that have, or had, a comment.
    copies: tuple[StoredFinding, ...] = ()  # Copies of the findings that have a comment, in case it is deleted.
    closed_by_author: dict[str, Severity] = {}  # Findings that the author closed with no evidence of a fix.

    @property
    def skipped_for_pause(self) -> bool:
        return self.last is not None and self.last.reason.startswith("paused:")

    @property
    def latest(self) -> tuple[RunSpend, ...]:
        """The runs that another state of the same pull request may lack."""
        return self.recent[-_LATEST_RUNS:]

    def breaks_a_check(self, pull: Pull) -> bool:
        return self.checked is not None and self.checked.covers(pull) and self.checked.breaks_a_check

    def plus(self, spends: Iterable[RunSpend]) -> "StatusState":
        """Adds to the totals. A run counts once, even if it is delivered twice or a concurrent run adds it too."""
        counted = {spend.run for spend in self.recent}
        new = {spend.run: spend for spend in spends if spend.run not in counted and (spend.runs or spend.charged)}
        known = (*self.recent, *new.values())
        remembered = {*known[-_REMEMBERED_RUNS:], *[spend for spend in known if spend.charged][-_REMEMBERED_PAID_RUNS:]}
        return replace(
            self,
            runs=self.runs + sum(spend.runs for spend in new.values()),
            usd=self.usd + sum(spend.usd for spend in new.values()),
            charged=self.charged + sum(spend.charged for spend in new.values()),
            recent=tuple(spend for spend in known if spend in remembered),
        )
