"""Each review: a small row for lists, and beside it the report."""

import time
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.finding import Finding
from nitless.core.pulls import Pull, PullRef, RepoRef
from nitless.core.reason import Reason, decode_reason, encode_reason
from nitless.core.report import Report
from nitless.core.text import clip
from nitless.store.schema import (
    Id,
    Prose,
    ReasonText,
    SafeText,
    from_row,
    metadata,
    of_given_repo,
    of_repo,
    repo_columns,
    upsert,
)

ReviewState = Literal[
    "queued", "waiting", "running", "complete", "partial", "skipped", "failed", "superseded", "cancelled"
]
ACTIVE = ("queued", "waiting", "running")

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("event_id", Id, nullable=False, unique=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("head", SafeText, nullable=False),
    sa.Column("base_branch", SafeText, nullable=False),
    sa.Column("title", Prose, nullable=False),
    sa.Column("url", SafeText, nullable=False),
    sa.Column("author", SafeText, nullable=False),
    sa.Column("requested_by", SafeText),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("reason", ReasonText),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("finished_at", sa.Double),
    sa.Column("model", SafeText),
    sa.Column("usd", sa.Double, nullable=False, default=0),
    sa.Column("findings", sa.Integer, nullable=False, default=0),  # New ones in its report, posted or not.
    sa.Column("fixed", sa.Integer, nullable=False, default=0),  # Only release 0.1.0 wrote this.
    sa.Column("check_handle", SafeText),
    sa.Column("needs_usd", sa.Double),  # What it last failed to reserve under the daily cap.
    sa.Column("is_full", sa.Boolean),
    sa.Column("focus", Prose),
    sa.Index("ix_reviews_pull", "site", "repo", "number", "id"),
    sa.Index("ix_reviews_repo", "site", "repo", "id"),
    sa.Index("ix_reviews_state", "state", "id"),
    sqlite_autoincrement=True,
)

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("review_id", Id, sa.ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("report", sa.LargeBinary, nullable=False),
    sa.Column("code_since", sa.Double, index=True),  # None once the code in it is erased.
)

_ADD = reviews.insert().returning(reviews)
_GET = reviews.select().where(reviews.c.id == sa.bindparam("review"))
_UPDATE = reviews.update().where(reviews.c.id == sa.bindparam("review"), reviews.c.state.in_(ACTIVE))
_OF_GIVEN_PULL = sa.and_(of_given_repo(reviews), reviews.c.number == sa.bindparam("number"))
_ACTIVE_ON = reviews.select().where(_OF_GIVEN_PULL, reviews.c.state.in_(ACTIVE)).order_by(reviews.c.id.desc())
_SPENT_ON = sa.select(sa.func.sum(reviews.c.usd)).where(_OF_GIVEN_PULL)


class ReviewRow(Struct, frozen=True):
    """One review in the service, without its report."""

    id: int
    event_id: int
    site: str
    repo: str
    number: int
    head: str
    base_branch: str
    title: str
    url: str
    author: str
    requested_by: str | None
    state: ReviewState
    reason: Reason | None
    created_at: float
    finished_at: float | None
    model: str | None
    usd: float
    findings: int
    check_handle: str | None
    needs_usd: float | None
    is_full: bool | None = None
    focus: str | None = None

    @property
    def ref(self) -> PullRef:
        return PullRef(RepoRef(self.site, self.repo), self.number)

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    @property
    def key(self) -> str:
        """The job name under which its charges, checkpoints and stop request are stored."""
        return f"review-{self.id}"


def add(
    db: sa.Connection, event_id: int, pull: Pull, requested_by: str | None, *, is_full: bool = False, focus: str = ""
) -> ReviewRow:
    row = {
        **repo_columns(pull.ref.repo),
        "event_id": event_id,
        "number": pull.ref.number,
        "head": pull.head,
        "base_branch": pull.base_branch,
        "title": clip(pull.title, 300),
        "url": pull.url,
        "author": pull.author.login,
        "requested_by": requested_by,
        "is_full": is_full,
        "focus": focus or None,
        "state": "queued",
        "created_at": time.time(),
    }
    return from_row(db.execute(_ADD, row).one(), ReviewRow)


def get(db: sa.Connection, review_id: int) -> ReviewRow | None:
    row = db.execute(_GET, {"review": review_id}).first()
    return from_row(row, ReviewRow) if row else None


