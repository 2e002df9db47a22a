"""Totals by day, repository and model, so that a chart reads few rows.

Reviews and charges are folded into them as they age. Findings can still change, so `findings.py` recounts those.
"""

import functools
import time
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import astuple

from nitless.core.pulls import RepoRef
from nitless.store.database import lock
from nitless.store.reviews import reviews
from nitless.store.schema import SafeText, insert, metadata
from nitless.store.spend import DAY, charges
from nitless.store.visibility import VisibleRepos, is_visible

DAYS_KEPT = 90
WAIT_LIMITS = (15, 30, 60, 120, 300)  # In seconds. The last bucket takes all longer waits.
_SETTLE_SECONDS = 600  # Longer than any transaction, and than any difference between workers' clocks.

_Moment = float | sa.ColumnElement[Any]


class Totals(Struct, frozen=True):
    """Sums over a set of reviews. `seconds` and the `wait_N` buckets count only complete and partial ones.

    `findings` counts the posted ones, of which `fixed` and `dismissed` are a part. Each counts on the day it was found.
    """

    complete: float = 0
    partial: float = 0
    failed: float = 0
    findings: float = 0
    fixed: float = 0
    dismissed: float = 0
    unposted: float = 0
    usd: float = 0
    seconds: float = 0
    wait_0: float = 0
    wait_1: float = 0
    wait_2: float = 0
    wait_3: float = 0
    wait_4: float = 0
    wait_5: float = 0

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def reviews(self) -> float:
        return self.complete + self.partial + self.failed

    @property
    def open(self) -> float:
        return self.findings - self.fixed - self.dismissed

    @property
    def waits(self) -> tuple[float, ...]:
        return astuple(self)[-len(WAIT_LIMITS) - 1 :]

    @property
    def mean_seconds(self) -> float | None:
        return self.seconds / sum(self.waits) if any(self.waits) else None


_KEYS = ("day", "site", "repo", "model")
_MEASURES = Totals.__struct_fields__

daily_totals = sa.Table(
    "daily_totals",
    metadata,
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("repo", SafeText, primary_key=True),
    sa.Column("model", SafeText, primary_key=True),
    *(sa.Column(name, sa.Double, nullable=False) for name in _MEASURES),
)

folded = sa.Table("totals_folded", metadata, sa.Column("until", sa.Double, primary_key=True))

sa.Index("ix_reviews_finished_at", reviews.c.finished_at)


class Stats(Struct, frozen=True):
    """Totals by day, and by repository and model."""

    by_day: dict[int, Totals]
    by_source: dict[tuple[RepoRef, str], Totals]


def since(db: sa.Connection, first_day: int, visible_repos: VisibleRepos, model: str | None = None) -> Stats:
    """Days are counted from 1970, in UTC."""
    recent = _since_the_fold(db.dialect.name)
    span = {"first_at": first_day * DAY, "end": time.time() + DAY}

    def totals_by(*keys: str) -> dict[tuple[Any, ...], Totals]:
        def summed(rows: sa.FromClause) -> sa.Select[Any]:
            query = _summed(rows, *keys).where(rows.c.day >= first_day, is_visible(rows, visible_repos))
            return query.where(rows.c.model == model) if model else query

        found: dict[tuple[Any, ...], Totals] = {}
        # In one statement, so that nothing is counted twice if `aggregate` runs meanwhile.
        for row in db.execute(sa.union_all(summed(daily_totals), summed(recent)), span):
            key, totals = row[: len(keys)], Totals(*row[len(keys) :])
            found[key] = Totals.of((found[key], totals)) if key in found else totals
        return found

    days, sources = totals_by("day"), totals_by("site", "repo", "model")
    return Stats(
        {day: totals for (day,), totals in days.items()},
        {(RepoRef(site, repo), model): totals for (site, repo, model), totals in sources.items()},
    )


def aggregate(db: sa.Connection, days_kept: int) -> None:
    """Adds finished reviews and charges to the daily totals, up to the first charge that may still change."""
    lock(db, "totals")
    now = time.time()
    first_day = int(now // DAY) - min(days_kept, DAYS_KEPT)
    start = max(db.scalar(sa.select(folded.c.until)) or 0, first_day * DAY)
    unsettled = sa.select(sa.func.min(charges.c.made_at)).where(charges.c.made_at > now - DAY, ~charges.c.is_settled)
    end = min(now - _SETTLE_SECONDS, db.scalar(unsettled) or now)
    if end > start:
        rows = sa.union_all(*_unfolded(db.dialect.name, start, end)).subquery()
        statement = insert(db, daily_totals).from_select([*_KEYS, *_MEASURES], _summed(rows, *_KEYS).where(sa.true()))
        sums = {name: daily_totals.c[name] + statement.excluded[name] for name in _MEASURES}
        db.execute(statement.on_conflict_do_update(index_elements=_KEYS, set_=sums))
        db.execute(folded.delete())
        db.execute(folded.insert(), {"until": end})
    db.execute(daily_totals.delete().where(daily_totals.c.day < first_day))


@functools.cache
def _since_the_fold(dialect: str) -> sa.Subquery:
    """The records that are not yet in the totals. Cached, since building the query takes longer than running it."""
    until = sa.func.coalesce(sa.select(folded.c.until).scalar_subquery(), 0)
    first_at, end = sa.bindparam("first_at", type_=sa.Double), sa.bindparam("end", type_=sa.Double)
    return sa.union_all(*_unfolded(dialect, sa.case((until > first_at, until), else_=first_at), end)).subquery()


def _summed(rows: sa.FromClause, *keys: str) -> sa.Select[Any]:
    columns = [rows.c[key] for key in keys]
    sums = (sa.cast(sa.func.sum(rows.c[name]), sa.Double).label(name) for name in _MEASURES)
    return sa.select(*columns, *sums).group_by(*columns)


def _unfolded(dialect: str, start: _Moment, end: _Moment) -> Iterator[sa.Select[Any]]:
    """The records of a span, each in the shape of a row of totals."""

    def rows(at: sa.ColumnElement[Any], **measures: sa.ColumnElement[Any]) -> sa.Select[Any]:
        table = at.table.c
        # SQLite's cast rounds down, and that of Postgres to the nearest.
        day = sa.cast(at / DAY if dialect == "sqlite" else sa.func.floor(at / DAY), sa.Integer)
        keys = (day.label("day"), table.site, table.repo, sa.func.coalesce(table.model, "").label("model"))
        values = (measures.get(name, sa.literal_column("0")).label(name) for name in _MEASURES)
        return sa.select(*keys, *values).where(at >= start, at < end)

    def one_if(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
        return sa.case((sa.and_(*conditions), 1), else_=0)

    state, seconds = reviews.c.state, reviews.c.finished_at - reviews.c.created_at
    was_read = state.in_(("complete", "partial"))
    bounds = zip((-1e18, *WAIT_LIMITS), (*WAIT_LIMITS, 1e18), strict=True)
    yield rows(
        reviews.c.finished_at,
        **{name: one_if(state == name) for name in ("complete", "partial", "failed")},
        **{f"wait_{n}": one_if(was_read, seconds > low, seconds <= high) for n, (low, high) in enumerate(bounds)},
        seconds=sa.case((was_read, seconds), else_=0),
    ).where(one_if(state.in_(("complete", "partial", "failed"))) == 1)  # `one_if` avoids the index on `state`.
    yield rows(charges.c.made_at, usd=charges.c.usd)
