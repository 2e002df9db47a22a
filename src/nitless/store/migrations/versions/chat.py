"""Chat."""

import sqlalchemy as sa
from alembic import op

revision = "chat"
down_revision = "web"


def upgrade() -> None:
    op.create_table(
        "chat_doors",
        sa.Column("door", sa.Text, primary_key=True),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("first_at", sa.Double, nullable=False),
    )
    op.create_table(
        "chat_posts",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("door", "place", "key")),
        sa.Column("message_id", sa.Text),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "chat_replies",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("door", "key")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("channel", "root", "text")),
        sa.Column("at", sa.Double, nullable=False),
    )
