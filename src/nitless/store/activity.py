"""Reviews, sessions and skips as one list, newest first."""

import heapq
from collections.abc import Callable, Iterator
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct

from nitless.core.pulls import RepoRef
from nitless.core.sessions import Session
from nitless.store import reviews
from nitless.store.reviews import Review
from nitless.store.schema import from_row
from nitless.store.sessions import session_of, sessions
from nitless.store.sight import Sight, seen
from nitless.store.trail import decisions, events

Kind = Literal["review", "session", "skip"]
KINDS: tuple[Kind, ...] = ("review", "session", "skip")

_NOT_FOR_US = ("nothing_to_do", "unknown_event")
_MOST_LISTENERS = 10


class Skip(Struct, frozen=True):
    id: int  # Of its event.
    created_at: float
    site: str
    repo: str
    number: int | None
    is_pull: bool | None
    title: str | None
    actor: str | None
    kind: str
    listener: str
    reason: str
    detail: str


class Item(Struct, frozen=True):
    kind: Kind
    it: Review | Session | Skip


class Wanted(Struct, frozen=True, kw_only=True):
    """`words` are looked for in titles, names, logins and reasons. `before` has the last id of each kind shown."""

    sight: Sight
    kinds: tuple[Kind, ...] = KINDS
    states: tuple[str, ...] = ()
    number: int | None = None
    words: str = ""
    before: dict[Kind, int] = {}


def repositories(db: sa.Connection) -> set[RepoRef]:
    """All that we have heard of. It hops along each index, so it takes a step for a repository and not for a row."""
    found = set()
    for table in (events, reviews.reviews, sessions):
        site = ""
        while site := db.scalar(sa.select(sa.func.min(table.c.site)).where(table.c.site > site)) or "":
            first = sa.select(sa.func.min(table.c.repo).label("repo")).where(table.c.site == site)
            names = first.cte(recursive=True)
            following = first.where(table.c.repo > names.c.repo).correlate(names).scalar_subquery()
            names = names.union_all(sa.select(following).select_from(names).where(names.c.repo.is_not(None)))
            found |= {RepoRef(site, name) for name in db.scalars(sa.select(names)) if name}
    return found


def page(db: sa.Connection, wanted: Wanted, size: int) -> tuple[list[Item], dict[Kind, int] | None]:
    """The items, and the `before` of the next page if there is one."""
    readers: dict[Kind, Callable[[sa.Connection, Wanted, int], Iterator[Review | Session | Skip]]] = {
        "review": _reviews,
        "session": _sessions,
        "skip": _skips,
    }
    sources = [[Item(kind, it) for it in readers[kind](db, wanted, size + _MOST_LISTENERS)] for kind in wanted.kinds]
    items: list[Item] = []
    before = dict(wanted.before)
    for item in heapq.merge(*sources, key=lambda item: -item.it.created_at):
        if len(items) >= size and before.get(item.kind) != item.it.id:  # The skips of one event stay together.
            return items, before
        items.append(item)
        before[item.kind] = item.it.id
    return items, None


def _reviews(db: sa.Connection, wanted: Wanted, limit: int) -> Iterator[Review]:
    table = reviews.reviews.c
    where = [
        seen(reviews.reviews, wanted.sight),
        _holds(db, wanted, table.title, table.repo, table.author, table.reason),
    ]
    where += [table.state.in_(wanted.states)] if wanted.states else []
    where += [table.number == wanted.number] if wanted.number else []
    yield from reviews.page(db, *where, before=wanted.before.get("review"), limit=limit)


def _sessions(db: sa.Connection, wanted: Wanted, limit: int) -> Iterator[Session]:
    """Their titles are in no column, so those are searched here."""
    where = [seen(sessions, wanted.sight), sessions.c.id < wanted.before.get("session", 2**62)]
    where += [sessions.c.state.in_(wanted.states)] if wanted.states else []
    query = sa.select(sessions).where(*where).order_by(sessions.c.id.desc())
    with db.execute(query.execution_options(yield_per=200)) as rows:
        for session in map(session_of, rows):
            numbers = [topic.number for topic in (session.topic, session.pull) if topic]
            text = f"{session.title}\n{session.repo.name}\n{session.started_by.login}".lower()
            if wanted.words.lower() in text and wanted.number in (None, *numbers):
                yield session
                if not (limit := limit - 1):
                    return


def _skips(db: sa.Connection, wanted: Wanted, limit: int) -> Iterator[Skip]:
    if wanted.states and "skipped" not in wanted.states:
        return
    event, decision = events.c, decisions.c
    where = [seen(events, wanted.sight), _holds(db, wanted, event.title, event.repo, event.actor, decision.reason)]
    where += [~decision.acted, decision.reason.not_in(_NOT_FOR_US), event.repo.is_not(None)]
    where += [event.id < wanted.before.get("skip", 2**62), *([event.number == wanted.number] if wanted.number else [])]
    about = (event.site, event.repo, event.number, event.is_pull, event.title, event.actor, event.kind)
    columns = (event.id, event.received_at.label("created_at"), *about, decision.listener, decision.reason)
    query = sa.select(*columns, decision.detail).join_from(events, decisions).where(*where)
    yield from (from_row(row, Skip) for row in db.execute(query.order_by(event.id.desc()).limit(limit)))


def _holds(db: sa.Connection, wanted: Wanted, *columns: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    if not wanted.words:
        return sa.true()
    # SQLite's LIKE ignores the case of ASCII already, and faster than `lower` would.
    contains = "contains" if db.dialect.name == "sqlite" else "icontains"
    return sa.or_(*(getattr(column, contains)(wanted.words, autoescape=True) for column in columns))
