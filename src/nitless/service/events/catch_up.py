"""Find the pushes and requests whose webhooks we missed, because we were down or they were lost on the way."""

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
from nitless.policy.triggers import ON_REQUEST, is_me, why_no_automatic_reviews
from nitless.publish.markers import has_marker
from nitless.service.events import reused_repo_names
from nitless.service.events.intake import store_delivery
from nitless.service.job import Job, RetryLater
from nitless.service.reviews.admission import has_review
from nitless.service.reviews.inherited_checks import fail_inherited_check
from nitless.service.state import Service
from nitless.store import event_log, reviews, workers
from nitless.store.database import after_commit
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

MARK_SECONDS = 5
OLDEST_REQUEST = 3 * DAY  # Nobody still waits for an older request. GitHub keeps its failed deliveries this long, too.
_MARGIN_SECONDS = 120  # For deliveries that were on their way, and for the forge's clock.
_DRAIN_SECONDS = 600  # Jobs may post for this long after the server stopped taking webhooks.

TimedEvents = list[tuple[float, Event]]


class DeliveryGap(Struct, frozen=True):
    """A period in which webhooks may have been lost. We were listening from its start until `listened_until`."""

    start: float
    end: float
    listened_until: float = 0

    @property
    def is_routine(self) -> bool:
        """We were listening throughout, so no delivery is known to be missing."""
        return self.listened_until >= self.end


class _CatchUpJob(Job, frozen=True, kw_only=True):
    """A forge's catch-up jobs share one partition. A rate-limited job sleeps in it, so that the others wait too."""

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


class CatchUp(_CatchUpJob, frozen=True, kw_only=True, tag="catch_up"):
    """The job that asks a forge to redeliver missed webhooks, or else queues a `Sweep` of each repository."""

    site: str

    async def read(self, service: Service) -> None:
        forge = service.forge(self.site)
        count = None if self.gap.is_routine else await forge.redeliver_failed(self.gap.start)
        if count is not None:
            log.info("asked for missed deliveries", extra={"site": self.site, "deliveries": count})
        repos = await reused_repo_names.note_all_ids(service, self.site)
        if count is None or self.gap.start <= time.time() - OLDEST_REQUEST:
            for repo in repos:
                await service.enqueue(Sweep(name=f"{self.name}-{repo.name}", lane=self.lane, gap=self.gap, repo=repo))


class Sweep(_CatchUpJob, frozen=True, kw_only=True, tag="sweep"):
    """The job that finds what changed in one repository during the gap. It costs one call if nothing did."""

    repo: RepoRef

    async def read(self, service: Service) -> None:
        forge, repo_config = service.forge(self.repo.site), await service.repo_config(self.repo)
        try:
            topics = await forge.updated_topics(self.repo, self.gap.start)
            has_pulls = any(topic.is_pull for topic in topics)
        except (NotFound, Forbidden):  # A token may be able to list pull requests, and not issues.
            topics, has_pulls = [], True
        is_polled = not service.config.forges[self.repo.site].webhook_secret
        why_no_review = ON_REQUEST if is_polled else why_no_automatic_reviews(repo_config)
        with suppress(NotFound, Forbidden):  # Pull requests can be turned off for a repository.
            for pull in await forge.updated_pulls(self.repo, self.gap.start) if has_pulls else ():
                if why_no_review:
                    name = f"{self.name}-check-{pull.ref.number}"
                    await fail_inherited_check(service, repo_config, pull.ref, pull.head, why_no_review, name)
                else:
                    await service.store.write(self._store_if_unreviewed, service, pull)
        for topic in () if is_polled else topics:
            if topic.is_pull or repo_config.policy.sessions:
                name = f"{self.name}-{'pull' if topic.is_pull else 'issue'}-{topic.number}"
                await service.enqueue(ReplayTopic(name=name, lane=self.lane, gap=self.gap, topic=topic))

    def _store_if_unreviewed(self, db: sa.Connection, service: Service, pull: Pull) -> None:
        if has_review(db, pull, even_failed=self.gap.is_routine):
            return
        # Read second, since a review may fail meanwhile. A failed one is not retried: it may have crashed its worker.
        last = reviews.latest(db, reviews.of_pull(pull.ref), reviews.whole())
        if not (last and last.state == "failed" and has_review(db, pull, even_failed=True)):
            topic = Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
            delivery = WebhookDelivery(f"{self.name}#{topic.number}", PullNoticed(topic=topic, head=pull.head))
            store_delivery(db, service, self.repo.site, delivery)


