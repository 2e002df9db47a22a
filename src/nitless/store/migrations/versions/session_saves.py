"""A session's work in several bundles, and the output of its running command."""

import sqlalchemy as sa
from alembic import op

revision = "session_saves"
down_revision = "commands"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("session_chunks", sa.Column("bundle", sa.Text, nullable=False, server_default="work.bundle"))
    op.create_table(
        "session_outputs",
        sa.Column("session_id", Id, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )
