"""Reviews, sessions and skips as one list, newest first."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct

from nitless.core.pulls import RepoRef
from nitless.core.sessions import Session
from nitless.store import reviews
from nitless.store.event_log import decisions, events
from nitless.store.reviews import ReviewRow
from nitless.store.schema import from_row
from nitless.store.sessions import session_of, sessions
from nitless.store.visibility import VisibleRepos, is_visible

ActivityKind = Literal["review", "session", "skip"]
KINDS: tuple[ActivityKind, ...] = ("review", "session", "skip")
Condition = sa.ColumnElement[bool]

_HIDDEN_REASONS = ("nothing_to_do", "unknown_event")
_MAX_LISTENERS = 10


class SkippedEvent(Struct, frozen=True):
    """An event that started nothing, and why."""

    id: int  # Of its event.
    created_at: float
    site: str
    repo: str
    number: int | None
    is_pull: bool | None
    title: str | None
    actor: str | None
    kind: str
    reason: str
    detail: str


class ActivityItem(Struct, frozen=True):
    """One row of the activity list."""

    kind: ActivityKind
    it: ReviewRow | Session | SkippedEvent


class ActivityFilter(Struct, frozen=True, kw_only=True):
    """What to list. Each of `words` must be in titles, names, logins and reasons.

    `before` has the last id of each kind already shown.
    """

    visible_repos: VisibleRepos
    kinds: tuple[ActivityKind, ...] = KINDS
    states: tuple[str, ...] = ()
    number: int | None = None
    words: str = ""
    event_labels: dict[str, str] = {}  # What the page calls each kind of event.
    before: dict[ActivityKind, int] = {}


class _Window(Struct, frozen=True):
    """The matches in one table from the id `start` up. `horizon` is the time of the next older row, or 0."""

    items: list[ActivityItem]
    start: int
    horizon: float


def repositories(db: sa.Connection) -> set[RepoRef]:
    """Every repository with any activity. It jumps along each index, with one query per repository, not per row."""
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


def page(
    db: sa.Connection, wanted: ActivityFilter, size: int
) -> tuple[list[ActivityItem], dict[ActivityKind, int] | None]:
    """The items, and the `before` of the next page if there may be one.

    Only a window of each table is read, so a search takes as long with any history. A page can thus come up short.
    """
    kinds = [kind for kind in wanted.kinds if kind != "skip" or "skipped" in (wanted.states or ["skipped"])]
    windows = {kind: _window(db, kind, wanted, size + _MAX_LISTENERS) for kind in kinds}
    horizon = max((window.horizon for window in windows.values()), default=0)
    items: list[ActivityItem] = []
    before = dict(wanted.before)
    for item in heapq.merge(*(window.items for window in windows.values()), key=lambda item: -item.it.created_at):
        is_full = len(items) >= size and before.get(item.kind) != item.it.id  # The skips of one event stay together.
        if is_full or item.it.created_at < horizon:
            return items, before | _passed(windows, before)
        items.append(item)
        before[item.kind] = item.it.id
    if not horizon:
        return items, None
    return items, before | _passed(windows, before)


def _passed(windows: dict[ActivityKind, _Window], before: dict[ActivityKind, int]) -> dict[ActivityKind, int]:
    """Where the next page starts for each kind whose window has nothing left to show, so that it is not read again."""
    return {
        kind: window.start
        for kind, window in windows.items()
        if not window.items or window.items[-1].it.id == before.get(kind)
    }


def _window(db: sa.Connection, kind: ActivityKind, wanted: ActivityFilter, limit: int) -> _Window:
    read, at, length = _SOURCES[kind]
    ids = at.table.c.id
    end = wanted.before.get(kind) or (db.scalar(sa.select(sa.func.max(ids))) or 0) + 1
    start = max(end - length, 1)
    items = [ActivityItem(kind, it) for it in read(db, wanted, sa.and_(ids >= start, ids < end), limit)]
    times = [item.it.created_at for item in items]  # Workers' clocks differ, so these need not be in order.
    if len(items) == limit:
        return _Window(items, items[-1].it.id, min(times))
    older = db.execute(sa.select(ids, at).where(ids < start).order_by(ids.desc()).limit(1)).first()
    return _Window(items, older[0] + 1, min([older[1], *times])) if older else _Window(items, 1, 0)


def _reviews(db: sa.Connection, wanted: ActivityFilter, within: Condition, limit: int) -> Iterator[ReviewRow]:
    table = reviews.reviews.c
    where = [within, _matches_words(db, wanted, table.title, table.repo, table.author, table.reason, table.state)]
    where += [table.state.in_(wanted.states)] if wanted.states else []
    where += [table.number == wanted.number] if wanted.number else []
    yield from reviews.page(db, *where, is_visible(reviews.reviews, wanted.visible_repos), limit=limit)


def _sessions(db: sa.Connection, wanted: ActivityFilter, within: Condition, limit: int) -> Iterator[Session]:
    """Titles are not in a column of their own, so they are searched here in Python."""
    where = [
        within,
        is_visible(sessions, wanted.visible_repos),
        *([sessions.c.state.in_(wanted.states)] if wanted.states else []),
    ]
    query = sa.select(sessions).where(*where).order_by(sessions.c.id.desc())
    rows = db.execute(query if wanted.words or wanted.number else query.limit(limit)).all()

    def matches(session: Session) -> bool:
        numbers = [topic.number for topic in (session.topic, session.pull) if topic]
        text = f"{session.title}\n{session.repo.name}\n{session.started_by.login}".lower()
        return all(word in text for word in wanted.words.lower().split()) and wanted.number in (None, *numbers)

    return islice(filter(matches, map(session_of, rows)), limit)


def _skips(db: sa.Connection, wanted: ActivityFilter, within: Condition, limit: int) -> Iterator[SkippedEvent]:
    event, decision = events.c, decisions.c
    where = [within, ~decision.acted, decision.reason.not_in(_HIDDEN_REASONS), event.repo.is_not(None)]
    where += [event.number == wanted.number] if wanted.number else []
    kind = sa.case(wanted.event_labels, value=event.kind, else_=event.kind) if wanted.event_labels else event.kind
    where += [
        _matches_words(db, wanted, event.title, event.repo, event.actor, kind, decision.reason, decision.detail),
        is_visible(events, wanted.visible_repos),
    ]
    about = (event.site, event.repo, event.number, event.is_pull, event.title, event.actor, event.kind)
    columns = (event.id, event.received_at.label("created_at"), *about, decision.reason, decision.detail)
    query = sa.select(*columns).join_from(events, decisions).where(*where)
    yield from (from_row(row, SkippedEvent) for row in db.execute(query.order_by(event.id.desc()).limit(limit)))


def _matches_words(db: sa.Connection, wanted: ActivityFilter, *columns: sa.ColumnElement[str]) -> Condition:
    def has(column: sa.ColumnElement[str], word: str) -> Condition:
        if not word.isascii():  # LIKE ignores case only for ASCII in SQLite, and in Postgres under the C locale.
            cases = ("|".join(map(re.escape, sorted({char, char.lower(), char.upper()}))) for char in word)
            return column.regexp_match("".join(f"(?:{each})" for each in cases))
        # SQLite's LIKE ignores the case of ASCII already, and faster than `lower` would.
        contains = column.contains if db.dialect.name == "sqlite" else column.icontains
        return contains(word, autoescape=True)

    return sa.and_(sa.true(), *(sa.or_(*(has(column, word) for column in columns)) for word in wanted.words.split()))


_Reader = Callable[[sa.Connection, ActivityFilter, Condition, int], Iterator[ReviewRow | Session | SkippedEvent]]
# For each kind: its reader, its time column, and the number of rows in a window.
_SOURCES: dict[ActivityKind, tuple[_Reader, sa.Column[float], int]] = {
    "review": (_reviews, reviews.reviews.c.created_at, 10_000),
    "session": (_sessions, sessions.c.created_at, 1000),
    "skip": (_skips, events.c.received_at, 20_000),
}
