"""Turn what people say on the forge into prompts and commands."""

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.pulls import Comment, User
from nitless.core.sessions import FORGE, Prompt, Session, Speaker
from nitless.policy import session_access
from nitless.policy.autofix import budget_exhausted, budget_left
from nitless.policy.commands import Command, Mention
from nitless.policy.triggers import RepoConfig, is_me
from nitless.service.events.requests import acknowledge, answer, parse_request, why_request_ignored
from nitless.service.sessions import commands
from nitless.service.sessions.edited_comments import on_comment_changed
from nitless.service.sessions.queueing import (
    SubmitResult,
    comment_key,
    find_or_start,
    submit,
    why_sessions_off,
    with_instructions,
)
from nitless.service.sessions.review_threads import ThreadContext, addresses_us, asks_nothing, find_thread
from nitless.service.state import Service
from nitless.store import sessions
from nitless.store.event_log import Decision, StoredEvent

ASSIGNED = "This is assigned to you. Do what it asks for."
UNCONFIRMED = (
    "Nothing was started, since someone else may have edited the description before I read it. "
    "To ask again, mention me in a comment."
)
NO_SESSION = "There is no session here yet. Mention me with a question or a task to start one."

PromptEvent = events.Commented | events.IssueOpened | events.PullOpened | events.Assigned | events.ReviewSubmitted


class ForgeRequest(Struct, frozen=True, kw_only=True):
    """What someone said to us. `key` names it, whichever way and however often it arrives."""

    said: Command | Mention
    key: str
    starts_by: str | None = "mention"  # None for words that can only reach a session that is open.
    comment: Comment | None = None
    thread: ThreadContext | None = None


async def on_forge_request(service: Service, stored: StoredEvent, rules: RepoConfig) -> Decision | None:
    event = stored.event
    if not isinstance(event, PromptEvent):
        return None
    if isinstance(event, events.Commented) and event.action != "created":
        return await on_comment_changed(service, event, rules)
    me = await service.forge(stored.site).me()
    session = await service.store.read(sessions.on_topic, event.topic)
    match event:
        case events.Commented():
            words = await _in_comment(service, event, session, rules, me)
        case events.Assigned():
            words = _in_assignment(event, session, me)
        case events.ReviewSubmitted():
            words = await _in_review(event, stored.id, me)
        case _:
            words = await _in_description(event, me)
    if words is None or (isinstance(words.said, Command) and words.said.name not in commands.NAMES):
        return None
    if skip := why_sessions_off(rules):
        return Decision(skip.code, skip.message)
    if isinstance(words.said, Mention) and asks_nothing(words.said.prompt, words.thread, me):
        return Decision("pleasantry", "A thank-you or a dismissal starts nothing.")
    if unheard := await why_request_ignored(service, stored.id, event, rules, me):
        return unheard
    if await _is_by_an_agent(service, event):
        return Decision("own_pull_request", "A session wrote this description.")
    if not session and words.starts_by not in rules.of(SessionSettings).on:
        return Decision("trigger_off", f"`on` does not list {words.starts_by}, and there is no session here.")
    if isinstance(event, events.Described) and event.unconfirmed_body is not None:
        await answer(service, stored.id, event, rules, UNCONFIRMED)
        return Decision("description_altered", UNCONFIRMED, is_request=True)
    if not session and isinstance(words.said, Command) and words.said.name in ("pr", "stop", "status"):
        await answer(service, stored.id, event, rules, NO_SESSION)
        return Decision("no_session", NO_SESSION, is_request=True)
    if isinstance(words.said, Command) and (
        refusal := await commands.why_not_admissible(service, rules, event.topic.repo, words.said)
    ):
        await answer(service, stored.id, event, rules, refusal.text)
        return Decision(refusal.reason, refusal.text, is_request=True)
    receipt = await service.store.write(_act, service, rules, event, words)
    if receipt.accepted:
        await acknowledge(service, event, words.comment, rules)
    return Decision(receipt.reason, receipt.text, receipt.accepted, is_request=receipt.reason != "repeated")


