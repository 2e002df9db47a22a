"""Sessions, and the issues, pull requests and chat threads that lead to them."""

import time
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.events import Topic
from nitless.core.pulls import RepoRef
from nitless.core.secrets import redacted_json
from nitless.core.sessions import FORGE, Session
from nitless.store.schema import Id, SafeText, insert, metadata, of_repo, repo_columns

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("usd", sa.Double, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("active_at", sa.Double, nullable=False),
    sa.Column("last_entry", sa.BigInteger, nullable=False),
    sa.Column("details", sa.LargeBinary, nullable=False),  # The fields that nothing is looked up by.
    sa.Index("ix_sessions_repo", "site", "repo", "id"),
    sa.Index("ix_sessions_state", "state", "active_at"),
    sqlite_autoincrement=True,
)
_COLUMNS = ("state", "usd", "created_at", "active_at", "last_entry")


def session_column(**options: Any) -> sa.Column[int]:
    return sa.Column("session_id", Id, sa.ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False, **options)


links = sa.Table(
    "session_links",
    metadata,
    sa.Column("door", sa.Text, primary_key=True),
    sa.Column("key", SafeText, primary_key=True),
    session_column(index=True),
    sa.Column("seen", sa.BigInteger, nullable=False),
)


class Link(Struct, frozen=True):
    """Ties an issue, pull request or chat thread to a session.

    `door` is its origin: the forge or a chat platform. `seen` is the last log entry that was shown there.
    """

    door: str
    key: str
    session_id: int
    seen: int = 0


def add(db: sa.Connection, session: Session) -> Session:
    session = msgspec.structs.replace(session, created_at=time.time(), active_at=time.time())
    session_id = db.scalar(sessions.insert().returning(sessions.c.id), _row(session))
    return msgspec.structs.replace(session, id=session_id)


def get(db: sa.Connection, session_id: int, *, lock: bool = False) -> Session | None:
    """With `lock`, nobody else changes the session until the transaction ends."""
    query = sa.select(sessions).where(sessions.c.id == session_id)
    row = db.execute(query.with_for_update(key_share=True) if lock else query).first()
    return session_of(row) if row else None


def locked(db: sa.Connection, session_id: int) -> Session:
    if (session := get(db, session_id, lock=True)) is None:
        raise LookupError(f"There is no session {session_id}.")
    return session


def change(db: sa.Connection, session_id: int, **fields: Any) -> Session:
    session = msgspec.structs.replace(locked(db, session_id), **fields)
    db.execute(sessions.update().where(sessions.c.id == session_id), _row(session))
    return session


def session_of(row: sa.Row[Any]) -> Session:
    session = msgspec.json.decode(row.details, type=Session)
    return msgspec.structs.replace(session, id=row.id, **{name: getattr(row, name) for name in _COLUMNS})


def repositories_with_idle(db: sa.Connection) -> list[RepoRef]:
    query = sa.select(sessions.c.site, sessions.c.repo).where(sessions.c.state == "idle").distinct()
    return [RepoRef(row.site, row.repo) for row in db.execute(query)]


def idle_since(db: sa.Connection, repo: RepoRef, before: float, limit: int = 100) -> list[int]:
    query = sa.select(sessions.c.id).where(sessions.c.state == "idle", sessions.c.active_at < before)
    return list(db.scalars(query.where(of_repo(sessions, repo)).limit(limit)))


def count_by_state(db: sa.Connection) -> dict[str, int]:
    query = sa.select(sessions.c.state, sa.func.count().label("number")).group_by(sessions.c.state)
    return dict.fromkeys(("idle", "working", "closed"), 0) | {row.state: row.number for row in db.execute(query)}


def link(db: sa.Connection, session_id: int, origin: str, key: str) -> None:
    """A key that is already linked keeps its first session."""
    row = {"door": origin, "key": key, "session_id": session_id, "seen": 0}
    db.execute(insert(db, links).on_conflict_do_nothing(), row)


def link_topic(db: sa.Connection, session_id: int, topic: Topic) -> None:
    link(db, session_id, FORGE, topic_key(topic))


def linked(db: sa.Connection, origin: str, key: str) -> Session | None:
    row = db.execute(sa.select(sessions).join(links).where(links.c.door == origin, links.c.key == key)).first()
    return session_of(row) if row else None


def on_topic(db: sa.Connection, topic: Topic) -> Session | None:
    return linked(db, FORGE, topic_key(topic))


def topic_key(topic: Topic) -> str:
    return f"{str(topic.repo).lower()} {'pull' if topic.is_pull else 'issue'} {topic.number}"


def branch_key(repo: RepoRef, branch: str) -> str:
    return f"{str(repo).lower()} branch {branch}"


def mark_seen(db: sa.Connection, origin: str, key: str, number: int) -> None:
    db.execute(
        links.update().where(links.c.door == origin, links.c.key == key, links.c.seen < number).values(seen=number)
    )


def _row(session: Session) -> dict[str, object]:
    columns = {name: getattr(session, name) for name in _COLUMNS}
    return {**repo_columns(session.repo), **columns, "details": redacted_json(session)}
