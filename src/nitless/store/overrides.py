"""Settings that were changed in the web app: for the deployment, one forge or one repository."""

from typing import Any

import msgspec
import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.store.schema import SafeText, metadata, of_repo, repo_columns, upsert

EVERYWHERE = RepoRef("", "")  # A whole forge has its site and no name.
FORMER = " (former "  # In the name of a repository whose own name another has taken. No real name holds a space.

overrides = sa.Table(
    "overrides",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("repo", SafeText, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)
_AROUND = overrides.select().where(
    *((overrides.c[name] == "") | (overrides.c[name] == sa.bindparam(name)) for name in ("site", "repo"))
)


def around(db: sa.Connection, repo: RepoRef) -> dict[RepoRef, dict[str, Any]]:
    """The overrides that apply to a repository, by where they were set, as plain JSON values."""
    found: dict[RepoRef, dict[str, Any]] = {}
    for row in db.execute(_AROUND, repo_columns(repo)):
        found.setdefault(RepoRef(row.site, row.repo), {})[row.name] = msgspec.json.decode(row.value)
    return found


def put(db: sa.Connection, place: RepoRef, name: str, value: object) -> None:
    db.execute(upsert(db, overrides), {**repo_columns(place), "name": name, "value": msgspec.json.encode(value)})


def remove(db: sa.Connection, place: RepoRef, name: str) -> None:
    db.execute(overrides.delete().where(of_repo(overrides, place), overrides.c.name == name))


def by_repository(db: sa.Connection) -> dict[RepoRef, list[str]]:
    """The names of the settings that each repository overrides."""
    names: dict[RepoRef, list[str]] = {}
    is_current = (overrides.c.repo != "", ~overrides.c.repo.contains(FORMER))
    for row in db.execute(sa.select(overrides).where(*is_current).order_by(overrides.c.name)):
        names.setdefault(RepoRef(row.site, row.repo), []).append(row.name)
    return names
