"""What a requested review was asked to do, and the rules that people told nitless to remember."""

import sqlalchemy as sa
from alembic import op

revision = "commands"
down_revision = "repository_ids"


def upgrade() -> None:
    op.add_column("reviews", sa.Column("is_full", sa.Boolean))
    op.add_column("reviews", sa.Column("focus", sa.Text))
    op.create_table(
        "remembered_rules",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("said_by", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Index("ix_remembered_rules_repo", "site", "repo", "id"),
        sqlite_autoincrement=True,
    )
