"""Autofix: queue feedback on a session's pull request as its next prompt. Skipped feedback gets no comment."""

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core import events
from nitless.core.pulls import User
from nitless.core.sessions import Feedback, Notice, Prompt, Session, Speaker
from nitless.forges.protocols import Forge
from nitless.jobs.service import Service
from nitless.jobs.sessions.hearing import comment_key, is_own_pull
from nitless.jobs.sessions.queueing import submit, why_not_served
from nitless.jobs.sessions.threads import Thread, addresses_us, find_thread, reviews_behind, thread_of
from nitless.policy import autofix
from nitless.policy.autofix import Given, Remark
from nitless.policy.commands import parse_comment
from nitless.policy.session_settings import SessionSettings
from nitless.policy.steering import is_pleasantry
from nitless.policy.triggers import Rules, Skip, is_me
from nitless.publish.history import is_rejection
from nitless.publish.markers import visible_text
from nitless.publish.style import blocks
from nitless.store import session_log, session_prompts, sessions
from nitless.store.trail import Decision, StoredEvent

_HUNK_CHARS = 1500


async def take_feedback(service: Service, stored: StoredEvent, rules: Rules) -> Decision | None:
    event = stored.event
    if not isinstance(event, events.Commented | events.ReviewSubmitted) or not event.topic.is_pull:
        return None
    forge, settings = service.forge(stored.site), rules.of(SessionSettings)
    is_comment = isinstance(event, events.Commented) and not event.thread  # An inline one alone is a small review.
    if isinstance(event, events.Commented) and (
        event.action != "created" or (event.thread and forge.abilities.groups_comments)
    ):
        return None  # An inline comment comes again with its review, which is one attempt.
    session = await service.store.read(sessions.on_topic, event.topic)
    is_tracked = session is not None and is_own_pull(session, event.topic)
    if not (is_tracked or settings.autofix):
        return None  # Or every comment on every pull request would count as a skip.
    kind, is_served = "comment" if is_comment else "review", why_not_served(rules) is None
    skip = autofix.why_unheard(kind, settings, is_served=is_served, is_tracked=is_tracked)
    if skip or not session:
        return Decision(skip.reason, skip.detail) if skip else None
    me, is_open = await forge.me(), (await forge.pull(event.topic.pull)).is_open
    is_person = not (event.actor.is_bot or is_me(event.actor, me))
    can_write = is_open and is_person and await forge.can_write(event.topic.repo, event.actor.login)
    decision = None
    for key, given in (await _given(forge, event, stored, me)).items():
        skip = autofix.why_ignored(given, settings, me, is_open=is_open, can_write=can_write)
        made = await service.store.write(_queue, service, rules, session, event, key, given, skip, is_bot=not is_person)
        decision = decision if decision and (decision.acted or made.reason == "repeated") else made
    return decision


async def _given(
    forge: Forge, event: events.Commented | events.ReviewSubmitted, stored: StoredEvent, me: User
) -> dict[str, Given]:
    """By the key under which each acts once."""
    topic, author = event.topic, event.actor
    if isinstance(event, events.Commented):
        thread = await find_thread(forge, event)
        is_for_us, body = addresses_us(event.comment, thread, me), _asked(event.comment.body, thread, me)
        body = "" if is_for_us else body
        given = Given(kind="review" if event.thread else "comment", author=author, body=body, mentions_us=is_for_us)
        key = comment_key(topic, replace(event.comment, inline=thread is not None))
        return {f"feedback {key}": replace(given, body="", remarks=(_remark(body, thread),)) if thread else given}
    found = {}
    body_is_for_us = not (author.is_bot or is_me(author, me)) and parse_comment(event.body, me.login) is not None
    for review_id in await reviews_behind(forge, event, stored.received_at) or [""]:
        held = await forge.review_comments(topic.pull, review_id) if review_id else []
        placed = await forge.inline_comments(topic.pull) if held else []
        threads = [(c, thread_of(c.id, placed) or Thread(place, ())) for c, place in held]
        others = [(c, thread) for c, thread in threads if not addresses_us(c, thread, me)]
        remarks = tuple(_remark(text, thread) for c, thread in others if (text := _asked(c.body, thread, me)))
        is_clean_bill = is_me(author, me) and not remarks and event.verdict != "request_changes"
        found[f"feedback {sessions.topic_key(topic)} review {review_id or f'event-{stored.id}'}"] = Given(
            kind="review",
            author=author,
            state=event.verdict,
            body="" if body_is_for_us or is_clean_bill else _asked(event.body, None, me),
            remarks=remarks,
            mentions_us=body_is_for_us or len(others) < len(threads),
        )
    return found


def _asked(body: str, thread: Thread | None, me: User) -> str:
    text = visible_text(body).strip()
    return "" if is_pleasantry(text) or (thread and thread.is_under_our_finding(me) and is_rejection(text)) else text


def _remark(text: str, thread: Thread) -> Remark:
    place, is_reply = thread.place, bool(thread.earlier)
    above = visible_text(thread.earlier[0].body)[:_HUNK_CHARS] if is_reply else ""
    return Remark(
        path=place.path,
        line=place.line,
        body=text,
        diff_hunk=place.diff_hunk[-_HUNK_CHARS:],
        in_reply_to=above,
        is_reply=is_reply,
    )


def _queue(
    db: sa.Connection,
    service: Service,
    rules: Rules,
    session: Session,
    event: events.Commented | events.ReviewSubmitted,
    key: str,
    given: Given,
    skip: Skip | None,
    *,
    is_bot: bool,
) -> Decision:
    session = sessions.locked(db, session.id)
    if skip := skip or (autofix.SESSION_CLOSED if session.state == "closed" else None):
        if skip.reason == "feedback_too_large" and not session_prompts.is_known(db, key):
            session_prompts.add(db, session.id, key, None)
            session_log.append(db, session.id, Notice(f"Feedback was skipped. {skip.detail}", is_problem=True))
        return Decision(skip.reason, skip.detail)
    url = event.comment.url if isinstance(event, events.Commented) else event.url
    text = blocks(given.body, *(f"{each.path}:{each.line or ''}\n{each.body}" for each in given.remarks))
    prompt = Prompt(
        kind="feedback",
        text="Resumed by PR feedback",
        speaker=Speaker(given.author.login),
        topic=event.topic,
        data=given.serialised(),
        feedback=Feedback(kind=given.kind, is_bot=is_bot, url=url, text=text),
        url=url,
    )
    receipt = submit(db, service, rules, session, prompt, key)
    return Decision("feedback_queued" if receipt.accepted else receipt.reason, receipt.text, receipt.accepted)
