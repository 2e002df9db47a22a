"""What all tables share. Times are seconds since 1970, and repository names are in lower case."""

from functools import cache
from typing import TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.core.secrets import redact

T = TypeVar("T")

metadata = sa.MetaData()

# SQLite numbers only a column that is declared as INTEGER.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class SafeText(sa.TypeDecorator[str]):
    """Text from outside. Postgres refuses a NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


class Prose(SafeText):
    """Text that people or a model wrote, stored with its secrets masked. Nothing is looked up by it."""

    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return super().process_bind_param(value and redact(value), dialect)


class ReasonText(sa.TypeDecorator[Reason]):
    """A `Reason`, stored in its text form with its secrets masked."""

    impl = Prose
    cache_ok = True

    def process_bind_param(self, value: Reason | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Reason | None:
        return Reason.parse(value) if value else None


def insert(db: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return _insert(db.dialect.name, table)


def insert_if_new(db: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return _insert_on_conflict(db.dialect.name, table, replaces=False)


def upsert(db: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that replaces the row with the same primary key."""
    return _insert_on_conflict(db.dialect.name, table, replaces=True)


def _insert(dialect: str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _insert_on_conflict(dialect: str, table: sa.Table, *, replaces: bool) -> postgresql.Insert | sqlite.Insert:
    statement = _insert(dialect, table)
    if not replaces:
        return statement.on_conflict_do_nothing()
    rest = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)


def from_row(row: object, kind: type[T]) -> T:
    return msgspec.convert(row, kind, from_attributes=True)


def of_repo(table: sa.Table, repo: RepoRef) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.site == repo.site, table.c.repo == repo.name.lower())


def of_given_repo(table: sa.Table) -> sa.ColumnElement[bool]:
    """For a statement that is built once, which saves more than running it costs. Run it with `repo_columns`."""
    return sa.and_(table.c.site == sa.bindparam("site"), table.c.repo == sa.bindparam("repo"))


def repo_columns(repo: RepoRef) -> dict[str, str]:
    return {"site": repo.site, "repo": repo.name.lower()}
