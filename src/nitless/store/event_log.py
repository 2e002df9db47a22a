"""Every event that reached us, and what was decided about it."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.events import (
    CiStarted,
    Commented,
    Event,
    PullPushed,
    ReviewSubmitted,
    Topic,
    WebhookDelivery,
    actor_of,
    repo_of,
    topic_of,
)
from nitless.core.pulls import User
from nitless.core.secrets import redact
from nitless.core.text import clip
from nitless.store.schema import Id, Prose, SafeText, from_row, insert_if_new, metadata, of_given_repo, repo_columns

_HAS_PAYLOAD = sa.text("payload IS NOT NULL")

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("identity", sa.Text, nullable=False, unique=True),
    sa.Column("received_at", sa.Double, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText),
    sa.Column("number", sa.BigInteger),
    sa.Column("is_pull", sa.Boolean),
    sa.Column("title", Prose),
    sa.Column("actor", SafeText),
    sa.Column("actor_is_bot", sa.Boolean),
    sa.Column("head", SafeText),
    sa.Column("payload", sa.LargeBinary),  # It may quote code, so it is erased before the row is.
    sa.Index("ix_events_topic", "site", "repo", "number", "id"),
    sa.Index("ix_events_repo", "site", "repo", "id"),
    sa.Index("ix_events_with_payload", "received_at", sqlite_where=_HAS_PAYLOAD, postgresql_where=_HAS_PAYLOAD),
    sqlite_autoincrement=True,
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("event_id", Id, sa.ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("listener", sa.Text, primary_key=True),
    sa.Column("decided_at", sa.Double, nullable=False, index=True),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("detail", Prose, nullable=False),
    sa.Column("acted", sa.Boolean, nullable=False),
    sa.Column("is_request", sa.Boolean, nullable=False),
    sa.Column("review_id", Id),
    sa.Index("ix_decisions_reason", "reason", "event_id"),
)

_GET = sa.select(events).where(events.c.id == sa.bindparam("id"), events.c.payload.is_not(None))
_DECIDED = sa.select(decisions.c.listener).where(decisions.c.event_id == sa.bindparam("id"))
# Run a statement that has this condition with `_topic_columns`.
_ABOUT = sa.and_(of_given_repo(events), *(events.c[name] == sa.bindparam(name) for name in ("number", "is_pull")))
_LATER = (of_given_repo(events), events.c.id > sa.bindparam("id"), events.c.kind == sa.bindparam("kind"))
_NEWEST = sa.select(sa.func.coalesce(sa.func.max(events.c.id), sa.bindparam("id")))
_BACKLOG = sa.select(
    *(each.scalar_subquery() for each in (sa.select(sa.func.count()).where(*_LATER), _NEWEST.where(_ABOUT), _NEWEST))
)
_PUSHER = (
    sa.select(events.c.actor, events.c.actor_is_bot)
    .where(_ABOUT, events.c.kind == PullPushed.__struct_config__.tag, events.c.head.startswith(sa.bindparam("head")))
    .order_by(events.c.id.desc())
    .limit(1)
)


class Decision(Struct, frozen=True):
    """What one listener did with an event: a skip, unless `acted`.

    `reason` is a code, and `detail` its message. One that `is_request` counts toward its actor's hourly limit.
    """

    reason: str
    detail: str = ""
    acted: bool = False
    is_request: bool = False
    review_id: int | None = None


class StoredEvent(Struct, frozen=True):
    """An event with its row id and the time that it arrived."""

    id: int
    site: str
    received_at: float
    event: Event


class EventSummary(Struct, frozen=True):
    """An event and its decision, for a list. `decision` is None until the event's job has run."""

    event_id: int
    received_at: float
    kind: str
    actor: str | None
    head: str | None
    decision: Decision | None


def probe(db: sa.Connection) -> None:
    """Store a row of a delivery's size and delete it again. This fails wherever storing a delivery would."""
    row = {"id": -1, "identity": "probe", "received_at": time.time(), "kind": "", "site": ""}
    db.execute(events.insert(), row | {"payload": os.urandom(32_000)})
    db.execute(events.delete().where(events.c.id == -1))


def add(db: sa.Connection, site: str, delivery: WebhookDelivery) -> int | None:
    """None if we have it already."""
    event = delivery.event
    repo, topic, actor = repo_of(event), topic_of(event), actor_of(event)
    row = {
        "identity": _identity(site, delivery),
        "received_at": time.time(),
        "kind": event.kind,
        "site": site,
        "repo": repo and clip(repo.name.lower(), 500),
        "number": topic and topic.number,
        "is_pull": topic and topic.is_pull,
        "title": topic and clip(topic.title, 300),
        "actor": actor and actor.login,
        "actor_is_bot": actor and actor.is_bot,
        "head": getattr(event, "head", None),
        "payload": msgspec.json.encode(_masked(event)),
    }
    event_id: int | None = db.scalar(insert_if_new(db, events).returning(events.c.id), row)
    return event_id


