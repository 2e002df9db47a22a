"""The rules that trigger users gave with `/nitless:remember`."""

import re
import time

import sqlalchemy as sa
from msgspec import Struct

from nitless.config.settings import Rule
from nitless.core.pulls import RepoRef
from nitless.store.database import lock
from nitless.store.schema import Id, Prose, SafeText, from_row, metadata, of_given_repo, repo_columns

MAX_PER_REPOSITORY = 50

remembered_rules = sa.Table(
    "remembered_rules",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("text", Prose, nullable=False),
    sa.Column("said_by", SafeText, nullable=False),
    sa.Column("url", SafeText, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("ix_remembered_rules_repo", "site", "repo", "id"),
    sqlite_autoincrement=True,
)
_OF_REPOSITORY = remembered_rules.select().where(of_given_repo(remembered_rules)).order_by(remembered_rules.c.id)


class RememberedRule(Struct, frozen=True):
    """A stored rule, with who said it. `url` is of their comment."""

    id: int
    site: str
    repo: str
    name: str
    text: str
    said_by: str
    url: str
    created_at: float

    @property
    def rule(self) -> Rule:
        return Rule(self.name, self.text)

    @property
    def topic(self) -> str:
        """The pull request or issue that it was said on, as in `#12`. Empty if `url` does not tell."""
        found = re.search(r"/(\d+)(?:/overview|/files)?(?:[#?]|$)", self.url)
        return f"#{found[1]}" if found else ""


def add(db: sa.Connection, repo: RepoRef, rule: Rule, said_by: str, url: str) -> bool:
    """False if the repository has too many. A rule that is stored already stays as it is."""
    lock(db, f"remember {repo}".lower())
    known = of_repository(db, repo)
    if any(each.name == rule.name for each in known):
        return True
    if len(known) >= MAX_PER_REPOSITORY:
        return False
    row = {"name": rule.name, "text": rule.text, "said_by": said_by, "url": url, "created_at": time.time()}
    db.execute(remembered_rules.insert(), {**repo_columns(repo), **row})
    return True


def where(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[RememberedRule]:
    """By repository, oldest first."""
    columns = remembered_rules.c
    query = sa.select(remembered_rules).where(*conditions).order_by(columns.site, columns.repo, columns.id)
    return [from_row(row, RememberedRule) for row in db.execute(query)]


def of_repository(db: sa.Connection, repo: RepoRef) -> list[RememberedRule]:
    return [from_row(row, RememberedRule) for row in db.execute(_OF_REPOSITORY, repo_columns(repo))]


def remove(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[RememberedRule]:
    rows = db.execute(remembered_rules.delete().where(*conditions).returning(remembered_rules))
    return [from_row(row, RememberedRule) for row in rows]
