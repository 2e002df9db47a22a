"""Gather the facts about an event, let the policy decide, and queue the review."""

import time
from contextlib import suppress

import sqlalchemy as sa

from nitless.core import events
from nitless.core.errors import ForgeError, NotFound
from nitless.core.pulls import Pull, User
from nitless.core.reason import Reason
from nitless.policy import triggers
from nitless.policy.commands import Command
from nitless.policy.session_access import is_from_a_session
from nitless.policy.triggers import PullSnapshot, RepoConfig, same_commit
from nitless.publish.requests import ReviewRequest
from nitless.service.job import RetryLater
from nitless.service.requests import acknowledge, answer, parse_request, why_request_ignored
from nitless.service.reviews.early_checks import note_opened, open_early
from nitless.service.reviews.inherited_checks import fail_inherited_check
from nitless.service.reviews.job import SUPERSEDED, ReviewJob, cancel_review, cancellation
from nitless.service.reviews.unreviewed_checks import DONE, ShowSkip, fail_on_of, why_refused
from nitless.service.runtime.metrics import Metrics
from nitless.service.runtime.queue import Queue
from nitless.service.state import Service
from nitless.store import audit, checkpoints, event_log, reviews, sessions
from nitless.store.database import lock
from nitless.store.event_log import Backlog, Decision, StoredEvent
from nitless.store.reviews import ReviewRow, of_pull

LISTENER = "review"
# A forge's API can show the old head for a moment after its webhook announced the new one.
_LAG_SECONDS = 10
# Once `_BURST` new pull requests are waiting, listing `_LISTED` of them costs a forge less than reading each.
_BURST, _LISTED = 10, 50
_UNCONFIRMED = (
    "No review was started on request, since someone else may have edited the description before I read it. "
    "To ask again, say `/nitless:review` in a comment."
)
_PLAIN_REQUEST = ReviewRequest()
_UNDER_WAY = "A review of this head is under way."

HeadEvent = events.PullOpened | events.PullReady | events.PullPushed | events.PullReopened | events.PullNoticed
RequestEvent = events.PullOpened | events.Commented | events.ReviewSubmitted | events.ReviewRequested


