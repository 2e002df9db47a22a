"""When each forge's webhook last accepted a delivery, and last refused one."""

import hashlib
import time

import sqlalchemy as sa
from msgspec import Struct

from nitless.core.text import clip
from nitless.store.schema import Prose, insert, metadata

_RECENT_SECONDS = 3600

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("webhook", sa.Text, primary_key=True),
    sa.Column("is_accepted", sa.Boolean, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("message", Prose, nullable=False),
)


class DeliveryStatus(Struct, frozen=True):
    """The latest deliveries to one webhook. A time of 0 means never."""

    accepted_at: float = 0
    refused_at: float = 0
    problem: str = ""

    @property
    def is_failing(self) -> bool:
        """A later success does not clear a recent refusal, since each repository may have its own webhook."""
        return self.refused_at > min(self.accepted_at, time.time() - _RECENT_SECONDS)

    @property
    def is_working(self) -> bool:
        return bool(self.accepted_at) and not self.is_failing


def webhook_id(site: str, secret: str | None) -> str:
    """A new secret starts with a clean record. The hash is too short to reveal the secret."""
    return f"{site} {hashlib.sha256(f'{site} {secret}'.encode()).hexdigest()[:6]}"


def note(db: sa.Connection, webhook: str, is_accepted: bool, at: float, message: str) -> None:
    latest = {"at": at, "message": clip(message, 500)}
    statement = insert(db, deliveries).values(webhook=webhook, is_accepted=is_accepted, **latest)
    key = ["webhook", "is_accepted"]
    db.execute(statement.on_conflict_do_update(index_elements=key, set_=latest, where=deliveries.c.at < at))


def status(db: sa.Connection, webhook: str) -> DeliveryStatus:
    rows = db.execute(deliveries.select().where(deliveries.c.webhook == webhook))
    latest = {row.is_accepted: (row.at, row.message) for row in rows}
    return DeliveryStatus(latest.get(True, (0, ""))[0], *latest.get(False, (0, "")))
