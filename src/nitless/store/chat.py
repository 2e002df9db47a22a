"""Which worker serves each chat platform, what it has posted, and the replies that are still to post."""

import time
from collections.abc import Collection

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.sessions import TurnEnded, TurnStarted
from nitless.store.database import lock
from nitless.store.schema import SafeText, from_row, insert, metadata
from nitless.store.session_log import entries
from nitless.store.sessions import Link, links, sessions
from nitless.store.workers import workers

platforms = sa.Table(
    "chat_doors",
    metadata,
    sa.Column("door", sa.Text, primary_key=True),
    sa.Column("worker", sa.Text, nullable=False),
    sa.Column("first_at", sa.Double, nullable=False),
    sa.Column("up_since", sa.Double, nullable=False, server_default="0"),
    sa.Column("up_until", sa.Double, nullable=False, server_default="0"),
    sa.Column("heard_until", sa.Double, nullable=False, server_default="0"),
)

posts = sa.Table(
    "chat_posts",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("door", "place", "key")),
    sa.Column("message_id", sa.Text),  # None from just before the post until it is known to have been made.
    sa.Column("at", sa.Double, nullable=False),
)

replies = sa.Table(
    "chat_replies",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("door", "key")),
    *(sa.Column(name, SafeText, nullable=False) for name in ("channel", "root", "text")),
    sa.Column("at", sa.Double, nullable=False),
)


class PendingReply(Struct, frozen=True):
    """A chat reply that is waiting to be posted, and belongs in no session's log."""

    door: str
    key: str
    channel: str
    root: str
    text: str


class ChatTurn(Struct, frozen=True):
    """A turn as a chat thread shows it. `first` is the number of the log entry that began it."""

    number: int
    model: str
    first: int


class ReadPosition(Struct, frozen=True):
    """How far a chat platform has been read.

    Some worker has been up at every moment since `up_since`. Messages sent up to `heard_until` are handled.
    """

    up_since: float
    heard_until: float


def claim_platform(db: sa.Connection, platform: str, worker: str, up_since: float) -> float | None:
    """Gives the time when this chat was first served, or None while another worker serves it."""
    lock(db, f"chat {platform}")
    alive = sa.select(workers.c.id).where(~workers.c.is_gone)
    statement = insert(db, platforms).values(door=platform, worker=worker, first_at=time.time())
    is_free = (platforms.c.worker == worker) | platforms.c.worker.not_in(alive)
    claim = statement.on_conflict_do_update(index_elements=["door"], set_={"worker": worker}, where=is_free)
    first_at: float | None = db.execute(claim.returning(platforms.c.first_at)).scalar()
    _record_uptime(db, platform, up_since)
    return first_at


def _record_uptime(db: sa.Connection, platform: str, up_since: float) -> None:
    """Extends the recorded period of uptime if this worker's overlaps it. After a gap, a new period starts."""
    overlaps = (platforms.c.up_since <= up_since) & (up_since <= platforms.c.up_until)
    span = {"up_since": sa.case((overlaps, platforms.c.up_since), else_=up_since), "up_until": time.time()}
    db.execute(platforms.update().where(platforms.c.door == platform).values(span))


def read_position(db: sa.Connection, platform: str) -> ReadPosition:
    return from_row(db.execute(sa.select(platforms).where(platforms.c.door == platform)).one(), ReadPosition)


def advance_read_position(db: sa.Connection, platform: str, sent_at: float) -> None:
    db.execute(
        platforms.update()
        .where(platforms.c.door == platform, platforms.c.heard_until < sent_at)
        .values(heard_until=sent_at)
    )


def sessions_with_new_entries(db: sa.Connection, platform: str, since: float, unlinked_since: float) -> dict[int, int]:
    """The last entry of each session, active since then, whose thread is behind or missing."""
    threads = sessions.outerjoin(links, (links.c.session_id == sessions.c.id) & (links.c.door == platform))
    query = sa.select(sessions.c.id, sessions.c.last_entry).select_from(threads)
    # Naming every state lets the query use the index.
    is_recent = sessions.c.state.in_(("idle", "working", "closed")) & (sessions.c.active_at >= since)
    is_missing = links.c.seen.is_(None) & (sessions.c.active_at >= unlinked_since)
    rows = db.execute(query.where(is_recent, is_missing | (links.c.seen < sessions.c.last_entry)))
    return {row.id: row.last_entry for row in rows}


