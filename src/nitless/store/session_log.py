"""The one log of each session. The timeline and the chat thread both show it."""

import time

import msgspec
import sqlalchemy as sa

from nitless.core.secrets import redacted_json
from nitless.core.sessions import LogEntry, LogRecord
from nitless.store.schema import metadata
from nitless.store.sessions import session_column, sessions

entries = sa.Table(
    "session_entries",
    metadata,
    session_column(primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("entry", sa.LargeBinary, nullable=False),
    sa.Index("ix_session_entries_kind", "kind", "at"),
)
_DECODER = msgspec.json.Decoder(LogEntry)


def append(db: sa.Connection, session_id: int, *added: LogEntry) -> None:
    """The session's row is locked from here on, so entries commit in the order of their numbers."""
    if not added:
        return
    now = time.time()
    counting = sessions.update().where(sessions.c.id == session_id).returning(sessions.c.last_entry)
    last = db.execute(counting.values(last_entry=sessions.c.last_entry + len(added), active_at=now)).scalar_one()
    rows = [
        {"session_id": session_id, "number": number, "at": now, "kind": entry.kind, "entry": redacted_json(entry)}
        for number, entry in enumerate(added, last - len(added) + 1)
    ]
    db.execute(entries.insert(), rows)


def read(db: sa.Connection, session_id: int, after: int = 0, limit: int = 1000) -> list[LogRecord]:
    """The entries that follow the one numbered `after`, oldest first."""
    query = sa.select(entries).where(entries.c.session_id == session_id, entries.c.number > after)
    rows = db.execute(query.order_by(entries.c.number).limit(limit))
    return [LogRecord(row.number, row.at, _DECODER.decode(row.entry)) for row in rows]
