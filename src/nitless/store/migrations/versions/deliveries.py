"""The latest accepted and refused delivery of each webhook."""

import sqlalchemy as sa
from alembic import op

revision = "deliveries"
down_revision = "findings"


def upgrade() -> None:
    op.create_table(
        "deliveries",
        sa.Column("webhook", sa.Text, primary_key=True),
        sa.Column("is_accepted", sa.Boolean, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
    )
