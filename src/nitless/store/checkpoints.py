"""What a job saves to carry on after a crash, and requests to stop it. Both are deleted when the job ends."""

from collections.abc import Collection

import sqlalchemy as sa

from nitless.core.reason import Reason
from nitless.store.schema import ReasonText, insert_if_new, metadata, upsert

saved_work = sa.Table(
    "saved_work",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

stops = sa.Table(
    "stops",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("reason", ReasonText, nullable=False),
)

_SAVED = sa.select(saved_work).where(saved_work.c.job == sa.bindparam("job"))
_CLEAR = [table.delete().where(table.c.job == sa.bindparam("job")) for table in (saved_work, stops)]
_STOPS_OF = sa.select(stops).where(stops.c.job.in_(sa.bindparam("jobs", expanding=True)))


def save(db: sa.Connection, job: str, name: str, data: bytes) -> None:
    db.execute(upsert(db, saved_work), {"job": job, "name": name, "data": data})


def saved(db: sa.Connection, job: str) -> dict[str, bytes]:
    return {row.name: row.data for row in db.execute(_SAVED, {"job": job})}


def ask_to_stop(db: sa.Connection, job: str, reason: Reason) -> None:
    db.execute(insert_if_new(db, stops), {"job": job, "reason": reason})


def asked_to_stop(db: sa.Connection, jobs: Collection[str]) -> dict[str, Reason]:
    return {row.job: row.reason for row in db.execute(_STOPS_OF, {"jobs": list(jobs)})}


def clear(db: sa.Connection, job: str) -> None:
    for statement in _CLEAR:
        db.execute(statement, {"job": job})
