"""Handle the edit or deletion of a prompt's comment. An edit starts nothing, since any writer can make one."""

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core import events
from nitless.core.reason import Reason
from nitless.core.secrets import redact
from nitless.core.sessions import SessionNotice
from nitless.policy.commands import Command, Mention
from nitless.policy.session_access import asks_for_a_commit, is_pleasantry, is_question
from nitless.policy.triggers import RepoConfig, is_me
from nitless.service.requests import parse_request
from nitless.service.sessions import commands
from nitless.service.sessions.queueing import (
    SessionDeps,
    comment_key,
    queue_notice,
    why_sessions_off,
    with_instructions,
    withdraw,
)
from nitless.service.sessions.turns import turn_key
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, sessions
from nitless.store.event_log import Decision
from nitless.store.session_prompts import QueuedPrompt

EDIT_IGNORED = "The agent does not see an edit. To ask for something else, post a new comment."


async def on_comment_changed(service: Service, event: events.Commented, repo_config: RepoConfig) -> Decision | None:
    forge, comment, actor = service.forge(event.topic.repo.site), event.comment, event.actor
    if is_me(comment.author, me := await forge.me()) or comment.author.is_bot or why_sessions_off(repo_config):
        return None
    keys = [comment_key(event.topic, comment)]
    if not forge.capabilities.names_threads:
        keys.append(comment_key(event.topic, replace(comment, inline=True)))
    request = await parse_request(comment.body, me.login)
    deps = SessionDeps.of(service, event.topic.repo.site, repo_config)
    if decision := await service.store.write(_change_prompt, deps, event, keys, request):
        return decision
    if request is None:
        return None
    asks = request.name in commands.NAMES if isinstance(request, Command) else not is_pleasantry(request.prompt)
    is_own_edit = event.action != "deleted" and actor.login == comment.author.login
    if asks and is_own_edit and await service.access(event.topic.repo, repo_config).is_trigger_user(actor.login):
        await service.store.write(queue_notice, deps.queue, event.topic, f"edit of {keys[0]}", EDIT_IGNORED)
    return Decision(f"comment_{event.action}", f"A comment that was {event.action} starts nothing. Post a new one.")


def _change_prompt(
    db: sa.Connection,
    deps: SessionDeps,
    event: events.Commented,
    keys: list[str],
    request: Command | Mention | None,
) -> Decision | None:
    """Update, withdraw or stop the comment's turn. Return None if it is neither queued nor running."""
    if (session := sessions.on_topic(db, event.topic)) is None:
        return None
    sessions.locked(db, session.id)
    if (queued := next(filter(None, (session_prompts.by_key(db, key) for key in keys)), None)) is None:
        return None
    prompter, key = queued.prompt.speaker.login, f"edit of {keys[0]}"
    what = f"The comment of {prompter} was {event.action}"
    if queued.state == "running" and event.action == "deleted":
        checkpoints.ask_to_stop(db, turn_key(queued.turn), Reason.plain(f"{what}, so its turn was stopped."))
        return Decision("turn_stopped", f"{what}.", acted=True)
    if queued.state == "running":
        queue_notice(db, deps.queue, event.topic, key, f"{what} after its turn began. {EDIT_IGNORED}")
        return Decision("comment_edited", EDIT_IGNORED)
    if event.action == "edited" and event.actor.login == prompter and not isinstance(request, Command):
        return _reword(
            db, queued, with_instructions(request.prompt if request else event.comment.body, deps.repo_config)
        )
    withdraw(db, queued, f"{what} before its turn came.")
    queue_notice(
        db,
        deps.queue,
        event.topic,
        key,
        f"{what} before its turn came, so it is left out. To ask again, post a new one.",
    )
    return Decision("prompt_withdrawn", f"{what} before its turn came.", acted=True)


def _reword(db: sa.Connection, queued: QueuedPrompt, text: str) -> Decision:
    """An edited `fix` or `!pr` becomes an ordinary request for work."""
    prompt = queued.prompt
    if redact(text) != prompt.text:
        kind = "question" if prompt.kind == "question" or is_question(text) else "work"
        for_author = prompt.for_author and asks_for_a_commit(text)
        reworded = replace(prompt, kind=kind, text=text, confirmed="", for_author=for_author)
        session_prompts.reword(db, queued.turn, reworded)
        session_log.append(db, queued.session_id, SessionNotice(f"The prompt of turn {queued.turn} was edited: {text}"))
    return Decision("prompt_edited", "Its turn gets the new text.", acted=True)
