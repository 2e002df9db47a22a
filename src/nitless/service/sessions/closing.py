"""Close a session with its issue or pull request, or when it has been idle for long. Its work is kept."""

import asyncio
import time
from contextlib import suppress

import sqlalchemy as sa

from nitless.agent.scratch import remove_leftovers
from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.errors import NotFound, UsageError
from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.core.sessions import Session, SessionClosed
from nitless.policy.triggers import RepoConfig
from nitless.service.sessions.queueing import withdraw
from nitless.service.sessions.turns import turn_key
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, session_work, sessions
from nitless.store.event_log import Decision, StoredEvent
from nitless.store.spend import DAY

SWEEP_SECONDS = 600


async def close_with_topic(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event = stored.event
    if not isinstance(event, events.IssueClosed | events.PullClosed):
        return None
    topic, session = event.topic, await service.store.read(sessions.on_topic, event.topic)
    if session is None:
        return None
    current = [sessions.topic_key(each) for each in (session.topic, session.pull) if each]
    if sessions.topic_key(topic) not in current:  # One of its earlier pull requests.
        return None
    with suppress(NotFound):
        if (await service.forge(stored.site).issue(topic)).is_open:  # It was reopened since.
            return None
    why = f"{'Pull request' if topic.is_pull else 'Issue'} #{topic.number} was closed."
    await service.store.write(lambda db: close(db, sessions.locked(db, session.id), why))
    return Decision("session_ended", why, acted=True)


def close(db: sa.Connection, session: Session, why: str) -> None:
    if session.state == "closed":
        return
    for queued in session_prompts.unfinished(db, session.id):
        if queued.state == "running":
            checkpoints.ask_to_stop(db, turn_key(queued.turn), Reason.plain(why))
        else:
            withdraw(db, queued, why)
    sessions.change(db, session.id, state="closed")
    session_log.append(db, session.id, SessionClosed(why))


async def close_idle_loop(service: Service) -> None:
    while True:
        await close_idle_sessions(service, time.time())
        await asyncio.sleep(SWEEP_SECONDS)


async def close_idle_sessions(service: Service, now: float) -> None:
    settings, store = service.settings, service.store
    for repo in await store.read(sessions.repositories_with_idle):
        with suppress(UsageError):  # Skip a repository whose settings cannot be read.
            days = (await service.repo_config(repo)).of(SessionSettings).session_idle_days
            while await store.write(_close_idle, repo, now - days * DAY, f"It was idle for {days:g} days."):
                pass
    await asyncio.to_thread(remove_leftovers, service.config.data_folder, now)
    code_before = now - settings.code_retention_days * DAY if settings.retain_code else now
    while await store.write(session_work.erase_closed, code_before, keep_work=settings.retain_code):
        pass
    while await store.write(session_work.delete_closed, now - settings.retention_days * DAY):
        pass


def _close_idle(db: sa.Connection, repo: RepoRef, before: float, why: str) -> bool:
    idle = sessions.idle_since(db, repo, before)
    for session_id in idle:
        if (session := sessions.locked(db, session_id)).state == "idle":
            close(db, session, why)
    return bool(idle)
