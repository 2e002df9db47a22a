"""The web app."""

import sqlalchemy as sa
from alembic import op

revision = "web"
down_revision = "service"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_MEASURES = ("complete", "partial", "failed", "findings", "fixed", "dismissed", "usd", "seconds")


def upgrade() -> None:
    op.create_table(
        "overrides",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("site", "repo", "name")),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", Id, primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actor", "action", "detail", "site", "repo")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "sign_ins",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("site", "login")),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "operator_links", sa.Column("id", sa.Text, primary_key=True), sa.Column("expires_at", sa.Double, nullable=False)
    )
    op.create_table(
        "daily_totals",
        sa.Column("day", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("site", "repo", "model")),
        *(sa.Column(name, sa.Double, nullable=False) for name in (*_MEASURES, *(f"wait_{n}" for n in range(6)))),
    )
    op.create_table("totals_folded", sa.Column("until", sa.Double, primary_key=True))
    op.create_table(
        "dismissals",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("site", "repo")),
        sa.Column("model", sa.Text),
        sa.Column("noticed_at", sa.Double, nullable=False, index=True),
    )
    op.create_index("ix_reviews_finished_at", "reviews", ["finished_at"])
