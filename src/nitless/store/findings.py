"""One record for each finding of a pull request. Every figure about findings comes from these."""

import time
from collections.abc import Iterable, Mapping
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct

from nitless.core.finding import Finding
from nitless.core.history import FindingState, PostedFinding
from nitless.core.pulls import PullRef, RepoRef
from nitless.core.report import Report
from nitless.store.database import lock
from nitless.store.schema import Id, SafeText, from_row, insert, metadata, of_given_repo, of_repo, repo_columns
from nitless.store.spend import DAY
from nitless.store.stats import Totals, daily_totals

RecordState = FindingState | Literal["unposted"]

findings = sa.Table(
    "findings",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("fingerprint", SafeText, nullable=False),
    sa.Column("review_id", Id, index=True),  # The review that posted it, or else the last one that found it.
    sa.Column("model", SafeText, nullable=False),  # Empty if no model wrote it.
    sa.Column("is_whole_check", sa.Boolean, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("found_at", sa.Double, nullable=False, index=True),
    sa.Index("ix_findings_pull", "site", "repo", "number", "fingerprint", unique=True),
)
_OF_PULL = findings.select().where(of_given_repo(findings), findings.c.number == sa.bindparam("number"))

# The states that each of the daily totals counts.
_COUNTED: dict[str, tuple[RecordState, ...]] = {
    "findings": ("open", "fixed", "dismissed"),
    "fixed": ("fixed",),
    "dismissed": ("dismissed",),
    "unposted": ("unposted",),
}


class FindingRecord(Struct, frozen=True):
    """What became of one finding."""

    fingerprint: str
    review_id: int | None
    is_whole_check: bool
    state: RecordState
    found_at: float


def of_pull(db: sa.Connection, ref: PullRef) -> dict[str, FindingRecord]:
    """By fingerprint."""
    rows = db.execute(_OF_PULL, {**repo_columns(ref.repo), "number": ref.number})
    return {row.fingerprint: from_row(row, FindingRecord) for row in rows}


def posted_by(db: sa.Connection, review_ids: Iterable[int]) -> dict[int, int]:
    """How many findings each of these reviews posted."""
    posted = (findings.c.review_id.in_(review_ids), findings.c.state != "unposted")
    query = sa.select(findings.c.review_id, sa.func.count()).where(*posted).group_by(findings.c.review_id)
    return dict(db.execute(query).all())


def count_since(db: sa.Connection, first_day: int) -> dict[tuple[str, RecordState], float]:
    """The number of findings for each model and state."""
    sums = (sa.func.sum(daily_totals.c[name]) for name in _COUNTED)
    query = sa.select(daily_totals.c.model, *sums).where(daily_totals.c.day >= first_day).group_by(daily_totals.c.model)
    totals = {model: Totals(**dict(zip(_COUNTED, numbers, strict=True))) for model, *numbers in db.execute(query)}
    states: tuple[RecordState, ...] = ("open", "fixed", "dismissed", "unposted")
    return {(model, state): getattr(each, state) for model, each in totals.items() for state in states}


def add(db: sa.Connection, ref: PullRef, review_id: int, found: Iterable[Finding]) -> int:
    """Records a review's findings as not posted yet, and returns how many. One that was posted before is left out."""
    known, now = of_pull(db, ref), time.time()
    posted = {name for name, record in known.items() if record.state != "unposted"}
    new = {finding.fingerprint: finding for finding in found if finding.fingerprint not in posted}
    if new:
        shared = {**repo_columns(ref.repo), "number": ref.number, "review_id": review_id, "found_at": now}
        rows = [
            shared | {"fingerprint": name, "model": each.model or "", "is_whole_check": each.is_whole_check}
            for name, each in new.items()
        ]
        db.execute(findings.delete().where(_in(ref), findings.c.fingerprint.in_(new)))
        db.execute(findings.insert().values(state="unposted"), rows)
        recount(db, ref.repo, [now, *(known[name].found_at for name in new.keys() & known)])
    return len(new)


def note_posted(db: sa.Connection, ref: PullRef, posted: Iterable[PostedFinding]) -> None:
    """Copies the findings' states from what the pull request shows."""
    _set_states(db, ref, {each.finding.fingerprint: each.state for each in posted if each.shown and each.trusted})


def note_checks(db: sa.Connection, ref: PullRef, report: Report) -> None:
    """A broken check has no comment, so its state comes from each posted report."""
    states: dict[str, FindingState] = {
        name: "fixed"
        for name, record in of_pull(db, ref).items()
        if report.ran_checks and record.is_whole_check and record.state == "open"
    }
    _set_states(db, ref, states | {each.fingerprint: "open" for each in report.findings if each.is_whole_check})


def _set_states(db: sa.Connection, ref: PullRef, states: Mapping[str, FindingState]) -> None:
    known = of_pull(db, ref) if states else {}
    changed = [record for name, record in known.items() if states.get(name, record.state) != record.state]
    for record in changed:
        is_it = (_in(ref), findings.c.fingerprint == record.fingerprint)
        db.execute(findings.update().where(*is_it).values(state=states[record.fingerprint]))
    if changed:
        recount(db, ref.repo, (record.found_at for record in changed))


def recount(db: sa.Connection, repo: RepoRef, moments: Iterable[float]) -> None:
    """Counts a repository's findings of these days again, for the totals that the overview reads."""
    sums = {name: sa.func.count().filter(findings.c.state.in_(states)) for name, states in _COUNTED.items()}
    for day in {int(at // DAY) for at in moments}:
        lock(db, "totals")
        of_day = (findings.c.found_at >= day * DAY, findings.c.found_at < (day + 1) * DAY, of_repo(findings, repo))
        counted = db.execute(sa.select(findings.c.model, *sums.values()).where(*of_day).group_by(findings.c.model))
        rows = {model: dict(zip(sums, numbers, strict=True)) for model, *numbers in counted}
        stored = (daily_totals.c.day == day, of_repo(daily_totals, repo))
        db.execute(daily_totals.update().where(*stored).values(dict.fromkeys(sums, 0)))
        for model, numbers in rows.items():
            key = {"day": day, **repo_columns(repo), "model": model}
            statement = insert(db, daily_totals).values(dict.fromkeys(Totals.__struct_fields__, 0) | key | numbers)
            db.execute(statement.on_conflict_do_update(index_elements=list(key), set_=numbers))
        db.execute(daily_totals.delete().where(*stored, *(daily_totals.c[m] == 0 for m in Totals.__struct_fields__)))


def _in(ref: PullRef) -> sa.ColumnElement[bool]:
    return sa.and_(of_repo(findings, ref.repo), findings.c.number == ref.number)
