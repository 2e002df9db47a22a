"""Every model call, recorded before it is made. One that never settles stays charged at its worst case."""

import time
from collections.abc import Mapping, Sequence

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.pulls import RepoRef
from nitless.core.report import Attempt
from nitless.store.database import lock
from nitless.store.schema import SafeText, insert_if_new, metadata, of_given_repo, repo_columns

DAY = 86_400
_ROUNDING = 1e-9

charges = sa.Table(
    "charges",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("job", sa.Text, nullable=False, index=True),
    sa.Column("made_at", sa.Double, nullable=False, index=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sa.Column("model", SafeText, nullable=False),
    sa.Column("usd", sa.Double, nullable=False),
    sa.Column("is_settled", sa.Boolean, nullable=False),
    sa.Column("attempt", sa.LargeBinary, nullable=False),
)


def _settled_and_held(among: sa.ColumnElement[bool]) -> list[sa.ColumnElement[float]]:
    conditions = (among & charges.c.is_settled, among & ~charges.c.is_settled)
    return [sa.func.coalesce(sa.func.sum(sa.case((condition, charges.c.usd))), 0.0) for condition in conditions]


_SUMS = sa.select(*_settled_and_held(sa.true()), *_settled_and_held(of_given_repo(charges)))
_SUMS_SINCE = _SUMS.where(charges.c.made_at >= sa.bindparam("since"))
_SETTLE = charges.update().where(charges.c.id == sa.bindparam("charge"))
_SETTLE_LOST = charges.update().where(charges.c.job == sa.bindparam("of_job"), ~charges.c.is_settled)
_ATTEMPTS = sa.select(charges.c.attempt).where(charges.c.job == sa.bindparam("job")).order_by(charges.c.made_at)


class DailyCaps(Struct, frozen=True):
    """The daily limits in USD for the whole deployment and for one repository."""

    deployment: float
    repository: float


class DailySpend(Struct, frozen=True):
    """Today's spend under one cap. `held` is the worst case of the calls that have not settled."""

    setting: str
    cap: float
    settled: float
    held: float

    def has_room(self, usd: float) -> bool:
        return not usd or self.settled + self.held + usd <= self.cap + _ROUNDING

    def is_spent(self, usd: float) -> bool:
        """Whether there is no room for `usd`, even if the calls in flight turn out to cost nothing."""
        return bool(usd) and self.settled + usd > self.cap + _ROUNDING


def today(db: sa.Connection, repo: RepoRef, caps: DailyCaps) -> tuple[DailySpend, DailySpend]:
    """The deployment's spend today, and the repository's."""
    row = db.execute(_SUMS_SINCE, {**repo_columns(repo), "since": start_of_day()}).one()
    return _against_caps(caps, row[:2], row[2:])


def today_of_many(db: sa.Connection, caps: Mapping[RepoRef, DailyCaps]) -> dict[RepoRef, tuple[DailySpend, DailySpend]]:
    """As `today`, in one pass over the day's charges. The names must be in lower case."""
    place = (charges.c.site, charges.c.repo)
    sums = sa.select(*place, *_settled_and_held(sa.true())).where(charges.c.made_at >= start_of_day())
    spent = {RepoRef(site, name): (settled, held) for site, name, settled, held in db.execute(sums.group_by(*place))}
    in_all = (sum(settled for settled, _ in spent.values()), sum(held for _, held in spent.values()))
    return {repo: _against_caps(own, in_all, spent.get(repo, (0, 0))) for repo, own in caps.items()}


def total_today(db: sa.Connection) -> float:
    return db.scalar(sa.select(sa.func.sum(charges.c.usd)).where(charges.c.made_at >= start_of_day())) or 0.0


def reserve(
    db: sa.Connection, charge_id: str, job: str, repo: RepoRef, caps: DailyCaps, worst: Attempt
) -> DailySpend | None:
    """Records a call at its `worst` cost and returns None, or returns the daily cap that has no room for it."""
    lock(db, "spend")
    for spent in today(db, repo, caps) if worst.charged else ():  # A free call fits any cap, so skip summing the day.
        if not spent.has_room(worst.charged):
            return spent
    row = {"id": charge_id, "job": job, "made_at": time.time(), **repo_columns(repo), "is_settled": False}
    db.execute(insert_if_new(db, charges), row | _priced(worst))
    return None


def settle(db: sa.Connection, charge_id: str, attempt: Attempt | None) -> None:
    """With no attempt, the call was never sent."""
    if attempt:
        db.execute(_SETTLE, {"charge": charge_id, "is_settled": True, **_priced(attempt)})
    else:
        db.execute(charges.delete().where(charges.c.id == charge_id))


def settle_lost(db: sa.Connection, job: str) -> list[Attempt]:
    """All that a job has spent so far. A call that a crash left open will never settle by itself."""
    db.execute(_SETTLE_LOST, {"of_job": job, "is_settled": True})
    return attempts_of(db, job)


def attempts_of(db: sa.Connection, job: str) -> list[Attempt]:
    return [msgspec.json.decode(data, type=Attempt) for data in db.scalars(_ATTEMPTS, {"job": job})]


def start_of_day() -> float:
    return time.time() // DAY * DAY


def _against_caps(caps: DailyCaps, in_all: Sequence[float], here: Sequence[float]) -> tuple[DailySpend, DailySpend]:
    deployment = DailySpend("daily_cap_usd", caps.deployment, *in_all)
    return deployment, DailySpend("repository_daily_cap_usd", caps.repository, *here)


def _priced(attempt: Attempt) -> dict[str, object]:
    return {"model": attempt.model, "usd": attempt.charged, "attempt": msgspec.json.encode(attempt)}
