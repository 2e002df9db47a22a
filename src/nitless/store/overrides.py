"""Settings that were changed in the web app: for the deployment, one forge or one repository."""

from typing import Any

import msgspec
import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.store.schema import SafeText, insert, metadata, of_repo, repo_columns

EVERYWHERE = RepoRef("", "")  # A whole forge has its site and no name.

overrides = sa.Table(
    "overrides",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("repo", SafeText, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)


def around(db: sa.Connection, repo: RepoRef) -> dict[RepoRef, dict[str, Any]]:
    """The overrides that apply to a repository, by where they were set, as plain JSON values."""
    places = (overrides.c.site.in_(("", repo.site)), overrides.c.repo.in_(("", repo.name.lower())))
    found: dict[RepoRef, dict[str, Any]] = {}
    for row in db.execute(sa.select(overrides).where(*places)):
        found.setdefault(RepoRef(row.site, row.repo), {})[row.name] = msgspec.json.decode(row.value)
    return found


def put(db: sa.Connection, place: RepoRef, name: str, value: object) -> None:
    data = msgspec.json.encode(value)
    statement = insert(db, overrides).values(**repo_columns(place), name=name, value=data)
    db.execute(statement.on_conflict_do_update(index_elements=["site", "repo", "name"], set_={"value": data}))


def remove(db: sa.Connection, place: RepoRef, name: str) -> None:
    db.execute(overrides.delete().where(of_repo(overrides, place), overrides.c.name == name))


def by_repository(db: sa.Connection) -> dict[RepoRef, list[str]]:
    """The names of the settings that each repository overrides."""
    names: dict[RepoRef, list[str]] = {}
    for row in db.execute(sa.select(overrides).where(overrides.c.repo != "").order_by(overrides.c.name)):
        names.setdefault(RepoRef(row.site, row.repo), []).append(row.name)
    return names
