"""Autofix: queue feedback on a session's pull request as its next prompt. Skipped feedback gets no comment."""

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.pulls import User
from nitless.core.reason import Reason
from nitless.core.sessions import Feedback, Prompt, Session, SessionNotice, Speaker
from nitless.forges.protocols import Forge
from nitless.policy import autofix
from nitless.policy.autofix import FeedbackInput, InlineFeedback
from nitless.policy.session_access import is_own_pull
from nitless.policy.triggers import RepoConfig, is_me
from nitless.publish.markdown import blocks
from nitless.publish.markers import has_marker, visible_text
from nitless.service.requests import parse_request
from nitless.service.sessions.queueing import SessionDeps, comment_key, submit, why_sessions_off, withdraw
from nitless.service.sessions.review_threads import (
    ThreadContext,
    addresses_us,
    asks_nothing,
    find_thread,
    reviews_behind,
    thread_of,
)
from nitless.service.state import Service
from nitless.store import event_log, session_log, session_prompts, sessions
from nitless.store.event_log import Decision, StoredEvent

BATCH_SECONDS = 5  # On forges that send a review comment by comment, the turn waits this long for the rest.
_HUNK_CHARS = 1500
_OURS = " by us"  # The suffix of the prompt key for nitless's own review.


async def on_feedback(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event = stored.event
    if not isinstance(event, events.Commented | events.ReviewSubmitted) or not event.topic.is_pull:
        return None
    forge, settings = service.forge(stored.site), repo_config.of(SessionSettings)
    if isinstance(event, events.Commented) and event.action != "created":
        return None
    if isinstance(event, events.Commented) and event.thread and forge.capabilities.groups_comments:
        return None  # The comment comes again with its review, and the whole review counts as one attempt.
    session = await service.store.read(sessions.on_topic, event.topic)
    is_tracked = session is not None and is_own_pull(session, event.topic)
    if not (is_tracked or settings.autofix):
        return None  # Otherwise every comment on every pull request would be recorded as skipped.
    skip = autofix.why_autofix_off(settings, is_served=why_sessions_off(repo_config) is None, is_tracked=is_tracked)
    if skip:
        return Decision(skip.code, skip.message)
    assert session
    me, is_open = await forge.me(), (await forge.pull(event.topic.pull)).is_open
    is_person = not (event.actor.is_bot or is_me(event.actor, me))
    can_write = is_open and is_person and await forge.can_write(event.topic.repo, event.actor.login)
    if not forge.capabilities.groups_comments and await service.store.write(
        _goes_with_approval, session, event, stored
    ):
        return Decision(autofix.NOT_ACTIONABLE.code, "It is an approval, or the text that came with one.")
    deps, decision = SessionDeps.of(service, stored.site, repo_config), None
    for key, feedback in (await _feedback_in(forge, event, stored, me)).items():
        skip = autofix.why_ignored(feedback, settings, me, is_open=is_open, can_write=can_write)
        key += _OURS if is_me(feedback.author, me) else ""
        latest = await service.store.write(_queue, deps, session, event, key, feedback, skip, is_bot=not is_person)
        if decision is None or not (decision.acted or latest.reason == "repeated"):
            decision = latest
    return decision


def _goes_with_approval(
    db: sa.Connection, session: Session, event: events.Commented | events.ReviewSubmitted, stored: StoredEvent
) -> bool:
    """Whether the event is an approval, or a comment that was sent with one.

    Some forges send an approval's text as separate comments, just before or after it. Any already queued is withdrawn.
    """
    own = [step for step in event_log.recent_events(db, event.topic) if step.actor == event.actor.login]
    recent = [step for step in own if abs(stored.received_at - step.received_at) <= BATCH_SECONDS]
    if isinstance(event, events.Commented):
        nearby = (event_log.get(db, step.event_id) for step in recent if step.kind == "review_submitted")
        return any(each and _is_approval(each.event) for each in nearby)
    if not _is_approval(event):
        return False
    sessions.locked(db, session.id)
    for queued in session_prompts.queued_since(db, session.id, stored.received_at - BATCH_SECONDS):
        if (queued.prompt.kind, queued.prompt.speaker.login) == ("feedback", event.actor.login):
            withdraw(db, queued, "It came with an approval.")
    return True


def _is_approval(event: events.Event) -> bool:
    return isinstance(event, events.ReviewSubmitted) and event.verdict == "approve"


async def _feedback_in(
    forge: Forge, event: events.Commented | events.ReviewSubmitted, stored: StoredEvent, me: User
) -> dict[str, FeedbackInput]:
    """The feedback in an event, by the key that keeps each from being queued twice."""
    topic, author = event.topic, event.actor
    if isinstance(event, events.Commented):
        return await _feedback_in_comment(forge, event, me)
    found = {}
    body_is_for_us = not (author.is_bot or is_me(author, me)) and await parse_request(event.body, me.login) is not None
    for review_id in await reviews_behind(forge, event, stored.received_at) or [""]:
        comments = await forge.review_comments(topic.pull, review_id) if review_id else []
        positioned = await forge.inline_comments(topic.pull) if comments else []
        threads = [(c, thread_of(c.id, positioned) or ThreadContext(place, ())) for c, place in comments]
        others = [(c, thread) for c, thread in threads if not await addresses_us(c, thread, me)]
        remarks = tuple(
            _inline_feedback(text, thread) for c, thread in others if (text := _actionable_text(c.body, thread, me))
        )
        found_nothing = is_me(author, me) and not remarks and not _asks_for_changes(event.verdict, event.body)
        found[f"feedback {sessions.topic_key(topic)} review {review_id or f'event-{stored.id}'}"] = FeedbackInput(
            kind="review",
            author=author,
            state=event.verdict,
            body="" if body_is_for_us or found_nothing else _actionable_text(event.body, None, me),
            remarks=remarks,
            mentions_us=body_is_for_us or len(others) < len(threads),
        )
    return found


async def _feedback_in_comment(forge: Forge, event: events.Commented, me: User) -> dict[str, FeedbackInput]:
    """Where the forge has no reviews, an inline comment counts as one, and so does our verdict's comment."""
    comment, thread, is_ungrouped = (
        event.comment,
        await find_thread(forge, event),
        not forge.capabilities.groups_comments,
    )
    key = f"feedback {comment_key(event.topic, replace(comment, inline=thread is not None))}"
    if is_ungrouped and not thread and is_me(event.actor, me):
        for review in await forge.reviews(event.topic.pull):
            if review.id == comment.id and _asks_for_changes(review.verdict, review.body):
                body = _actionable_text(review.body, None, me)
                return {key: FeedbackInput(kind="review", author=event.actor, state=review.verdict, body=body)}
    is_for_us = await addresses_us(comment, thread, me)
    body = "" if is_for_us else _actionable_text(comment.body, thread, me)
    feedback = FeedbackInput(
        kind="review" if thread and is_ungrouped else "comment", author=event.actor, mentions_us=is_for_us
    )
    return {
        key: replace(feedback, remarks=(_inline_feedback(body, thread),)) if thread else replace(feedback, body=body)
    }


def _asks_for_changes(verdict: str, body: str) -> bool:
    """Whether our own review asks for changes. With no verdict, a broken check is told by the review's marker."""
    return verdict == "request_changes" or has_marker(body, "broken-check")


def _actionable_text(body: str, thread: ThreadContext | None, me: User) -> str:
    text = visible_text(body).strip()
    return "" if asks_nothing(text, thread, me) else text


def _inline_feedback(text: str, thread: ThreadContext) -> InlineFeedback:
    place, is_reply = thread.place, bool(thread.earlier)
    above = visible_text(thread.earlier[0].body)[:_HUNK_CHARS] if is_reply else ""
    return InlineFeedback(
        path=place.path,
        line=place.line,
        body=text,
        diff_hunk=place.diff_hunk[-_HUNK_CHARS:],
        in_reply_to=above,
        is_reply=is_reply,
    )


def _queue(
    db: sa.Connection,
    deps: SessionDeps,
    session: Session,
    event: events.Commented | events.ReviewSubmitted,
    key: str,
    feedback: FeedbackInput,
    skip: Reason | None,
    *,
    is_bot: bool,
) -> Decision:
    session = sessions.locked(db, session.id)
    if not skip and session.state == "closed":
        skip = autofix.SESSION_CLOSED
    if skip:
        if skip.code == "feedback_too_large" and not session_prompts.is_known(db, key):
            session_prompts.add(db, session.id, key, None)
            session_log.append(db, session.id, SessionNotice(f"Feedback was skipped. {skip.message}", is_problem=True))
        return Decision(skip.code, skip.message)
    url = event.comment.url if isinstance(event, events.Commented) else event.url
    text = blocks(feedback.body, *(f"{each.path}:{each.line or ''}\n{each.body}" for each in feedback.remarks))
    prompt = Prompt(
        kind="feedback",
        text="Resumed by PR feedback",
        speaker=Speaker(feedback.author.login),
        topic=event.topic,
        data=feedback.serialised(),
        feedback=Feedback(kind=feedback.kind, is_bot=is_bot, url=url, text=text),
        url=url,
    )
    is_ungrouped = not deps.forge.capabilities.groups_comments
    if is_ungrouped and (turn := _join_waiting(db, session, prompt, key, text)):
        return Decision("feedback_queued", f"It joins turn {turn} of session {session.id}.", acted=True)
    own_in_a_row = session_prompts.unattended_in_a_row(db, session.id, _OURS) if key.endswith(_OURS) else 0
    if own_in_a_row >= autofix.OWN_REVIEWS_IN_A_ROW:
        return Decision(autofix.ONLY_OURSELVES.code, autofix.ONLY_OURSELVES.message)
    result = submit(db, deps, session, prompt, key, BATCH_SECONDS if is_ungrouped else 0)
    return Decision("feedback_queued" if result.accepted else result.reason, result.text, result.accepted)


def _join_waiting(db: sa.Connection, session: Session, prompt: Prompt, key: str, text: str) -> int | None:
    """Append to the same author's queued feedback, so that it counts as one attempt. Return that turn."""
    if session_prompts.is_known(db, key):
        return None
    for queued in session_prompts.unfinished(db, session.id):
        first, data = queued.prompt, f"{queued.prompt.data}\n{prompt.data}"
        is_alike = (queued.state, first.kind, first.speaker) == ("queued", "feedback", prompt.speaker)
        if is_alike and len(data.encode()) <= autofix.MAX_FEEDBACK_BYTES:
            session_prompts.add(db, session.id, key, None)
            session_prompts.reword(db, queued.turn, replace(first, data=data))
            session_log.append(db, session.id, SessionNotice(f"More feedback for turn {queued.turn}: {text}"))
            return queued.turn
    return None
