"""Who changed, asked for or pushed what. It holds no secret and no code, so it is kept as long as any record."""

import time

import sqlalchemy as sa
from msgspec import Struct

from nitless.core.pulls import RepoRef
from nitless.core.text import clip
from nitless.store.overrides import EVERYWHERE
from nitless.store.schema import Id, Prose, SafeText, from_row, metadata, repo_columns

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("actor", SafeText, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("detail", Prose, nullable=False),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("repo", SafeText, nullable=False),
    sqlite_autoincrement=True,
)


class AuditEntry(Struct, frozen=True):
    """One row of the audit log."""

    id: int
    at: float
    actor: str
    action: str
    detail: str
    site: str
    repo: str


def note(db: sa.Connection, actor: str, action: str, detail: str, repo: RepoRef = EVERYWHERE) -> None:
    row = {"at": time.time(), "actor": actor, "action": action, "detail": clip(detail, 2000), **repo_columns(repo)}
    db.execute(audit.insert(), row)


def page(db: sa.Connection, *where: sa.ColumnElement[bool], before: int | None, limit: int) -> list[AuditEntry]:
    """Newest first."""
    query = sa.select(audit).where(*where).order_by(audit.c.id.desc()).limit(limit)
    return [from_row(row, AuditEntry) for row in db.execute(query.where(audit.c.id < before) if before else query)]
