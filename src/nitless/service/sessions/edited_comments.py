"""A prompt's comment was edited or deleted. An edit never starts anything, since any writer can make one."""

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core import events
from nitless.core.reason import Reason
from nitless.core.secrets import redact
from nitless.core.sessions import SessionNotice
from nitless.policy.commands import Command, Mention
from nitless.policy.session_access import is_pleasantry
from nitless.policy.triggers import RepoConfig, is_me
from nitless.service.events.requests import parse_request
from nitless.service.sessions import commands
from nitless.service.sessions.queueing import comment_key, queue_notice, why_sessions_off, with_instructions, withdraw
from nitless.service.sessions.turns import turn_key
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, sessions
from nitless.store.event_log import Decision
from nitless.store.session_prompts import QueuedPrompt

UNSEEN = "The agent does not see an edit. To ask for something else, post a new comment."


async def on_comment_changed(service: Service, event: events.Commented, rules: RepoConfig) -> Decision | None:
    forge, comment, actor = service.forge(event.topic.repo.site), event.comment, event.actor
    if is_me(comment.author, me := await forge.me()) or comment.author.is_bot or why_sessions_off(rules):
        return None
    keys = [comment_key(event.topic, comment)]
    if not forge.abilities.names_threads:
        keys.append(comment_key(event.topic, replace(comment, inline=True)))
    said = await parse_request(comment.body, me.login)
    if decision := await service.store.write(_change_prompt, service, rules, event, keys, said):
        return decision
    if said is None:
        return None
    asks = said.name in commands.NAMES if isinstance(said, Command) else not is_pleasantry(said.prompt)
    is_own_edit = event.action != "deleted" and actor.login == comment.author.login
    if asks and is_own_edit and await service.is_trigger_user(event.topic.repo, actor.login, rules):
        await service.store.write(queue_notice, service, event.topic, f"edit of {keys[0]}", UNSEEN)
    return Decision(f"comment_{event.action}", f"A comment that was {event.action} starts nothing. Post a new one.")


def _change_prompt(
    db: sa.Connection,
    service: Service,
    rules: RepoConfig,
    event: events.Commented,
    keys: list[str],
    said: Command | Mention | None,
) -> Decision | None:
    """None unless the comment's turn is waiting or running. Whoever asked hears once what became of it."""
    if (session := sessions.on_topic(db, event.topic)) is None:
        return None
    sessions.locked(db, session.id)
    if (queued := next(filter(None, (session_prompts.by_key(db, key) for key in keys)), None)) is None:
        return None
    asker, key = queued.prompt.speaker.login, f"edit of {keys[0]}"
    what = f"The comment of {asker} was {event.action}"
    if queued.state == "running" and event.action == "deleted":
        checkpoints.ask_to_stop(db, turn_key(queued.turn), Reason.plain(f"{what}, so its turn was stopped."))
        return Decision("turn_stopped", f"{what}.", acted=True)
    if queued.state == "running":
        queue_notice(db, service, event.topic, key, f"{what} after its turn began. {UNSEEN}")
        return Decision("comment_edited", UNSEEN)
    if event.action == "edited" and event.actor.login == asker and not isinstance(said, Command):
        return _reword(db, queued, with_instructions(said.prompt if said else event.comment.body, rules))
    withdraw(db, queued, f"{what} before its turn came.")
    queue_notice(
        db, service, event.topic, key, f"{what} before its turn came, so it is left out. To ask again, post a new one."
    )
    return Decision("prompt_withdrawn", f"{what} before its turn came.", acted=True)


def _reword(db: sa.Connection, queued: QueuedPrompt, text: str) -> Decision:
    """What is no longer a plain `fix` or `!pr` is an ordinary request."""
    prompt = queued.prompt
    if redact(text) != prompt.text:
        kind = "question" if prompt.kind == "question" else "work"
        session_prompts.reword(db, queued.turn, replace(prompt, kind=kind, text=text, confirmed=""))
        session_log.append(db, queued.session_id, SessionNotice(f"The prompt of turn {queued.turn} was edited: {text}"))
    return Decision("prompt_edited", "Its turn gets the new text.", acted=True)
