"""The forge's id for each repository name, so that a new repository does not inherit an earlier one's history."""

import sqlalchemy as sa
from alembic import op

revision = "repository_ids"
down_revision = "chat_gaps"


def upgrade() -> None:
    op.create_table(
        "repository_ids",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("forge_id", sa.Text, nullable=False),
    )
