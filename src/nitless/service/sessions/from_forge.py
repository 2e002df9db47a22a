"""Turn what people say on the forge into prompts and commands."""

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.finding import importance
from nitless.core.pulls import Comment, Pull, User
from nitless.core.sessions import FORGE, Prompt, Session, Speaker
from nitless.forges.protocols import Forge
from nitless.policy import session_access
from nitless.policy.autofix import budget_exhausted, budget_left
from nitless.policy.commands import Command, Mention, is_bare_command
from nitless.policy.triggers import RepoConfig, is_me
from nitless.publish.pull_review import PullReview
from nitless.service.requests import acknowledge, answer, parse_request, why_request_ignored
from nitless.service.sessions import commands
from nitless.service.sessions.edited_comments import on_comment_changed
from nitless.service.sessions.queueing import (
    SessionDeps,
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
_MAX_FINDINGS = 100

PromptEvent = events.Commented | events.IssueOpened | events.PullOpened | events.Assigned | events.ReviewSubmitted


class ForgeRequest(Struct, frozen=True, kw_only=True):
    """A command or prompt from the forge. `key` is the same however often it is delivered, so it acts once."""

    content: Command | Mention
    key: str
    trigger: str | None = "mention"  # None if it can only go to an existing session.
    comment: Comment | None = None
    thread: ThreadContext | None = None
    pull: Pull | None = None
    findings: str = ""  # The open ones, for a "fix" outside any thread.


async def on_forge_request(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event = stored.event
    if not isinstance(event, PromptEvent):
        return None
    if isinstance(event, events.Commented) and event.action != "created":
        return await on_comment_changed(service, event, repo_config)
    forge = service.forge(stored.site)
    me = await forge.me()
    session = await service.store.read(sessions.on_topic, event.topic)
    match event:
        case events.Commented():
            request = await _in_comment(forge, event, session, repo_config, me)
        case events.Assigned():
            request = _in_assignment(event, session, me)
        case events.ReviewSubmitted():
            request = await _in_review(event, stored.id, me)
        case _:
            request = await _in_description(event, me)
    if request is None or (isinstance(request.content, Command) and request.content.name not in commands.NAMES):
        return None
    if skip := why_sessions_off(repo_config):
        return Decision(skip.code, skip.message)
    if isinstance(request.content, Mention) and asks_nothing(request.content.prompt, request.thread, me):
        return Decision("pleasantry", "A thank-you or a dismissal starts nothing.")
    if ignored := await why_request_ignored(service, stored.id, event, repo_config, me):
        return ignored
    if isinstance(event, events.PullOpened) and session_access.is_from_a_session(await forge.pull(event.topic.pull)):
        return Decision("own_pull_request", "A session wrote this description.")
    if not session and request.trigger not in repo_config.of(SessionSettings).on:
        why = f"`on` does not list {request.trigger}, and there is no session here."
        if isinstance(request.content, Command):
            await answer(service, stored.id, event, repo_config, f"Nothing was done: the setting {why}")
        return Decision("trigger_off", why, is_request=isinstance(request.content, Command))
    if isinstance(event, events.Described) and event.unconfirmed_body is not None:
        await answer(service, stored.id, event, repo_config, UNCONFIRMED)
        return Decision("description_altered", UNCONFIRMED, is_request=True)
    if not session and isinstance(request.content, Command) and request.content.name in ("pr", "stop", "status"):
        await answer(service, stored.id, event, repo_config, NO_SESSION)
        return Decision("no_session", NO_SESSION, is_request=True)
    if isinstance(request.content, Command) and (
        refusal := await commands.why_cannot_allow(service, repo_config, event.topic.repo, request.content)
    ):
        await answer(service, stored.id, event, repo_config, refusal.text)
        return Decision(refusal.reason, refusal.text, is_request=True)
    if event.topic.is_pull:
        request = await _with_pull(service, repo_config, request, await forge.pull(event.topic.pull))
    result = await service.store.write(_act, SessionDeps.of(service, stored.site, repo_config), event, request)
    if result.accepted:
        await acknowledge(service, event, request.comment, repo_config)
    return Decision(result.reason, result.text, result.accepted, is_request=result.reason != "repeated")


async def _with_pull(service: Service, repo_config: RepoConfig, request: ForgeRequest, pull: Pull) -> ForgeRequest:
    if request.thread or not (isinstance(request.content, Mention) and session_access.is_fix(request.content.prompt)):
        return replace(request, pull=pull)
    site = pull.ref.repo.site
    review = PullReview(service.forge(site), pull, service.runtime(repo_config), service.marker_secret(site))
    posted = (await review.record()).history.posted
    found = sorted((each.finding for each in posted if each.state == "open" and each.trusted), key=importance)
    rows = (f"{f.place}: {f.title}\n{f.failure_scenario}" for f in found[:_MAX_FINDINGS])
    return replace(request, pull=pull, findings="\n\n".join(rows))


async def _in_comment(
    forge: Forge, event: events.Commented, session: Session | None, repo_config: RepoConfig, me: User
) -> ForgeRequest | None:
    comment, topic = event.comment, event.topic
    content = await parse_request(comment.body, me.login)
    if (isinstance(content, Command) and content.name not in commands.NAMES) or (
        not content and is_bare_command(comment.body)
    ):
        return None
    is_person = not (event.actor.is_bot or is_me(event.actor, me))
    is_followed = is_person and session is not None and _follows(session, event, repo_config.of(SessionSettings))
    may_ask = is_person and topic.is_pull and session_access.is_question_for_anyone(comment.body)
    if not (content or is_followed or may_ask):
        return None
    thread = None
    if is_person and not why_sessions_off(repo_config):
        thread = await find_thread(forge, event)
    comment = replace(comment, inline=thread is not None)
    is_for_us = content is not None or await addresses_us(comment, thread, me)
    if not (is_for_us or is_followed):
        return None
    key, trigger = comment_key(topic, comment), "mention" if is_for_us else None
    return ForgeRequest(
        content=content or Mention(comment.body), key=key, trigger=trigger, comment=comment, thread=thread
    )


def _follows(session: Session, event: events.Commented, settings: SessionSettings) -> bool:
    """Whether a comment with no mention is a prompt. On the session's own pull request, Autofix comes first."""
    is_feedback = settings.autofix and (settings.autofix_reviews if event.thread else settings.autofix_comments)
    is_followed = settings.follow_pr_comments and not (is_feedback and session_access.is_own_pull(session, event.topic))
    is_participant = session.state != "closed" and session_access.is_participant(session, event.actor.login)
    return is_participant and (is_followed or not event.topic.is_pull)


def _in_assignment(event: events.Assigned, session: Session | None, me: User) -> ForgeRequest | None:
    if not any(is_me(user, me) for user in event.assignees):
        return None
    again = f" {session.last_entry}" if session and session.state == "closed" else ""
    return ForgeRequest(
        content=Mention(ASSIGNED), key=f"{sessions.topic_key(event.topic)} start{again}", trigger="assign"
    )


async def _in_description(event: events.IssueOpened | events.PullOpened, me: User) -> ForgeRequest | None:
    """A mention shares its key with an assignment, so a new issue that has both asks once."""
    if (content := await parse_request(event.body or event.unconfirmed_body or "", me.login)) is None:
        return None
    place = "start" if isinstance(content, Mention) else "description"
    return ForgeRequest(content=content, key=f"{sessions.topic_key(event.topic)} {place}")


async def _in_review(event: events.ReviewSubmitted, event_id: int, me: User) -> ForgeRequest | None:
    if (content := await parse_request(event.body, me.login)) is None:
        return None
    return ForgeRequest(
        content=content, key=f"{sessions.topic_key(event.topic)} review {event.review_id or f'event-{event_id}'}"
    )


def _act(db: sa.Connection, deps: SessionDeps, event: events.TopicEvent, request: ForgeRequest) -> SubmitResult:
    topic, speaker, place = event.topic, Speaker(event.actor.login), request.thread.place if request.thread else None
    new = Session(repo=topic.repo, topic=topic, title=topic.title, started_by=speaker)
    session = find_or_start(db, deps, new, FORGE, sessions.topic_key(topic))
    pull = request.pull
    if pull and not (session.pull_author or session_access.is_own_pull(session, topic)):
        session = sessions.change(db, session.id, pull_author=pull.author.login)
    if isinstance(request.content, Command):
        return commands.run_command(db, deps, session, request.content, speaker, request.key, topic, place)
    if not request.trigger and budget_left(session, deps.settings) is None:
        spent = budget_exhausted(deps.settings)  # Not posted: this comment did not mention us.
        return SubmitResult(spent.code, spent.message)
    text = request.content.prompt
    is_author = speaker.login.lower() == session.pull_author.lower() and not session_access.is_own_pull(session, topic)
    prompt = Prompt(
        kind=session_access.kind_of(text, has_findings=bool(place or request.findings)),
        text=with_instructions(text, deps.repo_config),
        speaker=speaker,
        topic=topic,
        thread=place,
        data=request.thread.text if request.thread else request.findings,
        url=request.comment.url if request.comment else topic.url,
        description=event.body if isinstance(event, events.Described) else None,
        for_author=is_author and pull is not None and not pull.from_fork and session_access.asks_for_a_commit(text),
    )
    return submit(db, deps, session, prompt, request.key)
