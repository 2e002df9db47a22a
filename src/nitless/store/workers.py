"""Which workers are alive, and when each forge was last listened to."""

import time

import sqlalchemy as sa
from msgspec import Struct

from nitless.store.schema import from_row, insert, metadata, upsert

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),  # A count, so that no two hosts' clocks are compared.
    sa.Column("is_gone", sa.Boolean, nullable=False),
)

listening = sa.Table(
    "listening",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("first_at", sa.Double, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
)

_ALIVE = workers.update().where(workers.c.id == sa.bindparam("worker"), ~workers.c.is_gone)
_BEAT = _ALIVE.values(beats=workers.c.beats + 1)


class ListeningPeriod(Struct, frozen=True):
    """The first and the last time that we were receiving a forge's events."""

    first_at: float
    last_at: float


def join(db: sa.Connection, worker: str) -> None:
    db.execute(upsert(db, workers), {"id": worker, "beats": 0, "is_gone": False})


def heartbeat(db: sa.Connection, worker: str) -> bool:
    """False if another worker has marked this one dead."""
    return bool(db.execute(_BEAT, {"worker": worker}).rowcount)


def others(db: sa.Connection, worker: str) -> dict[str, int | None]:
    """The other workers' heartbeat counts, with None for a dead one."""
    rows = db.execute(sa.select(workers).where(workers.c.id != worker))
    return {row.id: None if row.is_gone else row.beats for row in rows}


def mark_dead(db: sa.Connection, worker: str, *, unless_past: int | None = None) -> None:
    """With `unless_past`, a worker whose heartbeat count has passed that value is left alone."""
    silent = sa.true() if unless_past is None else workers.c.beats <= unless_past
    db.execute(workers.update().where(workers.c.id == worker, silent).values(is_gone=True))


def forget(db: sa.Connection, worker: str) -> None:
    db.execute(workers.delete().where(workers.c.id == worker))


def mark_listening(db: sa.Connection, site: str) -> ListeningPeriod | None:
    """Gives what was marked before. None on a first start."""
    now = int(time.time())  # Forges tell the time in whole seconds.
    before = db.execute(sa.select(listening).where(listening.c.site == site)).first()
    statement = insert(db, listening).values(site=site, first_at=now, last_at=now)
    db.execute(statement.on_conflict_do_update(index_elements=["site"], set_={"last_at": now}))
    return from_row(before, ListeningPeriod) if before else None