def thread_of(db: sa.Connection, platform: str, session_id: int) -> Link | None:
    row = db.execute(sa.select(links).where(links.c.door == platform, links.c.session_id == session_id)).first()
    return from_row(row, Link) if row else None


def open_threads(db: sa.Connection, platform: str) -> list[str]:
    """The keys of the threads whose sessions are not closed."""
    query = sa.select(links.c.key).join(sessions, links.c.session_id == sessions.c.id)
    return list(db.scalars(query.where(links.c.door == platform, sessions.c.state != "closed")))


def move_thread(db: sa.Connection, link: Link) -> None:
    db.execute(links.delete().where(links.c.door == link.door, links.c.session_id == link.session_id))
    db.execute(insert(db, links).on_conflict_do_nothing(), msgspec.structs.asdict(link))


def logged_before(db: sa.Connection, session_id: int, moment: float) -> int:
    """The number of the session's last entry before `moment`, or 0."""
    query = sa.select(sa.func.max(entries.c.number)).where(entries.c.session_id == session_id, entries.c.at < moment)
    return db.scalar(query) or 0


def turn_at(db: sa.Connection, session_id: int, number: int) -> ChatTurn | None:
    """The turn that was running once entry `number` was logged. A queued turn may be withdrawn while it runs."""
    marks = sa.select(entries.c.number, entries.c.entry).where(
        entries.c.session_id == session_id,
        entries.c.number <= number,
        entries.c.kind.in_(("turn_started", "turn_ended")),
    )
    turn, ended = None, set()
    for row in db.execute(marks.order_by(entries.c.number.desc()).limit(100)).all():
        mark = msgspec.json.decode(row.entry, type=TurnStarted | TurnEnded)
        if isinstance(mark, TurnEnded):
            ended.add(mark.turn)
        elif mark.turn in ended or (turn and turn.number != mark.turn):
            break
        else:
            turn = ChatTurn(mark.turn, mark.model, row.number)
    return turn


def posted(db: sa.Connection, platform: str, place: str, key: str) -> str | None:
    return db.execute(sa.select(posts.c.message_id).where(_posts_in(platform, place), posts.c.key == key)).scalar()


def unconfirmed_posts(db: sa.Connection, platform: str, place: str) -> dict[str, float]:
    """The posts that may or may not have been made, by key, with the time when each was begun."""
    rows = db.execute(sa.select(posts).where(_posts_in(platform, place), posts.c.message_id.is_(None)))
    return {row.key: row.at for row in rows}


def begin_post(db: sa.Connection, platform: str, place: str, key: str) -> None:
    db.execute(
        insert(db, posts).on_conflict_do_nothing(), {"door": platform, "place": place, "key": key, "at": time.time()}
    )


def confirm_post(db: sa.Connection, platform: str, place: str, key: str, candidates: Collection[str]) -> None:
    """Gives an unconfirmed post the last candidate id that no other post has. With none, it was never made."""
    others = sa.select(posts.c.message_id).where(_posts_in(platform, place), posts.c.key != key)
    taken = set(db.scalars(others.where(posts.c.message_id.in_(candidates))))
    if free := [candidate for candidate in candidates if candidate not in taken]:
        db.execute(posts.update().where(_posts_in(platform, place), posts.c.key == key).values(message_id=free[-1]))
    else:
        db.execute(posts.delete().where(_posts_in(platform, place), posts.c.key == key))


def add_reply(db: sa.Connection, reply: PendingReply) -> None:
    db.execute(insert(db, replies).on_conflict_do_nothing(), {**msgspec.structs.asdict(reply), "at": time.time()})


def waiting_replies(db: sa.Connection, platform: str) -> list[PendingReply]:
    rows = db.execute(sa.select(replies).where(replies.c.door == platform).order_by(replies.c.at))
    return [from_row(row, PendingReply) for row in rows]


def drop_reply(db: sa.Connection, reply: PendingReply) -> None:
    db.execute(replies.delete().where(replies.c.door == reply.door, replies.c.key == reply.key))


def forget(db: sa.Connection, before: float) -> None:
    for table in (posts, replies):
        db.execute(table.delete().where(table.c.at < before))


def _posts_in(platform: str, place: str) -> sa.ColumnElement[bool]:
    return (posts.c.door == platform) & (posts.c.place == place)
