"""What all tables share. Times are seconds since 1970, and repository names are in lower case."""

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
    return sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)


def from_row(row: object, kind: type[T]) -> T:
    return msgspec.convert(row, kind, from_attributes=True)


def of_repo(table: sa.Table, repo: RepoRef) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.site == repo.site, table.c.repo == repo.name.lower())


def repo_columns(repo: RepoRef) -> dict[str, str]:
    return {"site": repo.site, "repo": repo.name.lower()}
