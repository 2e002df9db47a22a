"""Find what a forge could not deliver while we were not listening: pushes, and what people asked for."""

import asyncio
import logging
import secrets
import time
from abc import abstractmethod
from contextlib import suppress

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound, RateLimited
from nitless.core.events import Commented, Event, PullNoticed, Topic, WebhookDelivery, actor_of
from nitless.core.pulls import Pull, RepoRef, User
from nitless.policy.triggers import is_me, why_no_automatic_reviews
from nitless.publish.markers import has_marker
from nitless.service.events.intake import store_delivery
from nitless.service.job import Job, RetryLater
from nitless.service.reviews.admission import has_review
from nitless.service.state import Service
from nitless.store import event_log, workers
from nitless.store.database import after_commit
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

MARK_SECONDS = 5
OLDEST_REQUEST = 3 * DAY  # Nobody waits for an older one. GitHub keeps its failed deliveries this long, too.
_SLACK = 120  # For deliveries that were on their way, and for the forge's clock.
_LAST_WORDS = 600  # Jobs may post for this long after the door has closed.

TimedEvents = list[tuple[float, Event]]


class DeliveryGap(Struct, frozen=True):
    """When deliveries may have been lost."""

    start: float
    end: float


class _Reading(Job, frozen=True, kw_only=True):
    """A forge has one lane for these. One that meets the rate limit keeps it, or each of the rest would try too."""

    gap: DeliveryGap

    async def run(self, service: Service) -> None:
        try:
            await self.read(service)
        except RateLimited as limit:
            log.warning("catching up waits for a rate limit", extra={"seconds": round(limit.retry_after)})
            await asyncio.sleep(limit.retry_after)
            raise RetryLater(0) from limit

    @abstractmethod
    async def read(self, service: Service) -> None: ...


class CatchUp(_Reading, frozen=True, kw_only=True, tag="catch_up"):
    site: str

    async def read(self, service: Service) -> None:
        forge = service.forge(self.site)
        asked = await forge.redeliver_failed(self.gap.start)
        if asked is not None:
            log.info("asked for missed deliveries", extra={"site": self.site, "deliveries": asked})
            if self.gap.start > time.time() - OLDEST_REQUEST:
                return
        for repo in await forge.repositories():
            if (await service.rules(repo)).in_scope:
                await service.enqueue(Sweep(name=f"{self.name}-{repo.name}", lane=self.lane, gap=self.gap, repo=repo))


class Sweep(_Reading, frozen=True, kw_only=True, tag="sweep"):
    """A repository in which nothing happened costs one call."""

    repo: RepoRef

    async def read(self, service: Service) -> None:
        forge, rules = service.forge(self.repo.site), await service.rules(self.repo)
        try:
            topics = await forge.updated_topics(self.repo, self.gap.start)
            has_pulls = any(topic.is_pull for topic in topics)
        except (NotFound, Forbidden):  # A token may be able to list pull requests, and not issues.
            topics, has_pulls = [], True
        if has_pulls and not why_no_automatic_reviews(rules):
            with suppress(NotFound, Forbidden):  # Pull requests can be turned off for a repository.
                for pull in await forge.updated_pulls(self.repo, self.gap.start):
                    await service.store.write(self._notice, service, pull)
        for topic in topics:
            if topic.is_pull or rules.policy.sessions:
                name = f"{self.name}-{'pull' if topic.is_pull else 'issue'}-{topic.number}"
                await service.enqueue(ReplayTopic(name=name, lane=self.lane, gap=self.gap, topic=topic))

    def _notice(self, db: sa.Connection, service: Service, pull: Pull) -> None:
        if not has_review(db, pull):
            topic = Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
            delivery = WebhookDelivery(f"{self.name}#{topic.number}", PullNoticed(topic=topic, head=pull.head))
            store_delivery(db, service, self.repo.site, delivery)


class ReplayTopic(_Reading, frozen=True, kw_only=True, tag="read_back"):
    """Takes in what was said on one topic, as if its webhooks had come."""

    topic: Topic

    async def read(self, service: Service) -> None:
        forge = service.forge(self.topic.repo.site)
        with suppress(NotFound, Forbidden):
            found = await forge.events_on(self.topic, max(self.gap.start, time.time() - OLDEST_REQUEST))
            await service.store.write(self._take_in, service, unanswered(found, self.gap, await forge.me()))

    def _take_in(self, db: sa.Connection, service: Service, found: TimedEvents) -> None:
        """A comment is known by its id. Other events have none, so one like it at about that time stands for it."""
        missed = [
            (at, event)
            for at, event in found
            if isinstance(event, Commented) or not event_log.has_similar(db, event, at - _SLACK, at + _SLACK)
        ]
        for at, event in missed:
            store_delivery(
                db, service, self.topic.repo.site, WebhookDelivery(f"{at} {msgspec.json.encode(event).decode()}", event)
            )


def unanswered(found: TimedEvents, gap: DeliveryGap, me: User) -> TimedEvents:
    """If we spoke in the middle of the gap, we were running then: the database is from a backup, and has forgotten."""
    spoken = [at for at, event in found if _is_ours(event, me) and gap.start + _LAST_WORDS < at < gap.end - _SLACK]
    heard_until = max(spoken, default=0)
    return [(at, event) for at, event in found if at > heard_until]


def _is_ours(event: Event, me: User) -> bool:
    """A review may do no more than rewrite its status. Our other comments also change by a push or a resolving."""
    if isinstance(event, Commented) and event.action == "altered" and not has_marker(event.comment.body, "status"):
        return False
    actor = actor_of(event)
    return actor is not None and is_me(actor, me)


async def listening_loop(service: Service, missed: dict[str, float]) -> None:
    """`missed` has, by site, when the door first had to turn a delivery away."""
    while True:
        await asyncio.sleep(MARK_SECONDS)
        await record_listening(service, missed)


async def record_listening(service: Service, missed: dict[str, float]) -> None:
    for site in [forge.site for forge in service.config.forges.values() if forge.webhook_secret]:
        await service.store.write(_mark, service, site, missed)


def _mark(db: sa.Connection, service: Service, site: str, missed: dict[str, float]) -> None:
    """`missed` is read only here, since this transaction may have waited out the very outage that filled it."""
    before = workers.mark_listening(db, site)
    if site not in missed:
        return
    after_commit(db, lambda: missed.pop(site, None))
    if before:
        gap = DeliveryGap(max(min(before.last_at, missed[site]) - _SLACK, before.first_at), time.time())
        service.queue.put(db, CatchUp(name=f"catch-up-{secrets.token_hex(6)}", lane=site, gap=gap, site=site))
