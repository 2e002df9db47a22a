"""Keep the web app's statistics up to date."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa

from nitless.core.errors import ForgeError
from nitless.core.events import PullClosed
from nitless.core.pulls import PullRef
from nitless.policy.triggers import RepoConfig
from nitless.publish.history import PullRecord
from nitless.publish.pull_review import PullReview
from nitless.service.state import Service
from nitless.store import reviews, sign_ins, stats
from nitless.store.event_log import StoredEvent

AGGREGATE_SECONDS = 600


def record_dismissed(db: sa.Connection, ref: PullRef, record: PullRecord, model: str | None) -> None:
    dismissed = (posted.finding.fingerprint for posted in record.history.posted if posted.state == "dismissed")
    stats.record_dismissed(db, ref, dismissed, model)


async def count_at_close(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> None:
    """A review sees what was dismissed before it, but most findings are dismissed after the last one."""
    event = stored.event
    if not (isinstance(event, PullClosed) and repo_config.in_scope and repo_config.policy.post):
        return
    ref, forge = event.topic.pull, service.forge(stored.site)
    if review := await service.store.read(reviews.latest, reviews.of_pull(ref), reviews.reviews.c.findings > 0):
        with suppress(ForgeError):  # A statistic is not worth retrying the event for.
            pull_review = PullReview(
                forge, await forge.pull(ref), service.runtime(repo_config), service.marker_secret(stored.site)
            )
            await service.store.write(record_dismissed, ref, await pull_review.record(), review.model)


async def aggregate_stats_loop(service: Service) -> None:
    while True:
        await service.store.write(stats.aggregate, service.settings.retention_days)
        await service.store.write(sign_ins.forget_expired)
        await asyncio.sleep(AGGREGATE_SECONDS)
