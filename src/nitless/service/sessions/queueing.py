"""Put a prompt in a session's queue, or say why not. Each function is part of its caller's transaction."""

import logging
import time
from collections.abc import Mapping

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from nitless.config.chat import has_chat
from nitless.config.sessions import SessionSettings
from nitless.core.events import Topic
from nitless.core.pulls import Comment
from nitless.core.reason import Reason
from nitless.core.sessions import Prompt, PromptQueued, Session, SessionNotice, SessionStarted, Speaker, TurnEnded
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.llm.endpoint import choose_endpoint
from nitless.policy import autofix
from nitless.policy.session_access import may_steer
from nitless.policy.triggers import OUT_OF_SCOPE, RepoConfig
from nitless.publish.markdown import blocks
from nitless.service.job import partition_of
from nitless.service.notices import PostNotice
from nitless.service.runtime.queue import Queue
from nitless.service.sessions.turns import OPERATOR_MUST_LOOK, RunTurn, idle_if_done
from nitless.service.state import Service
from nitless.store import audit, session_log, session_prompts, sessions
from nitless.store.database import after_commit, lock
from nitless.store.session_prompts import QueuedPrompt

log = logging.getLogger(__name__)

ONLY_A_MENTION = "(Only your name. Do what the description or the thread asks for.)"


class SessionDeps(Struct, frozen=True):
    """What queueing a prompt or running a command needs, for one repository."""

    queue: Queue
    forge: Forge
    repo_config: RepoConfig
    env: Mapping[str, str]

    @classmethod
    def of(cls, service: Service, site: str, repo_config: RepoConfig) -> "SessionDeps":
        return cls(service.queue, service.forge(site), repo_config, service.config.env)

    @property
    def settings(self) -> SessionSettings:
        return self.repo_config.of(SessionSettings)


class SubmitResult(Struct, frozen=True):
    """The answer to a prompt or a command. With a `session_id`, that session's log already shows what matters."""

    reason: str
    text: str = ""
    accepted: bool = False
    session_id: int | None = None
    turn: int | None = None


def why_sessions_off(repo_config: RepoConfig, *, needs_scope: bool = True) -> Reason | None:
    if needs_scope and not repo_config.in_scope:
        return OUT_OF_SCOPE
    if not (repo_config.policy.sessions and repo_config.policy.post):
        return Reason("sessions_off", "Sessions are off for this repository: `sessions` and `post` must both be on.")
    return None


def comment_key(topic: Topic, comment: Comment) -> str:
    return f"{sessions.topic_key(topic)} {'inline' if comment.inline else 'comment'} {comment.id}"


def with_instructions(text: str, repo_config: RepoConfig) -> str:
    return blocks(text.strip() or ONLY_A_MENTION, repo_config.of(SessionSettings).comment_instructions)


def find_or_start(db: sa.Connection, deps: SessionDeps, new: Session, origin: str, key: str) -> Session:
    """Lock the session that is linked to `key`, or add `new` with the model and effort configured now."""
    lock(db, "sessions")
    if found := sessions.linked(db, origin, key):
        return sessions.locked(db, found.id)
    endpoint = choose_endpoint(deps.repo_config.settings, deps.env)
    model, effort = endpoint.model if endpoint else None, deps.repo_config.settings.reasoning_effort
    session = sessions.add(db, replace(new, title=clip(new.title, 300), model=model, effort=effort))
    sessions.link(db, session.id, origin, key)
    session_log.append(
        db, session.id, SessionStarted(new.started_by, session.title, new.topic.url if new.topic else "")
    )
    facts = {"session": session.id, "about": new.topic.url if new.topic else str(new.repo), "by": new.started_by.login}
    after_commit(db, lambda: log.info("session started", extra=facts))
    return session


def submit(
    db: sa.Connection, deps: SessionDeps, session: Session, prompt: Prompt, key: str, delay: float = 0
) -> SubmitResult:
    """The caller has locked the session, and knows that the speaker is a trigger user."""
    settings, login = deps.settings, prompt.speaker.login
    if session_prompts.is_known(db, key):
        return SubmitResult("repeated", "It was already received.", session_id=session.id)
    is_work = prompt.kind in ("work", "fix", "pr")
    if is_work and not may_steer(session, login, prompt.topic):
        return refuse_speaker(db, deps.queue, session, prompt.speaker, prompt.topic, key)
    waiting = sum(each.state == "queued" for each in session_prompts.unfinished(db, session.id))
    load = autofix.SessionLoad(
        waiting, session_prompts.unattended_since(db, session.id, time.time() - autofix.WINDOW_SECONDS)
    )
    skip = autofix.why_full(session, load, settings, prompt)
    for_operator = None if skip or prompt.kind == "pr" else _why_no_model(deps, session)
    if refusal := skip or for_operator:
        session_prompts.add(db, session.id, key, None)
        session_log.append(db, session.id, SessionNotice(f"A prompt from {login} was refused. {refusal.message}", True))
        if not prompt.is_unattended and (skip or not has_chat(deps.repo_config.values)):
            queue_notice(db, deps.queue, prompt.topic, key, refusal.message if skip else OPERATOR_MUST_LOOK)
        return SubmitResult(refusal.code, refusal.message, session_id=session.id)
    turn = session_prompts.add(db, session.id, key, prompt)
    sessions.change(db, session.id, state="working", owner=session.owner or (login if is_work else None))
    session_log.append(db, session.id, PromptQueued(turn, replace(prompt, data="")))
    audit.note(db, login, "asked", f"session {session.id}, turn {turn}: {prompt.kind}", session.repo)
    deps.queue.put(db, RunTurn.of(session.id, turn), delay)
    return SubmitResult("prompt_queued", f"Turn {turn} of session {session.id}.", True, session.id, turn)


def refuse_speaker(
    db: sa.Connection, queue: Queue, session: Session, speaker: Speaker, topic: Topic | None, key: str
) -> SubmitResult:
    """Refuse someone who may not steer the session. Only their first attempt gets a reply."""
    login = speaker.login
    text = f"{login} has not been let in to steer this session, but may ask questions. "
    text += f"Its owner, {session.owner}, can say `!allow @{login}`."
    session_prompts.add(db, session.id, key, None)
    if login.lower() not in session.turned_away:
        sessions.change(db, session.id, turned_away=(*session.turned_away, login.lower()))
        session_log.append(db, session.id, SessionNotice(text))
        queue_notice(db, queue, topic, key, text)
    return SubmitResult("not_admitted", text, session_id=session.id)


def withdraw(db: sa.Connection, queued: QueuedPrompt, why: str) -> None:
    session_prompts.finish(db, queued.turn)
    session_log.append(db, queued.session_id, TurnEnded(turn=queued.turn, outcome="withdrawn", notes=(why,)))
    idle_if_done(db, queued.session_id)


def queue_notice(db: sa.Connection, queue: Queue, topic: Topic | None, key: str, text: str) -> None:
    """Queue one comment on `topic`. There is none if the request did not come from the forge."""
    if topic:
        queue.put(db, PostNotice(name=f"answer {key}", lane=partition_of(topic), topic=topic, text=text))


def _why_no_model(deps: SessionDeps, session: Session) -> Reason | None:
    settings = replace(deps.repo_config.settings, model=session.model or deps.repo_config.settings.model)
    if not choose_endpoint(settings, deps.env):
        return Reason("no_model", "No model is set up. Give the service a model key.")
    return None
