"""Wake the reviews that wait for a daily cap, once a new day or a higher cap leaves room."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.service.reviews.job import MAY_REACH_CAP, ReviewJob
from nitless.service.runtime.metering import caps_of
from nitless.service.runtime.queue import Queue
from nitless.service.state import Service
from nitless.store import reviews, spend
from nitless.store.database import lock
from nitless.store.reviews import ReviewRow

POLL_SECONDS = 5
_CAPPED = (reviews.reviews.c.state == "waiting", reviews.reviews.c.needs_usd.is_not(None))


async def cap_wakeup_loop(service: Service) -> None:
    while True:
        waiting = await service.store.read(reviews.page, *_CAPPED, limit=None)
        caps: dict[RepoRef, spend.DailyCaps] = {}
        for repo in {review.ref.repo for review in waiting}:
            with suppress(UsageError):  # Nothing starts while its settings cannot be loaded.
                caps[repo] = caps_of(service.settings, await service.repo_config(repo))
        if caps and (chosen := await service.store.read(_that_fit, waiting, caps)):
            await service.store.write(_wake, service.queue, chosen)
        await asyncio.sleep(POLL_SECONDS)


def _that_fit(db: sa.Connection, waiting: Sequence[ReviewRow], caps: dict[RepoRef, spend.DailyCaps]) -> list[int]:
    """The reviews to wake: oldest first, and only as many as the caps have room for, since each costs a fetch."""
    totals, chosen = spend.today_of_many(db, caps), []
    promised_in_all, promised = 0.0, dict.fromkeys(caps, 0.0)
    for review in reversed(waiting):
        repo, needs = review.ref.repo, review.needs_usd or 0
        if repo not in totals:
            continue
        deployment, repository = totals[repo]
        if deployment.has_room(promised_in_all + needs) and repository.has_room(promised[repo] + needs):
            chosen.append(review.id)
            promised_in_all += needs
            promised[repo] += needs
        elif review.reason == MAY_REACH_CAP and (deployment.is_spent(needs) or repository.is_spent(needs)):
            chosen.append(review.id)  # It is woken only so that it posts that the cap is reached.
    return chosen


def _wake(db: sa.Connection, queue: Queue, chosen: list[int]) -> None:
    lock(db, "waking")
    for review in reviews.page(db, *_CAPPED, reviews.reviews.c.id.in_(chosen), limit=None):
        reviews.update(db, review.id, needs_usd=None)
        queue.put(db, ReviewJob.of(review, f"room-{secrets.token_hex(4)}"))