def active_on(db: sa.Connection, ref: PullRef) -> list[ReviewRow]:
    """Newest first."""
    return [
        from_row(row, ReviewRow) for row in db.execute(_ACTIVE_ON, {**repo_columns(ref.repo), "number": ref.number})
    ]


def latest(db: sa.Connection, *where: sa.ColumnElement[bool]) -> ReviewRow | None:
    return next(iter(page(db, *where, limit=1)), None)


def page(
    db: sa.Connection, *where: sa.ColumnElement[bool], before: int | None = None, limit: int | None = 50
) -> Sequence[ReviewRow]:
    """Newest first. Pass the last id as `before` for the next page, which is as quick as the first."""
    query = sa.select(reviews).where(*where).order_by(reviews.c.id.desc()).limit(limit)
    return [from_row(row, ReviewRow) for row in db.execute(query.where(reviews.c.id < before) if before else query)]


def is_repeated(db: sa.Connection, review: ReviewRow) -> bool:
    """Whether a later review of the same head has shown a check of its own."""
    later = (of_pull(review.ref), reviews.c.id > review.id, reviews.c.head == review.head)
    return latest(db, *later, reviews.c.check_handle.is_not(None)) is not None


def of_pull(ref: PullRef) -> sa.ColumnElement[bool]:
    return sa.and_(of_repo(reviews, ref.repo), reviews.c.number == ref.number)


def whole() -> sa.ColumnElement[bool]:
    """Matches the reviews with no focus. Only those count as the review of their head."""
    return reviews.c.focus.is_(None)


def active() -> sa.ColumnElement[bool]:
    return reviews.c.state.in_(ACTIVE)


def update(db: sa.Connection, review_id: int, /, **values: Any) -> bool:
    """A review that has ended stays as it is."""
    return bool(db.execute(_UPDATE, {"review": review_id, **values}).rowcount)


def spent_on(db: sa.Connection, ref: PullRef) -> float:
    """What the finished reviews of a pull request cost."""
    return db.scalar(_SPENT_ON, {**repo_columns(ref.repo), "number": ref.number}) or 0.0


def repositories_of(db: sa.Connection, site: str, owner: str) -> tuple[RepoRef, ...]:
    """The owner's repositories that have had a review."""
    owned = (reviews.c.site == site, reviews.c.repo.startswith(f"{owner.lower()}/", autoescape=True))
    return tuple(RepoRef(site, name) for name in db.scalars(sa.select(reviews.c.repo).where(*owned).distinct()))


def count_active(db: sa.Connection) -> dict[str, int]:
    query = sa.select(reviews.c.state, sa.func.count().label("reviews")).where(active()).group_by(reviews.c.state)
    return dict.fromkeys(ACTIVE, 0) | {row.state: row.reviews for row in db.execute(query)}


def save_report(db: sa.Connection, review_id: int, report: Report, *, with_code: bool) -> None:
    values = {
        "report": msgspec.json.encode(report if with_code else _without_code(report), enc_hook=encode_reason),
        "code_since": time.time() if with_code else None,
    }
    db.execute(upsert(db, reports), {"review_id": review_id, **values})


def report_of(db: sa.Connection, review_id: int) -> Report | None:
    data = db.scalar(sa.select(reports.c.report).where(reports.c.review_id == review_id))
    return msgspec.json.decode(data, type=Report, dec_hook=decode_reason) if data else None


def _without_code(report: Report) -> Report:
    """A model's prose quotes code freely, so only titles, places and figures stay."""

    def bare(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        erased = {"quote": "", "failure_scenario": "", "suggestion": "", "replacement": None, "proof": None}
        return tuple(replace(finding, **erased) for finding in findings)

    return Report(
        status=report.status,
        reason=report.reason,
        verdict=report.verdict,
        findings=bare(report.findings),
        still_open=bare(report.still_open),
        fixed=bare(report.fixed),
        withheld=bare(report.withheld),
        dropped=tuple(replace(dropped, detail="") for dropped in report.dropped),
        files=report.files,
        checks=tuple(replace(check, output="") for check in report.checks),
        usage=report.usage,
        model=report.model,
        host=report.host,
        base=report.base,
        head=report.head,
        notices=report.notices,
        context=report.context,
    )