def get(db: sa.Connection, event_id: int) -> StoredEvent | None:
    """None once its payload is erased."""
    row = db.execute(_GET, {"id": event_id}).first()
    return StoredEvent(row.id, row.site, row.received_at, msgspec.json.decode(row.payload, type=Event)) if row else None


def decide(db: sa.Connection, event_id: int, listener: str, decision: Decision) -> None:
    """A listener's first decision stands."""
    row = {"event_id": event_id, "listener": listener, "decided_at": time.time(), **msgspec.structs.asdict(decision)}
    db.execute(insert_if_new(db, decisions), row)


def decided_listeners(db: sa.Connection, event_id: int) -> set[str]:
    return set(db.scalars(_DECIDED, {"id": event_id}))


def erase_payload(db: sa.Connection, event_id: int) -> None:
    db.execute(events.update().where(events.c.id == event_id).values(payload=None))


def recent_events(db: sa.Connection, topic: Topic, limit: int = 500) -> Sequence[EventSummary]:
    """The latest, oldest first."""
    query = sa.select(events.outerjoin(decisions)).where(_ABOUT).order_by(events.c.id.desc()).limit(limit)
    return [
        EventSummary(
            row.id, row.received_at, row.kind, row.actor, row.head, from_row(row, Decision) if row.reason else None
        )
        for row in reversed(db.execute(query, _topic_columns(topic)).all())
    ]


def has_similar(db: sa.Connection, event: Event, start: float, end: float) -> bool:
    """Whether an event of the same kind, topic and actor was received between these times."""
    topic, actor = topic_of(event), actor_of(event)
    if not (topic and actor):
        return False
    alike = (_ABOUT, events.c.kind == event.kind, events.c.actor == actor.login)
    exists = sa.exists().where(*alike, events.c.received_at.between(start, end))
    return bool(db.scalar(sa.select(exists), _topic_columns(topic)))


class Backlog(Struct, frozen=True):
    """What was stored after one event: a count, and the ids of the newest event on its topic and overall."""

    later: int  # How many of its kind the repository has had since.
    newest_of_topic: int
    newest: int


def backlog(db: sa.Connection, stored: StoredEvent, topic: Topic) -> Backlog:
    return Backlog(*db.execute(_BACKLOG, {**_topic_columns(topic), "id": stored.id, "kind": stored.event.kind}).one())


def pusher_of(db: sa.Connection, topic: Topic, head: str) -> User | None:
    row = db.execute(_PUSHER, {**_topic_columns(topic), "head": head[:12]}).first()
    return User(row.actor, row.actor_is_bot) if row else None


def last_reason(db: sa.Connection, topic: Topic, listener: str, ignoring: str) -> str | None:
    """A listener's reason for the latest event with a head. A comment has none, and changes nothing to review."""
    query = sa.select(decisions.c.reason).join(events).order_by(events.c.id.desc()).limit(1)
    relevant = (decisions.c.listener == listener, decisions.c.reason != ignoring, events.c.head.is_not(None))
    row = db.execute(query.where(_ABOUT, *relevant), _topic_columns(topic)).first()
    return row.reason if row else None


def requests_since(db: sa.Connection, site: str, login: str, since: float) -> dict[str, int]:
    """How many of a user's requests ended in each reason."""
    # With a join, SQLite would walk every event of the site.
    theirs = sa.exists().where(events.c.id == decisions.c.event_id, events.c.site == site, events.c.actor == login)
    recent = sa.select(decisions.c.reason).where(decisions.c.is_request, decisions.c.decided_at > since, theirs)
    return Counter(db.scalars(recent))


def _masked(event: Event) -> Event:
    """Only what people wrote is masked. Names and ids must stay as they are."""
    names = ("body", "unconfirmed_body")
    changes: dict[str, Any] = {name: redact(text) for name in names if (text := getattr(event, name, None))}
    if topic := topic_of(event):
        changes["topic"] = replace(topic, title=redact(topic.title))
    if isinstance(event, Commented):
        changes["comment"] = replace(event.comment, body=redact(event.comment.body))
    return replace(event, **changes)


def _topic_columns(topic: Topic) -> dict[str, object]:
    return {**repo_columns(topic.repo), "number": topic.number, "is_pull": topic.is_pull}


def _identity(site: str, delivery: WebhookDelivery) -> str:
    """A new comment or review is one event, whether a webhook, a replay with a new id or polling brings it."""
    event = delivery.event
    parts: tuple[object, ...] = (site, delivery.id)
    if isinstance(event, Commented) and event.action in ("created", "altered"):
        topic = event.topic
        parts = (site, topic.repo.name.lower(), topic.number, topic.is_pull, event.comment.inline, event.comment.id)
    elif isinstance(event, ReviewSubmitted) and event.review_id:
        parts = (site, event.topic.repo.name.lower(), event.topic.number, event.kind, event.review_id)
    elif isinstance(event, CiStarted):  # Our own status makes a finished pipeline start again.
        parts = (site, event.repo.name.lower(), event.kind, event.step)
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:40]
