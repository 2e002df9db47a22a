"""Act on what people do under a finding: answer a reply, and update the check after a dismissal or its reversal."""

import asyncio

import sqlalchemy as sa

from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.pulls import PullRef
from nitless.policy.commands import Command, is_bare_command
from nitless.policy.session_access import is_own_pull
from nitless.policy.triggers import RepoConfig, is_me
from nitless.publish.dismissals import dismissed_ids, is_rejection
from nitless.publish.intent import is_from_a_person
from nitless.publish.turn_taking import is_our_turn, needs_no_answer
from nitless.service.requests import parse_request, why_request_ignored
from nitless.service.reviews.reply_job import AnswerReply
from nitless.service.reviews.unreviewed_checks import RefreshCheck
from nitless.service.sessions.review_threads import find_thread
from nitless.service.state import Service
from nitless.store import event_log, reviews, sessions
from nitless.store.event_log import Decision, StoredEvent

_NO_SESSION_STARTED = (None, "sessions_off", "trigger_off")


async def on_dismissal(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event = stored.event
    if not isinstance(event, events.Commented | events.ThreadChanged):
        return None
    me = await service.forge(stored.site).me()
    if is_me(event.actor, me) or not (ref := await _reviewed_pull(service, event.topic, repo_config)):
        return None
    if isinstance(event, events.Commented):
        comment, is_new = event.comment, event.action == "created"
        ids = await asyncio.to_thread(dismissed_ids, comment.body, me.login)
        # An edited or deleted comment may have been a dismissal, whatever it says now.
        if is_new and not (ids or is_rejection(comment.body)):
            return None
        # Resolving a thread may be reported as an edit of its first comment, which is ours.
        is_ours = is_me(comment.author, me) and not is_new
        access = service.access(ref.repo, repo_config)
        if not (is_ours or (is_from_a_person(comment) and await access.is_trigger_user(comment.author.login))):
            return None
    await service.enqueue(RefreshCheck(name=f"refresh-{stored.id}", lane=str(ref), ref=ref))
    return Decision("check_refreshed", "A finding may have been dismissed, or be open again.", acted=True)


async def on_reply(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    """This listener comes after the session's, which takes mentions and questions where sessions are on."""
    event, forge = stored.event, service.forge(stored.site)
    if not (isinstance(event, events.Commented) and event.action == "created" and is_from_a_person(event.comment)):
        return None
    if not (ref := await _reviewed_pull(service, event.topic, repo_config)):
        return None
    me, comment = await forge.me(), event.comment
    request = await parse_request(comment.body, me.login)
    if isinstance(request, Command) or is_bare_command(comment.body):
        return None
    if needs_no_answer(request.prompt if request else comment.body):
        return None
    if await service.store.read(_is_for_the_agent, stored.id, event.topic, repo_config.of(SessionSettings)):
        return None
    thread = await find_thread(forge, event)
    if not (thread and thread.is_under_our_finding(me)):
        return None
    if not (request or is_our_turn(comment, thread.earlier[1:])):
        return Decision("not_addressed", "The reply is for another person, or nitless has answered twice here.")
    if ignored := await why_request_ignored(service, stored.id, event, repo_config, me):
        return ignored
    await service.enqueue(AnswerReply(name=f"reply-{stored.id}", lane=str(ref), ref=ref, comment_id=comment.id))
    return Decision("reply_queued", acted=True, is_request=True)


async def _reviewed_pull(service: Service, topic: events.Topic, repo_config: RepoConfig) -> PullRef | None:
    """The pull request, if we have reviewed it and may still post there."""
    if not (topic.is_pull and repo_config.in_scope and repo_config.policy.post and repo_config.policy.mode != "off"):
        return None
    last = await service.store.read(reviews.latest, reviews.of_pull(topic.pull))
    return last.ref if last else None


def _is_for_the_agent(db: sa.Connection, event_id: int, topic: events.Topic, settings: SessionSettings) -> bool:
    """On a session's own pull request, Autofix takes the replies."""
    row = event_log.decisions.c
    reason = db.scalar(sa.select(row.reason).where(row.event_id == event_id, row.listener == "session"))
    if reason not in _NO_SESSION_STARTED:
        return True
    session = sessions.on_topic(db, topic)
    return bool(settings.autofix and settings.autofix_reviews and session and is_own_pull(session, topic))
