"""Delete old records. Each call does one short batch, and says whether there may be more."""

import sqlalchemy as sa

from nitless.store import reviews
from nitless.store.audit import audit
from nitless.store.event_log import decisions, events
from nitless.store.findings import findings
from nitless.store.spend import charges

BATCH = 500


def erase_code(db: sa.Connection, before: float) -> bool:
    with_code = sa.select(reviews.reports.c.review_id).where(reviews.reports.c.code_since < before)
    review_ids = db.scalars(with_code.limit(BATCH // 10)).all()
    for review_id in review_ids:
        if report := reviews.report_of(db, review_id):
            reviews.save_report(db, review_id, report, with_code=False)
    decided = sa.exists().where(decisions.c.event_id == events.c.id)
    old = sa.select(events.c.id).where(events.c.received_at < before, events.c.payload.is_not(None), decided)
    erased = db.execute(events.update().where(events.c.id.in_(old.limit(BATCH))).values(payload=None))
    return bool(review_ids or erased.rowcount)


def delete_records(db: sa.Connection, before: float) -> bool:
    deleted = 0
    for table, is_old in (
        (events, events.c.received_at < before),
        (reviews.reviews, (reviews.reviews.c.created_at < before) & ~reviews.active()),
        (charges, charges.c.made_at < before),
        (audit, audit.c.at < before),
        (findings, findings.c.found_at < before),
    ):
        batch = sa.select(table.c.id).where(is_old).limit(BATCH)
        deleted += db.execute(table.delete().where(table.c.id.in_(batch))).rowcount
    return bool(deleted)
