"""Events, reviews, spend and workers."""

import sqlalchemy as sa
from alembic import op

revision = "service"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_HAS_PAYLOAD = sa.text("payload IS NOT NULL")


def upgrade() -> None:
    op.create_table(
        "events",
        sa.Column("id", Id, primary_key=True),
        sa.Column("identity", sa.Text, nullable=False, unique=True),
        sa.Column("received_at", sa.Double, nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text),
        sa.Column("number", sa.BigInteger),
        sa.Column("is_pull", sa.Boolean),
        sa.Column("title", sa.Text),
        sa.Column("actor", sa.Text),
        sa.Column("actor_is_bot", sa.Boolean),
        sa.Column("head", sa.Text),
        sa.Column("payload", sa.LargeBinary),
        sa.Index("ix_events_repo", "site", "repo", "id"),
        sa.Index("ix_events_with_payload", "received_at", sqlite_where=_HAS_PAYLOAD, postgresql_where=_HAS_PAYLOAD),
        sa.Index("ix_events_topic", "site", "repo", "number", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "decisions",
        sa.Column("event_id", Id, sa.ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("listener", sa.Text, primary_key=True),
        sa.Column("decided_at", sa.Double, nullable=False, index=True),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("acted", sa.Boolean, nullable=False),
        sa.Column("is_request", sa.Boolean, nullable=False),
        sa.Column("review_id", Id),
        sa.Index("ix_decisions_reason", "reason", "event_id"),
    )
    op.create_table(
        "reviews",
        sa.Column("id", Id, primary_key=True),
        sa.Column("event_id", Id, nullable=False, unique=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("base_branch", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("requested_by", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("finished_at", sa.Double),
        sa.Column("model", sa.Text),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Column("findings", sa.Integer, nullable=False),
        sa.Column("fixed", sa.Integer, nullable=False),
        sa.Column("check_handle", sa.Text),
        sa.Column("needs_usd", sa.Double),
        sa.Index("ix_reviews_pull", "site", "repo", "number", "id"),
        sa.Index("ix_reviews_repo", "site", "repo", "id"),
        sa.Index("ix_reviews_state", "state", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "reports",
        sa.Column("review_id", Id, sa.ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("report", sa.LargeBinary, nullable=False),
        sa.Column("code_since", sa.Double, index=True),
    )
    op.create_table(
        "charges",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("job", sa.Text, nullable=False, index=True),
        sa.Column("made_at", sa.Double, nullable=False, index=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Column("is_settled", sa.Boolean, nullable=False),
        sa.Column("attempt", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "saved_work",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "stops",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("beats", sa.BigInteger, nullable=False),
        sa.Column("is_gone", sa.Boolean, nullable=False),
    )
    op.create_table(
        "listening",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
