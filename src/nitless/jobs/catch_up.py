"""Find what a forge could not deliver while we were not listening."""

import asyncio
import logging
import secrets

import sqlalchemy as sa

from nitless.core.errors import Forbidden, NotFound
from nitless.core.events import Delivery, PullNoticed, Topic
from nitless.core.pulls import RepoRef
from nitless.jobs.admission import is_seen_to
from nitless.jobs.intake import take_in
from nitless.jobs.job import Job
from nitless.jobs.service import Service
from nitless.policy.triggers import why_no_automatic_reviews
from nitless.store import presence

log = logging.getLogger(__name__)

MARK_SECONDS = 5
_OVERLAP = 120  # For deliveries that were on their way, and for the forge's clock.


class CatchUp(Job, frozen=True, kw_only=True, tag="catch_up"):
    site: str
    since: float

    async def run(self, service: Service) -> None:
        forge = service.forge(self.site)
        if (asked := await forge.redeliver_failed(self.since)) is not None:
            log.info("asked for missed deliveries", extra={"site": self.site, "deliveries": asked})
            return
        for repo in await forge.repositories():
            if not why_no_automatic_reviews(await service.rules(repo)):
                await service.enqueue(
                    Sweep(name=f"{self.name}-{repo.name}", lane=self.lane, repo=repo, since=self.since)
                )


class Sweep(Job, frozen=True, kw_only=True, tag="sweep"):
    repo: RepoRef
    since: float

    async def run(self, service: Service) -> None:
        try:
            pulls = await service.forge(self.repo.site).updated_pulls(self.repo, self.since)
        except (NotFound, Forbidden):  # Pull requests can be turned off for a repository.
            return
        for pull in pulls:
            if await service.store.read(is_seen_to, pull):
                continue
            topic = Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
            delivery = Delivery(f"{self.name}#{topic.number}", PullNoticed(topic=topic, head=pull.head))
            await service.store.write(take_in, service, self.repo.site, delivery)


async def keep_listening(service: Service, missed: set[str]) -> None:
    """The door adds a site to `missed` whenever it has to turn a delivery away."""
    while True:
        await asyncio.sleep(MARK_SECONDS)
        await note_listening(service, missed)


async def note_listening(service: Service, missed: set[str]) -> None:
    for site in [forge.site for forge in service.config.forges.values() if forge.webhook_secret]:
        has_gap = site in missed
        missed.discard(site)
        await service.store.write(_mark, service, site, has_gap)


def _mark(db: sa.Connection, service: Service, site: str, has_gap: bool) -> None:
    since = presence.mark_listening(db, site, _OVERLAP)
    if has_gap and since is not None:
        service.put(db, CatchUp(name=f"catch-up-{secrets.token_hex(6)}", lane=site, site=site, since=since))