class ReplayTopic(_CatchUpJob, frozen=True, kw_only=True, tag="read_back"):
    """The job that stores the missed events of one issue or pull request, as if their webhooks had come."""

    topic: Topic

    async def read(self, service: Service) -> None:
        forge = service.forge(self.topic.repo.site)
        with suppress(NotFound, Forbidden):
            found = await forge.events_on(self.topic, max(self.gap.start, time.time() - OLDEST_REQUEST))
            await service.store.write(self._store_missed, service, unanswered(found, self.gap, await forge.me()))

    def _store_missed(self, db: sa.Connection, service: Service, found: TimedEvents) -> None:
        """Comments are deduplicated by id.

        Other events have no id, so one is skipped if a similar one came about then.
        """
        missed = [
            (at, event)
            for at, event in found
            if isinstance(event, Commented)
            or not event_log.has_similar(db, event, at - _MARGIN_SECONDS, at + _MARGIN_SECONDS)
        ]
        for at, event in missed:
            store_delivery(
                db, service, self.topic.repo.site, WebhookDelivery(f"{at} {msgspec.json.encode(event).decode()}", event)
            )


def unanswered(found: TimedEvents, gap: DeliveryGap, me: User) -> TimedEvents:
    """The events after our last post in the part of the gap when we were not listening.

    Such a post shows that we were running then and the database is from a backup, so earlier events were handled.
    """
    if gap.is_routine:  # The webhooks of later events may be on their way.
        return [(at, event) for at, event in found if at <= gap.end]
    drained = max(gap.start, gap.listened_until) + _DRAIN_SECONDS
    our_posts = [at for at, event in found if _is_ours(event, me) and drained < at < gap.end - _MARGIN_SECONDS]
    handled_until = max(our_posts, default=0)
    return [(at, event) for at, event in found if at > handled_until]


def _is_ours(event: Event, me: User) -> bool:
    """An edit counts only in a status comment. Our other comments also change on a push or when resolved."""
    if isinstance(event, Commented) and event.action == "altered" and not has_marker(event.comment.body, "status"):
        return False
    actor = actor_of(event)
    return actor is not None and is_me(actor, me)


async def listening_loop(service: Service, missed: dict[str, float]) -> None:
    """Keep recording that webhooks are accepted. `missed` has, by site, when one first could not be stored.

    A proxy can lose a delivery without our knowing, so every forge is also swept at intervals.
    """
    swept_at, interval = time.time(), service.settings.catch_up_minutes * 60
    while True:
        await asyncio.sleep(MARK_SECONDS)
        await record_listening(service, missed)
        if interval and (now := time.time()) >= swept_at + interval:
            await service.store.write(queue_routine_sweeps, service, swept_at - _MARGIN_SECONDS, now - _MARGIN_SECONDS)
            swept_at = now


def queue_routine_sweeps(db: sa.Connection, service: Service, start: float, end: float) -> None:
    for site, forge in service.config.forges.items():
        listened = workers.mark_listening(db, site) if forge.webhook_secret else None
        _queue_catch_up(db, service, site, DeliveryGap(max(start, listened.first_at if listened else 0), end, end))


async def record_listening(service: Service, missed: dict[str, float]) -> None:
    for site in [forge.site for forge in service.config.forges.values() if forge.webhook_secret]:
        await service.store.write(_mark_listening, service, site, missed)


def _mark_listening(db: sa.Connection, service: Service, site: str, missed: dict[str, float]) -> None:
    """Record that we are listening, and queue a catch-up if deliveries were missed.

    `missed` is read here and not by the caller, since this write may be delayed by a database outage.
    """
    before = workers.mark_listening(db, site)
    if site not in missed:
        return
    after_commit(db, lambda: missed.pop(site, None))
    if before:
        listened_until = min(before.last_at, missed[site]) - _MARGIN_SECONDS
        start = max(listened_until - service.settings.catch_up_minutes * 60, before.first_at)  # Since the last sweep.
        _queue_catch_up(db, service, site, DeliveryGap(start, time.time(), listened_until))


def _queue_catch_up(db: sa.Connection, service: Service, site: str, gap: DeliveryGap) -> None:
    service.queue.put(db, CatchUp(name=f"catch-up-{secrets.token_hex(6)}", lane=site, gap=gap, site=site))
