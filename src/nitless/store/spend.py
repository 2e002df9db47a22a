"""Every model call, written down before it is made. One that never settles stays charged at its worst case."""

import time

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.pulls import RepoRef
from nitless.core.report import Attempt
from nitless.store.database import lock
from nitless.store.schema import Words, insert, metadata, of_repo, repo_columns

DAY = 86_400
_ROUNDING = 1e-9

charges = sa.Table(
    "charges",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("job", sa.Text, nullable=False, index=True),
    sa.Column("made_at", sa.Double, nullable=False, index=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", Words, nullable=False),
    sa.Column("model", Words, nullable=False),
    sa.Column("usd", sa.Double, nullable=False),
    sa.Column("is_settled", sa.Boolean, nullable=False),
    sa.Column("attempt", sa.LargeBinary, nullable=False),
)


class Caps(Struct, frozen=True):
    deployment: float
    repository: float


class Tally(Struct, frozen=True):
    """Today's spend under one cap. `held` is the worst case of the calls that have not settled."""

    setting: str
    cap: float
    settled: float
    held: float

    def has_room(self, usd: float) -> bool:
        return not usd or self.settled + self.held + usd <= self.cap + _ROUNDING

    def is_spent(self, usd: float) -> bool:
        """There is no room for `usd`, however cheaply the calls in flight end."""
        return bool(usd) and self.settled + usd > self.cap + _ROUNDING


def today(db: sa.Connection, repo: RepoRef, caps: Caps) -> tuple[Tally, Tally]:
    settled, here = charges.c.is_settled, of_repo(charges, repo)
    sums = [
        sa.func.coalesce(sa.func.sum(sa.case((condition, charges.c.usd))), 0.0)
        for condition in (settled, ~settled, here & settled, here & ~settled)
    ]
    row = db.execute(sa.select(*sums).where(charges.c.made_at >= start_of_day())).one()
    deployment = Tally("daily_cap_usd", caps.deployment, *row[:2])
    return deployment, Tally("repository_daily_cap_usd", caps.repository, *row[2:])


def total_today(db: sa.Connection) -> float:
    return db.scalar(sa.select(sa.func.sum(charges.c.usd)).where(charges.c.made_at >= start_of_day())) or 0.0


def reserve(db: sa.Connection, charge_id: str, job: str, repo: RepoRef, caps: Caps, worst: Attempt) -> Tally | None:
    """Gives the cap that has no room for `worst`, or None once it is written down."""
    lock(db, "spend")
    for tally in today(db, repo, caps):
        if not tally.has_room(worst.charged):
            return tally
    row = {"id": charge_id, "job": job, "made_at": time.time(), **repo_columns(repo), "is_settled": False}
    db.execute(insert(db, charges).on_conflict_do_nothing(), row | _priced(worst))
    return None


def settle(db: sa.Connection, charge_id: str, attempt: Attempt | None) -> None:
    """With no attempt, the call was never sent."""
    change = charges.update().values(is_settled=True, **_priced(attempt)) if attempt else charges.delete()
    db.execute(change.where(charges.c.id == charge_id))


def settle_lost(db: sa.Connection, job: str) -> list[Attempt]:
    """All that a job has spent so far. A call that a crash left open will never settle by itself."""
    db.execute(charges.update().where(charges.c.job == job, ~charges.c.is_settled).values(is_settled=True))
    query = sa.select(charges.c.attempt).where(charges.c.job == job).order_by(charges.c.made_at)
    return [msgspec.json.decode(data, type=Attempt) for data in db.scalars(query)]


def start_of_day() -> float:
    return time.time() // DAY * DAY


def _priced(attempt: Attempt) -> dict[str, object]:
    return {"model": attempt.model, "usd": attempt.charged, "attempt": msgspec.json.encode(attempt)}