async def consider_review(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, topic = stored.event, events.topic_of(stored.event)
    if not topic or not topic.is_pull:
        return None
    try:
        if isinstance(event, events.PullOpened):
            return await _opened(service, stored, event, repo_config)
        if isinstance(event, HeadEvent | events.Labelled):
            return await _automatic(service, stored, event, repo_config)
        if isinstance(event, RequestEvent):
            return await _requested(service, stored.id, event, repo_config)
        if isinstance(event, events.PullClosed):
            return await _closed(service, event)
    except NotFound as error:
        return Decision("pull_request_gone", str(error))
    return None


async def _opened(
    service: Service, stored: StoredEvent, event: events.PullOpened, repo_config: RepoConfig
) -> Decision | None:
    """Queues a review that the description asks for, or else an automatic one.

    An event from polling or a sweep has no head, so it starts only a requested review.
    """
    asked = await _requested(service, stored.id, event, repo_config) if repo_config.in_scope else None
    if not event.head or (asked and asked.acted):
        return asked
    automatic = await _automatic(service, stored, event, repo_config)
    return asked if asked and asked.is_request and not automatic.acted else automatic


async def _automatic(
    service: Service, stored: StoredEvent, event: HeadEvent | events.Labelled, repo_config: RepoConfig
) -> Decision:
    topic, forge = event.topic, service.forge(stored.site)
    skip, name = triggers.why_no_automatic_reviews(repo_config), f"skipped-{stored.id}"
    if skip and isinstance(event, HeadEvent):
        await fail_inherited_check(service, repo_config, topic.pull, event.head, skip, name)
    if not skip and isinstance(event, events.Labelled):
        last_reason = await service.store.read(event_log.last_reason, topic, LISTENER, triggers.OTHER_LABEL.code)
        skip = None if triggers.label_matters(event, repo_config.policy, last_reason) else triggers.OTHER_LABEL
    active, backlog = await service.store.read(
        lambda db: (reviews.active_on(db, topic.pull), event_log.backlog(db, stored, topic))
    )
    if skip and not active:
        return _skipped(skip)
    listed = None if active else await _listed_in_burst(service, event, backlog)
    pull = listed or await forge.pull(topic.pull)
    if not listed:
        await service.store.write(_supersede, service.queue, service.metrics, pull)
    if skip:
        return _skipped(skip)
    if event.head and not same_commit(event.head, pull.head):
        if not isinstance(event, events.PullOpened) and time.time() - stored.received_at < _LAG_SECONDS:
            raise RetryLater(_LAG_SECONDS / 3)
        return Decision("superseded", f"The head is now {pull.head[:10]}.")
    me = await forge.me()
    skip = triggers.why_filtered(pull, me, repo_config.policy) or await _why_not_admitted(
        service, topic, pull, me, repo_config, backlog
    )
    if skip and skip.code == "own_pull_request" and await _is_due_under_gate(service, topic, pull, me, repo_config):
        skip = None
    if skip:
        if skip.code in triggers.FILTERED and repo_config.policy.post:
            lane = str(pull.ref)
            await service.enqueue(ShowSkip(name=name, lane=lane, ref=pull.ref, head=pull.head, reason=str(skip)))
        elif pull.is_open and not pull.is_draft:
            await fail_inherited_check(service, repo_config, pull.ref, pull.head, skip, name)
        return _skipped(skip)
    delay = repo_config.policy.push_quiet_seconds if isinstance(event, events.PullPushed | events.PullNoticed) else 0
    again = isinstance(event, events.PullReopened)
    if not delay:
        service.caches.pulls.put(stored.id, pull)
    could_merge = repo_config.policy.post and not forge.capabilities.awaits_checks
    if is_early := could_merge and not await service.store.read(has_review, pull, even_failed=True):
        await open_early(forge, pull)

    def queue(db: sa.Connection) -> Decision:
        decision = queue_review(db, service.queue, service.metrics, stored.id, pull, None, delay=delay, again=again)
        if is_early:
            note_opened(db, pull.ref)
        return decision

    return await service.store.write(queue)


async def _listed_in_burst(service: Service, event: HeadEvent | events.Labelled, backlog: Backlog) -> Pull | None:
    """When many pull requests open at once, one list replaces a read of each.

    A listed head can lag behind a push, so a mismatch gives None and the pull request is read as usual. A review reads
    its head again before it posts.
    """
    repo = event.topic.repo
    forge, key = service.forge(repo.site), ("pulls", repo)
    if not (isinstance(event, events.PullOpened) and forge.capabilities.lists_whole_pulls):
        return None
    if backlog.later < _BURST and not service.shared_reads.has(key, backlog):
        return None
    with suppress(ForgeError):
        for pull in await service.shared_reads.read(key, backlog, lambda: forge.recent_pulls(repo, _LISTED)):
            if pull.ref.number == event.topic.number and same_commit(pull.head, event.head):
                return pull
    return None


async def _is_due_under_gate(
    service: Service, topic: events.Topic, pull: Pull, me: User, repo_config: RepoConfig
) -> bool:
    """Whether this is a session's pull request that `fail_on` requires a review of. A branch's name is no proof."""
    session = await service.store.read(sessions.on_topic, topic)
    if not (triggers.is_me(pull.author, me) or (session and session.pull and session.pull.number == topic.number)):
        return False
    if triggers.why_refused(pull, repo_config.policy) or (pull.is_draft and not repo_config.policy.review_drafts):
        return False
    pusher = await service.store.read(event_log.pusher_of, topic, pull.head)
    access = service.access(pull.ref.repo, repo_config)
    if pusher and not (triggers.is_me(pusher, me) or await access.is_trigger_user(pusher.login)):
        return False
    return await fail_on_of(service, repo_config, pull) is not None


async def _why_not_admitted(
    service: Service, topic: events.Topic, pull: Pull, me: User, repo_config: RepoConfig, backlog: Backlog
) -> Reason | None:
    """Asks the forge only what the answer still depends on."""
    repo, label = pull.ref.repo, repo_config.policy.admit_label
    pusher = await service.store.read(event_log.pusher_of, topic, pull.head)
    if pusher and triggers.is_me(pusher, me):
        pusher = None
    snapshot = PullSnapshot(pull=pull, pusher=pusher)
    if not triggers.why_not_admitted(snapshot, repo_config):
        return None
    people = [] if repo_config.acl else [user.login for user in snapshot.people.values()]
    access, allowed = service.access(repo, repo_config), repo_config.settings.allowed_users

    async def is_trusted(login: str) -> bool:
        key = ("is trigger user", repo, login, allowed)
        return await service.shared_reads.read(key, backlog, lambda: access.is_trigger_user(login))

    trusted = frozenset([login for login in people if await is_trusted(login)])
    adder = None
    if repo_config.settings.outside_authors == "labelled" and triggers.has_label(pull, label):
        adder = await service.forge(repo.site).label_adder(pull.ref, label)
    vouched = adder is not None and await access.is_trigger_user(adder.login)
    return triggers.why_not_admitted(
        PullSnapshot(pull=pull, pusher=pusher, trigger_users=trusted, vouched=vouched), repo_config
    )


async def _requested(service: Service, event_id: int, event: RequestEvent, repo_config: RepoConfig) -> Decision | None:
    forge = service.forge(event.topic.repo.site)
    me = await forge.me()
    if (request := await _request_in(event, me)) is None:
        return None
    if ignored := await why_request_ignored(service, event_id, event, repo_config, me):
        return ignored
    pull = await forge.pull(event.topic.pull)
    if isinstance(event, events.PullOpened) and is_from_a_session(pull):
        return None  # An agent wrote this description, though it may be posted under a person's name.
    if isinstance(event, events.PullOpened) and event.unconfirmed_body is not None:
        await answer(service, event_id, event, repo_config, _UNCONFIRMED)
        return Decision("description_altered", _UNCONFIRMED, is_request=True)
    if skip := await why_refused(service, repo_config, pull):
        await answer(service, event_id, event, repo_config, f"No review was started. {skip.message}")
        return Decision(skip.code, skip.message, is_request=True)
    again = not isinstance(event, events.PullOpened)
    service.caches.pulls.put(event_id, pull)
    decision = await service.store.write(
        queue_review, service.queue, service.metrics, event_id, pull, event.actor.login, again=again, request=request
    )
    await acknowledge(service, event, event.comment if isinstance(event, events.Commented) else None, repo_config)
    return decision


async def _request_in(event: RequestEvent, me: User) -> ReviewRequest | None:
    """An edited comment never counts, since someone else may have edited it."""
    if isinstance(event, events.ReviewRequested):
        return _PLAIN_REQUEST if triggers.is_me(event.reviewer, me) else None
    if isinstance(event, events.Commented) and event.action != "created":
        return None
    text = event.comment.body if isinstance(event, events.Commented) else event.body
    if isinstance(event, events.PullOpened):
        text = text or event.unconfirmed_body or ""
    command = await parse_request(text, me.login)
    if isinstance(command, Command) and command.name == "review":
        return ReviewRequest(command.is_full, command.focus)
    return None


async def _closed(service: Service, event: events.PullClosed) -> Decision | None:
    ref = event.topic.pull
    running = await service.store.read(reviews.active_on, ref)
    with suppress(NotFound):
        if not running or (await service.forge(ref.repo.site).pull(ref)).is_open:  # It may have been reopened since.
            return None
    for review in running:
        await service.store.write(cancel_review, service.queue, service.metrics, review, triggers.CLOSED)
    return Decision("review_stopped", triggers.CLOSED.message, acted=True, review_id=running[0].id)


def queue_review(
    db: sa.Connection,
    queue: Queue,
    metrics: Metrics,
    event_id: int,
    pull: Pull,
    requester: str | None,
    *,
    again: bool,
    delay: float = 0,
    request: ReviewRequest = _PLAIN_REQUEST,
) -> Decision:
    """Queue a review of this head, unless one is under way. Only `again` repeats a finished or cancelled one."""
    lock(db, str(pull.ref).lower())  # The web app asks from outside the pull request's partition.
    _supersede(db, queue, metrics, pull)
    # An earlier try of this event's job may have added one.
    own = reviews.latest(db, reviews.reviews.c.event_id == event_id)
    same_subject = reviews.reviews.c.focus == request.focus if request.focus else reviews.whole()
    last = reviews.latest(db, of_pull(pull.ref), same_subject)
    if not own and last and _covers(last, pull) and (last.is_full or not request.full):
        if last.is_active and not checkpoints.asked_to_stop(db, [last.key]):
            if requester:
                reviews.update(db, last.id, requested_by=last.requested_by or requester)
                queue.put(db, ReviewJob.of(last, str(event_id)))
            return Decision("joined", _UNDER_WAY, acted=True, is_request=bool(requester), review_id=last.id)
        if cancellation(db, last) and not again:
            return Decision("review_cancelled", "The review of this head was cancelled.", review_id=last.id)
        if last.state in DONE and not again:
            return Decision("already_reviewed", "This head was reviewed before.", review_id=last.id)
    review = own or reviews.add(db, event_id, pull, requester, is_full=request.full, focus=request.focus)
    if requester and not own:
        audit.note(db, requester, "asked", f"for a review of #{pull.ref.number}", pull.ref.repo)
    queue.put(db, ReviewJob.of(review), delay)
    return Decision("review_queued", acted=True, is_request=bool(requester), review_id=review.id)


def has_review(db: sa.Connection, pull: Pull, *, even_failed: bool) -> bool:
    """A review of this head is under way, done, or cancelled by a person. With `even_failed`, any will do."""
    last = reviews.latest(db, of_pull(pull.ref), reviews.whole())
    if last is None or not _covers(last, pull):
        return False
    return even_failed or last.is_active or last.state in DONE or bool(cancellation(db, last))


def _supersede(db: sa.Connection, queue: Queue, metrics: Metrics, pull: Pull) -> None:
    for review in reviews.active_on(db, pull.ref):
        if not _covers(review, pull):
            cancel_review(db, queue, metrics, review, SUPERSEDED)


def _covers(review: ReviewRow, pull: Pull) -> bool:
    return same_commit(review.head, pull.head) and review.base_branch == pull.base_branch


def _skipped(skip: Reason) -> Decision:
    return Decision(skip.code, skip.message)
