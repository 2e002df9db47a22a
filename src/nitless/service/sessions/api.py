"""The way into a session from chat and the web app. A comment on the forge passes the same checks."""

import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.core.sessions import CommandRun, Prompt, Session, Speaker
from nitless.core.text import clip, squeeze
from nitless.policy.commands import COMMANDS, MAX_COMMENT_CHARS, NO_SUCH_COMMAND, Command
from nitless.policy.session_access import is_pleasantry, kind_of
from nitless.policy.triggers import RepoConfig
from nitless.service.events.requests import parse_request
from nitless.service.sessions import commands
from nitless.service.sessions.queueing import SubmitResult, find_or_start, submit, why_sessions_off
from nitless.service.state import Service
from nitless.store import session_log, sessions

__all__ = ["SubmitResult", "say", "start", "stop"]


async def start(service: Service, repo: RepoRef, speaker: Speaker, text: str, key: str, *, place: str) -> SubmitResult:
    """A session with no issue. `place` names its thread behind the speaker's door, and `key` the message.

    Like `say`, it raises if the forge or the database cannot answer. Calling it again is then safe.
    """
    rules = await service.rules(repo)
    said = await _heard(service, rules, repo, speaker, text)
    if isinstance(said, SubmitResult):
        return said
    title = clip(squeeze(said.text.partition("\n")[0]), 80) if isinstance(said, Prompt) else repo.name
    new = Session(repo=repo, title=title, started_by=speaker)

    def begin(db: sa.Connection) -> SubmitResult:
        return _act(db, service, rules, find_or_start(db, service, rules, new, speaker.door, place), said, speaker, key)

    return await service.quick_store.write(begin)


async def say(service: Service, session_id: int, speaker: Speaker, text: str, key: str) -> SubmitResult:
    """A prompt or a command. The same `key` acts once. A prompt takes a closed session up again."""
    if (session := await service.quick_store.read(sessions.get, session_id)) is None:
        return SubmitResult("no_session", "That session is gone.")
    rules = await service.rules(session.repo)
    said = await _heard(service, rules, session.repo, speaker, text)
    if isinstance(said, SubmitResult):
        return said
    return await service.quick_store.write(
        lambda db: _act(db, service, rules, sessions.locked(db, session_id), said, speaker, key)
    )


async def stop(service: Service, session_id: int, speaker: Speaker) -> SubmitResult:
    """For an operator: it needs no admission to the session."""

    def halt(db: sa.Connection) -> SubmitResult:
        if (session := sessions.get(db, session_id, lock=True)) is None:
            return SubmitResult("no_session", "That session is gone.")
        answer = commands.stop_turn(db, session, speaker)
        session_log.append(db, session_id, CommandRun(speaker, "!stop", answer))
        return SubmitResult("command_answered", answer, True, session_id)

    return await service.quick_store.write(halt)


async def _heard(
    service: Service, rules: RepoConfig, repo: RepoRef, speaker: Speaker, text: str
) -> SubmitResult | Command | Prompt:
    if skip := why_sessions_off(rules):
        return SubmitResult(skip.code, skip.message)
    if not await service.is_trigger_user(repo, speaker.login, rules):
        return SubmitResult("user_not_allowed", f"{speaker.login} may not ask nitless for work in {repo.name}.")
    if len(text) > MAX_COMMENT_CHARS:
        return SubmitResult("too_long", f"A prompt may have {MAX_COMMENT_CHARS:,} characters at most.")
    said = await parse_request(text, (await service.forge(repo.site).me()).login)
    if isinstance(said, Command):
        if said.name not in COMMANDS:
            return SubmitResult("unknown_command", NO_SUCH_COMMAND)
        if said.name not in commands.NAMES:
            return SubmitResult("not_here", f"Say `!{said.name}` on the pull request.")
        return await commands.why_not_admissible(service, rules, repo, said) or said
    if not (text := (said.prompt if said else text).strip()):
        return SubmitResult("empty", "Say what you want done.")
    if is_pleasantry(text):
        return SubmitResult("pleasantry")
    return Prompt(kind=kind_of(text), text=text, speaker=speaker)


def _act(
    db: sa.Connection,
    service: Service,
    rules: RepoConfig,
    session: Session,
    said: Command | Prompt,
    by: Speaker,
    key: str,
) -> SubmitResult:
    key = f"{by.door} {session.id} {clip(key, 300)}"
    if isinstance(said, Command):
        return commands.run_command(db, service, rules, session, said, by, key)
    return submit(db, service, rules, session, said, key)
