"""History is stored by repository name. The forge's id tells when that name changes or passes to another one."""

import secrets
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.store import remembered, sessions
from nitless.store.audit import audit
from nitless.store.event_log import events
from nitless.store.findings import findings
from nitless.store.overrides import FORMER, overrides
from nitless.store.reviews import reviews
from nitless.store.schema import SafeText, insert, metadata, of_given_repo, of_repo, repo_columns
from nitless.store.session_prompts import prompts
from nitless.store.spend import charges
from nitless.store.stats import daily_totals

_SETTINGS = (overrides, remembered.remembered_rules)

repository_ids = sa.Table(
    "repository_ids",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("repo", SafeText, primary_key=True),
    sa.Column("forge_id", SafeText, nullable=False),
)
_other = repository_ids.alias()
_OVERRIDES_OF_ANY_NAME = (
    sa.select(overrides.c.name, overrides.c.value)
    .where(of_given_repo(repository_ids))
    .where(_other.c.site == repository_ids.c.site, _other.c.forge_id == repository_ids.c.forge_id)
    .where(overrides.c.site == _other.c.site, overrides.c.repo == _other.c.repo)
)


def record(db: sa.Connection, repo: RepoRef, forge_id: str) -> Literal["new", "same", "replaced"]:
    """How the id compares with the one that this name had until now.

    A replaced repository may only have been renamed, so its settings are kept under its id, for `follow_rename`.
    """
    row = {**repo_columns(repo), "forge_id": forge_id}
    if db.scalar(insert(db, repository_ids).on_conflict_do_nothing().returning(repository_ids.c.repo), row):
        return "new"
    other, former = (of_repo(repository_ids, repo), repository_ids.c.forge_id != forge_id), _former_name(repo)
    if not db.execute(repository_ids.update().where(*other).values(repo=former.name)).rowcount:
        return "same"
    db.execute(repository_ids.insert(), row)
    for table in _SETTINGS:
        db.execute(table.update().where(of_repo(table, repo)).values(repo=former.name))
    return "replaced"


def follow_rename(db: sa.Connection, repo: RepoRef, forge_id: str) -> None:
    """Moves a repository's settings and remembered rules from its earlier names. Those under this name win."""
    name = repo.name.lower()
    for old in _other_names(db, repo, forge_id):
        for table in _SETTINGS:
            taken = list(db.scalars(sa.select(table.c.name).where(of_repo(table, repo))))
            db.execute(table.update().where(of_repo(table, old), table.c.name.not_in(taken)).values(repo=name))
            db.execute(table.delete().where(of_repo(table, old)))


def overrides_of_any_name(db: sa.Connection, repo: RepoRef) -> dict[str, Any]:
    """What was set for this repository under any of its names. A session keeps the name that it began with."""
    return {row.name: msgspec.json.decode(row.value) for row in db.execute(_OVERRIDES_OF_ANY_NAME, repo_columns(repo))}


def changed(db: sa.Connection, site: str, current: Mapping[RepoRef, str]) -> list[RepoRef]:
    """Those of `current` that we know under another id."""
    known = {row.repo: row.forge_id for row in db.execute(repository_ids.select().where(repository_ids.c.site == site))}
    return [repo for repo, now in current.items() if now and known.get(repo.name.lower(), now) != now]


def session_ids(db: sa.Connection, repo: RepoRef) -> list[int]:
    return list(db.scalars(sa.select(sessions.sessions.c.id).where(of_repo(sessions.sessions, repo))))


def move_history(db: sa.Connection, repo: RepoRef, but_event: int | None) -> None:
    """Move a repository's rows to a name that nobody can access, where they expire."""
    former = _former_name(repo)
    for session_id in session_ids(db, repo):
        sessions.change(db, session_id, repo=former)
        db.execute(sessions.links.delete().where(sessions.links.c.session_id == session_id))
        # A key can name an issue by its number, which the new repository will use again.
        db.execute(prompts.update().where(prompts.c.session_id == session_id).values(key=prompts.c.key + former.name))
    db.execute(events.update().where(of_repo(events, repo), events.c.id != but_event).values(repo=former.name))
    for table in (reviews, charges, audit, daily_totals, findings):
        db.execute(table.update().where(of_repo(table, repo)).values(repo=former.name))


def is_former(repo: RepoRef) -> bool:
    return FORMER in repo.name


def _former_name(repo: RepoRef) -> RepoRef:
    return RepoRef(repo.site, f"{repo.name.lower()}{FORMER}{secrets.token_hex(3)})")


def _other_names(db: sa.Connection, repo: RepoRef, forge_id: str) -> list[RepoRef]:
    ids = repository_ids.c
    names = sa.select(ids.repo).where(ids.site == repo.site, ids.forge_id == forge_id, ids.repo != repo.name.lower())
    return [RepoRef(repo.site, name) for name in db.scalars(names)]
