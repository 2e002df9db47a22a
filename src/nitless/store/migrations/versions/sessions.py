"""Agent sessions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "sessions"
down_revision = "service"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _session(**options: Any) -> sa.Column[int]:
    return sa.Column("session_id", Id, sa.ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", Id, primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("active_at", sa.Double, nullable=False),
        sa.Column("last_entry", sa.BigInteger, nullable=False),
        sa.Column("details", sa.LargeBinary, nullable=False),
        sa.Index("ix_sessions_repo", "site", "repo", "id"),
        sa.Index("ix_sessions_state", "state", "active_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "session_links",
        sa.Column("door", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        _session(index=True),
        sa.Column("seen", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "session_entries",
        _session(primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("entry", sa.LargeBinary, nullable=False),
        sa.Index("ix_session_entries_kind", "kind", "at"),
    )
    op.create_table(
        "session_prompts",
        sa.Column("id", Id, primary_key=True),
        _session(),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("is_unattended", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("prompt", sa.LargeBinary),
        sa.Index("ix_session_prompts_state", "session_id", "state"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "session_memories",
        _session(primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("memory", sa.LargeBinary),
        sa.Column("diff", sa.Text, nullable=False),
    )
    op.create_table(
        "session_chunks",
        _session(primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
