"""Prune old records and trim the caches. Every worker does both, and they need no coordination."""

import asyncio
import logging
import time
from contextlib import suppress

from nitless.service.reviews.job import LONGEST_WAIT_DAYS, ReviewJob
from nitless.service.state import Service
from nitless.store import pruning, reviews
from nitless.store.database import StoreError
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

SCRUB_SECONDS, TRIM_SECONDS, PRUNE_SECONDS = 3, 60, 3600


async def trim_caches_loop(service: Service) -> None:
    while True:
        try:
            await asyncio.to_thread(service.caches.trim)
        except OSError as error:
            log.warning("the caches could not be trimmed", extra={"error": str(error)})
        await asyncio.sleep(TRIM_SECONDS)


async def scrub_loop(service: Service) -> None:
    while True:
        await asyncio.sleep(SCRUB_SECONDS)
        if not service.settings.retain_code:
            await service.store.scrub()


async def prune_loop(service: Service) -> None:
    while True:
        settings, now = service.settings, time.time()
        code_before = now - settings.code_retention_days * DAY if settings.retain_code else now - PRUNE_SECONDS
        while await service.store.write(pruning.delete_records, now - settings.retention_days * DAY):
            pass
        while await service.store.write(pruning.erase_code, code_before):
            pass
        overdue = reviews.reviews.c.created_at < now - LONGEST_WAIT_DAYS * DAY
        for review in await service.store.read(reviews.page, reviews.active(), overdue):
            await service.enqueue(ReviewJob.of(review, "overdue"))  # The job ends the review and closes its check.
        with suppress(StoreError):  # The next round will try again.
            await service.queue.forget_ended(DAY)
        await asyncio.sleep(PRUNE_SECONDS)