async def _in_comment(
    service: Service, event: events.Commented, session: Session | None, rules: RepoConfig, me: User
) -> ForgeRequest | None:
    comment, topic = event.comment, event.topic
    said = await parse_request(comment.body, me.login)
    if isinstance(said, Command) and said.name not in commands.NAMES:
        return None
    is_person = not (event.actor.is_bot or is_me(event.actor, me))
    is_followed = is_person and session is not None and _follows(session, event, rules.of(SessionSettings))
    may_ask = is_person and topic.is_pull and session_access.is_question_for_anyone(comment.body)
    if not (said or is_followed or may_ask):
        return None
    thread = None
    if is_person and not why_sessions_off(rules):
        thread = await find_thread(service.forge(topic.repo.site), event)
    comment = replace(comment, inline=thread is not None)
    is_for_us = said is not None or await addresses_us(comment, thread, me)
    if not (is_for_us or is_followed):
        return None
    key, starts_by = comment_key(topic, comment), "mention" if is_for_us else None
    return ForgeRequest(
        said=said or Mention(comment.body), key=key, starts_by=starts_by, comment=comment, thread=thread
    )


def _follows(session: Session, event: events.Commented, settings: SessionSettings) -> bool:
    """On the session's own pull request, Autofix comes first."""
    is_feedback = settings.autofix and (settings.autofix_reviews if event.thread else settings.autofix_comments)
    is_followed = settings.follow_pr_comments and not (is_feedback and is_own_pull(session, event.topic))
    is_heard = session.state != "closed" and session_access.is_participant(session, event.actor.login)
    return is_heard and (is_followed or not event.topic.is_pull)


def _in_assignment(event: events.Assigned, session: Session | None, me: User) -> ForgeRequest | None:
    if not any(is_me(user, me) for user in event.assignees):
        return None
    again = f" {session.last_entry}" if session and session.state == "closed" else ""
    return ForgeRequest(
        said=Mention(ASSIGNED), key=f"{sessions.topic_key(event.topic)} start{again}", starts_by="assign"
    )


async def _in_description(event: events.IssueOpened | events.PullOpened, me: User) -> ForgeRequest | None:
    """A mention shares its key with an assignment, so a new issue that has both asks once."""
    if (said := await parse_request(event.body or event.unconfirmed_body or "", me.login)) is None:
        return None
    place = "start" if isinstance(said, Mention) else "description"
    return ForgeRequest(said=said, key=f"{sessions.topic_key(event.topic)} {place}")


async def _in_review(event: events.ReviewSubmitted, event_id: int, me: User) -> ForgeRequest | None:
    if (said := await parse_request(event.body, me.login)) is None:
        return None
    return ForgeRequest(
        said=said, key=f"{sessions.topic_key(event.topic)} review {event.review_id or f'event-{event_id}'}"
    )


async def _is_by_an_agent(service: Service, event: PromptEvent) -> bool:
    if not isinstance(event, events.PullOpened):
        return False
    return session_access.is_from_a_session(await service.forge(event.topic.repo.site).pull(event.topic.pull))


def _act(
    db: sa.Connection, service: Service, rules: RepoConfig, event: events.TopicEvent, words: ForgeRequest
) -> SubmitResult:
    topic, speaker, place = event.topic, Speaker(event.actor.login), words.thread.place if words.thread else None
    new = Session(repo=topic.repo, topic=topic, title=topic.title, started_by=speaker)
    session = find_or_start(db, service, rules, new, FORGE, sessions.topic_key(topic))
    if isinstance(words.said, Command):
        return commands.run_command(db, service, rules, session, words.said, speaker, words.key, topic, place)
    if not words.starts_by and budget_left(session, rules.of(SessionSettings)) is None:
        spent = budget_exhausted(rules.of(SessionSettings))  # People may go on talking, and not be told each time.
        return SubmitResult(spent.code, spent.message)
    text = words.said.prompt
    prompt = Prompt(
        kind=session_access.kind_of(text, in_thread=place is not None),
        text=with_instructions(text, rules),
        speaker=speaker,
        topic=topic,
        thread=place,
        data=words.thread.text if words.thread else "",
        url=words.comment.url if words.comment else topic.url,
        description=event.body if isinstance(event, events.Described) else None,
    )
    return submit(db, service, rules, session, prompt, words.key)


def is_own_pull(session: Session, topic: events.Topic) -> bool:
    """Of the topics that lead to a session, all but the one that it began on."""
    return topic.is_pull and not (session.topic and sessions.topic_key(session.topic) == sessions.topic_key(topic))
