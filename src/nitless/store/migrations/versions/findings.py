"""One record for each finding, made from the stored reports and dismissals. The totals are counted from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "findings"
down_revision = "session_saves"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_KEY = ("site", "repo", "number", "fingerprint")
_DAY = 86_400

_Key = tuple[str, str, int, str]


def upgrade() -> None:
    findings = op.create_table(
        "findings",
        sa.Column("id", Id, primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("repo", sa.Text, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("review_id", Id, index=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("is_whole_check", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("found_at", sa.Double, nullable=False, index=True),
        sa.Index("ix_findings_pull", *_KEY, unique=True),
    )
    op.add_column("daily_totals", sa.Column("unposted", sa.Double, nullable=False, server_default="0"))
    db = op.get_bind()
    records = _records(db)
    for start in range(0, len(records), 1000):
        db.execute(findings.insert(), records[start : start + 1000])
    _count(db, records)
    op.drop_table("dismissals")
    # A worker of 0.1.0 needs that table, and cannot read a session's work in several bundles. This makes it exit.
    db.execute(sa.text("UPDATE workers SET is_gone = :gone"), {"gone": True})


def _records(db: sa.Connection) -> list[dict[str, Any]]:
    records: dict[_Key, dict[str, Any]] = {}
    last_seen: dict[_Key, float] = {}  # When a review last saw it open or fixed.
    for review, report in _reports(db):
        at = review.finished_at or review.created_at
        # With `post` off, a review has no check.
        was_posted = review.state == report["status"] and review.check_handle is not None
        for finding in report.get("findings", ()):
            key = (review.site, review.repo, review.number, finding["fingerprint"])
            if key not in records or records[key]["state"] == "unposted":
                by_model, is_check = finding["source"] == "model", finding["source"] == "check"
                records[key] = {
                    "review_id": review.id,
                    "model": (finding.get("model") or review.model or "") if by_model else "",
                    "is_whole_check": is_check and finding["category"] != "lint",
                    "state": "open" if was_posted else "unposted",
                    "found_at": at,
                }
        for part, state in (("still_open", "open"), ("fixed", "fixed")):
            for finding in report.get(part, ()):
                key = (review.site, review.repo, review.number, finding["fingerprint"])
                if key not in records and state == "fixed":  # It was posted from elsewhere, such as CI.
                    records[key] = _without_review(finding.get("model"), at)
                if key in records:
                    records[key]["state"], last_seen[key] = state, at
    for row in db.execute(sa.text("SELECT * FROM dismissals")).all():
        if found := re.search(r"#(\d+) (.*)", row.id):
            key = (row.site, row.repo, int(found[1]), found[2])
            record = records.setdefault(key, _without_review(row.model, row.noticed_at))
            if last_seen.get(key, 0) < row.noticed_at:
                record["state"] = "dismissed"
    return [dict(zip(_KEY, key, strict=True)) | record for key, record in records.items()]


def _without_review(model: str | None, at: float) -> dict[str, Any]:
    return {"review_id": None, "model": model or "", "is_whole_check": False, "state": "open", "found_at": at}


def _reports(db: sa.Connection) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Oldest first, and a few at a time."""
    query = sa.text("SELECT * FROM reviews JOIN reports ON review_id = id WHERE id > :last ORDER BY id LIMIT 200")
    last = 0
    while rows := db.execute(query, {"last": last}).all():
        yield from ((row, msgspec.json.decode(row.report)) for row in rows)
        last = rows[-1].id


def _count(db: sa.Connection, records: list[dict[str, Any]]) -> None:
    days: dict[tuple[int, str, str, str], Counter[str]] = defaultdict(Counter)
    for each in records:
        days[int(each["found_at"] // _DAY), each["site"], each["repo"], each["model"]][each["state"]] += 1
    db.execute(sa.text("UPDATE daily_totals SET findings = 0, fixed = 0, dismissed = 0"))
    statement = sa.text(
        """INSERT INTO daily_totals (day, site, repo, model, findings, fixed, dismissed, unposted,
            complete, partial, failed, usd, seconds, wait_0, wait_1, wait_2, wait_3, wait_4, wait_5)
        VALUES (:day, :site, :repo, :model, :findings, :fixed, :dismissed, :unposted, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
        ON CONFLICT (day, site, repo, model) DO UPDATE SET findings = excluded.findings, fixed = excluded.fixed,
            dismissed = excluded.dismissed, unposted = excluded.unposted"""
    )
    rows = [
        dict(zip(("day", "site", "repo", "model"), key, strict=True))
        | {state: states[state] for state in ("fixed", "dismissed", "unposted")}
        | {"findings": states.total() - states["unposted"]}
        for key, states in days.items()
    ]
    if rows:
        db.execute(statement, rows)
