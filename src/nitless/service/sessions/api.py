"""Send prompts and commands to a session from chat and the web app, with the same checks as on the forge."""

import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.core.sessions import CommandRun, Prompt, Session, Speaker
from nitless.core.text import clip, squeeze
from nitless.policy.commands import COMMANDS, MAX_COMMENT_CHARS, NO_SUCH_COMMAND, Command, is_bare_command
from nitless.policy.session_access import is_pleasantry, kind_of
from nitless.policy.triggers import RepoConfig
from nitless.service.requests import parse_request
from nitless.service.sessions import commands
from nitless.service.sessions.queueing import SessionDeps, SubmitResult, find_or_start, submit, why_sessions_off
from nitless.service.state import Service
from nitless.store import session_log, sessions

__all__ = ["SubmitResult", "say", "start", "stop"]


async def start(service: Service, repo: RepoRef, speaker: Speaker, text: str, key: str, *, place: str) -> SubmitResult:
    """Start a session with no issue. `place` identifies its chat thread, and `key` the message.

    Like `say`, it raises if the forge or the database cannot answer. Calling it again is then safe.
    """
    repo_config = await service.repo_config(repo)
    request = await _parse(service, repo_config, repo, speaker, text)
    if isinstance(request, SubmitResult):
        return request
    title = clip(squeeze(request.text.partition("\n")[0]), 80) if isinstance(request, Prompt) else repo.name
    new, deps = Session(repo=repo, title=title, started_by=speaker), SessionDeps.of(service, repo.site, repo_config)
    return await service.quick_store.write(
        lambda db: _act(db, deps, find_or_start(db, deps, new, speaker.origin, place), request, speaker, key)
    )


async def say(service: Service, session_id: int, speaker: Speaker, text: str, key: str) -> SubmitResult:
    """Send a prompt or a command. Each `key` acts once. A prompt reopens a closed session."""
    if (session := await service.quick_store.read(sessions.get, session_id)) is None:
        return SubmitResult("no_session", "That session is gone.")
    repo_config = await service.repo_config(session.repo)
    request = await _parse(service, repo_config, session.repo, speaker, text)
    if isinstance(request, SubmitResult):
        return request
    deps = SessionDeps.of(service, session.repo.site, repo_config)
    return await service.quick_store.write(
        lambda db: _act(db, deps, sessions.locked(db, session_id), request, speaker, key)
    )


def stop(db: sa.Connection, session_id: int, speaker: Speaker) -> None:
    """Stop the running turn for an operator, who need not be allowed to steer the session."""
    if session := sessions.get(db, session_id, lock=True):
        session_log.append(db, session_id, CommandRun(speaker, "!stop", commands.stop_turn(db, session, speaker)))


async def _parse(
    service: Service, repo_config: RepoConfig, repo: RepoRef, speaker: Speaker, text: str
) -> SubmitResult | Command | Prompt:
    if skip := why_sessions_off(repo_config):
        return SubmitResult(skip.code, skip.message)
    if not await service.access(repo, repo_config).is_trigger_user(speaker.login):
        return SubmitResult("user_not_allowed", f"{speaker.login} may not ask nitless for work in {repo.name}.")
    if len(text) > MAX_COMMENT_CHARS:
        return SubmitResult("too_long", f"A prompt may have {MAX_COMMENT_CHARS:,} characters at most.")
    request = await parse_request(text, (await service.forge(repo.site).me()).login)
    if isinstance(request, Command):
        if request.name not in COMMANDS:
            return SubmitResult("unknown_command", NO_SUCH_COMMAND)
        if request.name not in commands.NAMES:
            return SubmitResult("not_here", f"Say `!{request.name}` on the pull request.")
        return await commands.why_cannot_allow(service, repo_config, repo, request) or request
    if is_bare_command(text):
        return SubmitResult("unknown_command", NO_SUCH_COMMAND)
    if not (text := (request.prompt if request else text).strip()):
        return SubmitResult("empty", "Say what you want done.")
    if is_pleasantry(text):
        return SubmitResult("pleasantry")
    return Prompt(kind=kind_of(text), text=text, speaker=speaker)


def _act(
    db: sa.Connection, deps: SessionDeps, session: Session, request: Command | Prompt, by: Speaker, key: str
) -> SubmitResult:
    key = f"{by.origin} {session.id} {clip(key, 300)}"
    if isinstance(request, Command):
        return commands.run_command(db, deps, session, request, by, key)
    return submit(db, deps, session, request, key)
