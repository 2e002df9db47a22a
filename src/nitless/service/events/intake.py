"""Store an event, and later hand it to each listener. Every event ends in a job or a recorded reason."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core import events
from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.policy.triggers import RepoConfig, is_me
from nitless.service.events import misplaced_commands, reused_repo_names
from nitless.service.job import Job, partition_of
from nitless.service.reviews import admission, commands, new_pipelines, replies, stats, unreviewed_checks
from nitless.service.reviews.job import cancel_review
from nitless.service.runtime import metrics
from nitless.service.sessions import autofix, automations, closing, from_forge
from nitless.service.sessions.review_threads import reviews_behind
from nitless.service.state import Service
from nitless.store import event_log, reviews
from nitless.store.database import after_commit
from nitless.store.event_log import Decision, StoredEvent
from nitless.store.schema import of_repo

log = logging.getLogger(__name__)

# A listener returns None for an event that is not its concern. It may be run again until its decision is recorded.
EventListener = Callable[[Service, StoredEvent, RepoConfig], Awaitable[Decision | None]]


async def on_access_revoked(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    """We can no longer write to these repositories, and should not keep their code."""
    event = stored.event
    if not isinstance(event, events.AccessRevoked):
        return None
    why = "nitless was removed from the repository."
    for repo in event.repos or await service.store.read(reviews.repositories_of, stored.site, event.owner):
        running = (of_repo(reviews.reviews, repo), reviews.active())
        for review in await service.store.read(reviews.page, *running, limit=None):
            await service.store.write(
                cancel_review, service.queue, service.metrics, review, Reason("access_revoked", why)
            )
        await asyncio.to_thread(service.caches.drop, repo)
    return Decision("access_revoked", why, acted=True)


async def emit_inline_comments(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> None:
    """On a forge that sends no webhook for a review's inline comments, store an event for each."""
    event = stored.event
    if (
        not isinstance(event, events.ReviewSubmitted)
        or event.review_id
        or not repo_config.in_scope
        or event.actor.is_bot
    ):
        return
    forge = service.forge(stored.site)
    if is_me(event.actor, await forge.me()):
        return
    for review_id in await reviews_behind(forge, event, stored.received_at):
        for comment, thread in await forge.review_comments(event.topic.pull, review_id):
            # This forge's webhooks do not mark it inline. Matching them lets it be recognised if one comes too.
            plain = replace(comment, inline=False)
            posted = events.Commented(topic=event.topic, actor=comment.author, comment=plain, thread=thread)
            await service.store.write(store_delivery, service, stored.site, events.WebhookDelivery(comment.id, posted))


LISTENERS: dict[str, EventListener] = {
    admission.LISTENER: admission.consider_review,
    "accept": commands.consider_command,
    "merge_queue": unreviewed_checks.on_merge_queued,
    "new_pipeline": new_pipelines.on_ci_started,
    "shared_head": unreviewed_checks.on_pull_closed,
    "access": on_access_revoked,
    "tally": stats.read_findings_at_close,
    "unfold": emit_inline_comments,
    "session": from_forge.on_forge_request,
    "stray_command": misplaced_commands.answer_misplaced_command,
    "reply": replies.on_reply,
    "dismissal": replies.on_dismissal,
    "autofix": autofix.on_feedback,
    "session_end": closing.close_with_topic,
    "automation": automations.run_automations,
}


class HandleEvent(Job, frozen=True, kw_only=True, tag="event"):
    """The job that passes one stored event to each listener that has not yet decided on it."""

    queue: ClassVar[str] = "events"
    event_id: int

    async def run(self, service: Service) -> None:
        stored, decided = await service.store.read(self._load)
        if stored is None:
            return
        repo_config = await service.repo_config(events.repo_of(stored.event) or RepoRef(stored.site, ""))
        for name, listener in LISTENERS.items():
            if name not in decided and (decision := await listener(service, stored, repo_config)):
                await service.store.write(record_decision, service, stored.id, stored.event, name, decision)
                decided.add(name)
        if not decided:
            await service.store.write(record_decision, service, stored.id, stored.event, "", Decision("nothing_to_do"))
        if not service.settings.retain_code:
            await service.store.write(event_log.erase_payload, stored.id)

    async def give_up(self, service: Service, why: str) -> None:
        if stored := await service.store.read(event_log.get, self.event_id):
            await service.store.write(
                record_decision, service, stored.id, stored.event, "", Decision("could_not_decide", why)
            )

    def _load(self, db: sa.Connection) -> tuple[StoredEvent | None, set[str]]:
        return event_log.get(db, self.event_id), event_log.decided_listeners(db, self.event_id)


def store_delivery(db: sa.Connection, service: Service, site: str, delivery: events.WebhookDelivery) -> bool:
    """Store each event and queue its job, both or neither. False if the delivery came before."""
    are_new = [_store_event(db, service, site, part) for part in delivery.parts()]
    return any(are_new)


def _store_event(db: sa.Connection, service: Service, site: str, delivery: events.WebhookDelivery) -> bool:
    event, event_id = delivery.event, event_log.add(db, site, delivery)
    if event_id is None:
        return False
    if delivery.repo_id and (repo := events.repo_of(event)):
        reused_repo_names.note_id(db, service, repo, delivery.repo_id, event_id)
    if isinstance(event, events.UnhandledEvent):
        record_decision(db, service, event_id, event, "", Decision("unknown_event", event.name))
    else:
        # On SQLite the queue orders the jobs of one second by name.
        topic, name = events.topic_of(event), f"event-{event_id:012}"
        service.queue.put(db, HandleEvent(name=name, lane=partition_of(topic) if topic else name, event_id=event_id))
    return True


def record_decision(
    db: sa.Connection, service: Service, event_id: int, event: events.Event, by: str, decision: Decision
) -> None:
    event_log.decide(db, event_id, by, decision)

    def report() -> None:
        repo, topic, actor = events.repo_of(event), events.topic_of(event), events.actor_of(event)
        if not decision.acted:
            service.metrics.skips.labels(metrics.label(repo), decision.reason).inc()
        fields = {
            "event": event.kind,
            "about": topic.url if topic else repo and str(repo),
            "actor": actor and actor.login,
        }
        level = logging.DEBUG if decision.reason in ("nothing_to_do", "unknown_event") else logging.INFO
        log.log(level, "event decided", extra={**fields, "reason": decision.reason, "detail": decision.detail or None})

    after_commit(db, report)
