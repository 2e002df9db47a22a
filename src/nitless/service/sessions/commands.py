"""`!model`, `!pr`, `!stop`, `!status` and `!allow`. They act at once, even during a turn."""

import time
from collections.abc import Mapping

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.agent.forge_tokens import token_repositories
from nitless.config.chat import has_chat
from nitless.config.sessions import READ_ONLY
from nitless.core.events import ThreadPosition, Topic
from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.core.sessions import CommandRun, Prompt, Session, Speaker
from nitless.core.text import clip, count
from nitless.llm.endpoint import choose_endpoint
from nitless.policy.commands import Command
from nitless.policy.session_access import is_owner, may_steer
from nitless.policy.triggers import RepoConfig
from nitless.service.sessions.queueing import SessionDeps, SubmitResult, queue_notice, refuse_speaker, submit
from nitless.service.sessions.turns import spent_so_far, turn_key
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, sessions

NAMES = ("model", "pr", "stop", "status", "allow")
_MAX_ADMITTED = 100


async def why_cannot_allow(
    service: Service, repo_config: RepoConfig, repo: RepoRef, command: Command
) -> SubmitResult | None:
    """Refuse `!allow` for anyone who is not a trigger user, since their comments would be ignored anyway."""
    logins = _logins_in(command.argument) if command.name == "allow" else []
    for login in filter(None, logins[:_MAX_ADMITTED]):
        if not await service.access(repo, repo_config).is_trigger_user(login):
            is_by_list = repo_config.settings.allowed_users is not None
            lacks = "is not in `allowed_users`" if is_by_list else f"is no account with write access to {repo.name}"
            return SubmitResult(
                "not_a_trigger_user", f"Nobody was let in: {clip(login, 200)} {lacks}, so cannot steer."
            )
    return None


def run_command(
    db: sa.Connection,
    deps: SessionDeps,
    session: Session,
    command: Command,
    speaker: Speaker,
    key: str,
    topic: Topic | None = None,
    thread: ThreadPosition | None = None,
) -> SubmitResult:
    """The caller has locked the session, and knows that the speaker is a trigger user."""
    if session_prompts.is_known(db, key):
        return SubmitResult("repeated", "It was already received.", session_id=session.id)
    is_read_only = command.name == "status" or command == Command("model")
    if not (is_read_only or may_steer(session, speaker.login, topic)):
        return refuse_speaker(db, deps.queue, session, speaker, topic, key)
    confirms = command.name == "pr" and command.argument.lower().strip(" .!") == "confirm"
    is_quiet = has_chat(deps.repo_config.values)
    if (confirms or command.name == "allow") and session.owner and not is_owner(session, speaker.login):
        answer = f"Only the session's owner, {session.owner}, can do that."
    elif command.name == "pr":
        prompt = Prompt(kind="pr", text="!pr", speaker=speaker, topic=topic, thread=thread)
        prompt = replace(prompt, text="!pr confirm", confirmed=session.held) if confirms else prompt
        return submit(db, deps, session, prompt, key)
    elif command.name == "stop":
        is_quiet |= session.state == "working"  # The stopped turn posts its own comment.
        answer = stop_turn(db, session, speaker)
    elif command.name == "allow":
        answer = _allow(db, session, speaker, command.argument)
    elif command.name == "model":
        answer = _model(db, deps, session, command.argument)
    else:
        answer = _status(db, deps, session)
    session_prompts.add(db, session.id, key, None)
    session_log.append(
        db, session.id, CommandRun(speaker, clip(f"!{command.name} {command.argument}".strip(), 200), answer)
    )
    queue_notice(db, deps.queue, None if is_quiet else topic, key, answer)
    return SubmitResult("command_answered", answer, True, session.id)


def stop_turn(db: sa.Connection, session: Session, speaker: Speaker) -> str:
    if not (turns := session_prompts.unfinished(db, session.id)):
        return "No turn is running."
    checkpoints.ask_to_stop(db, turn_key(turns[0].turn), Reason.plain(f"{speaker.login} stopped this turn."))
    return "Stopping the turn." + (f" The queue still holds {count(len(turns) - 1, 'prompt')}." if turns[1:] else "")


def _logins_in(argument: str) -> list[str]:
    return [word.lstrip("@").rstrip(".!") for word in argument.replace(",", " ").split() if word != "and"]


def _allow(db: sa.Connection, session: Session, speaker: Speaker, argument: str) -> str:
    logins = _logins_in(argument)
    if not all(logins) or not logins or len(logins) + len(session.admitted) > _MAX_ADMITTED:
        return f"Name who may steer, as in `!allow @login`. A session takes {_MAX_ADMITTED} people at most."
    admitted = tuple(dict.fromkeys((*session.admitted, *(clip(login.lower(), 200) for login in logins))))
    sessions.change(db, session.id, admitted=admitted, owner=session.owner or speaker.login)
    return f"{clip(', '.join(logins), 1000)} may now steer this session."


def _model(db: sa.Connection, deps: SessionDeps, session: Session, wanted: str) -> str:
    settings = deps.repo_config.settings
    endpoint = choose_endpoint(settings, deps.env)
    served = list(dict.fromkeys([*([endpoint.model] if endpoint else ()), *settings.allowed_models]))
    choice = f"The operator serves: {', '.join(f'`{name}`' for name in served) or 'none'}."
    if not wanted:
        return f"This session uses `{session.model or 'no model'}`. {choice}"
    if not (model := next((name for name in served if name.lower() == wanted.lower()), None)):
        return f"That model is not served. {choice}"
    sessions.change(db, session.id, model=model)
    return f"This session now uses `{model}`."


def _status(db: sa.Connection, deps: SessionDeps, session: Session) -> str:
    settings, turns = deps.settings, session_prompts.unfinished(db, session.id)
    waiting = len(turns[1:])
    spent = spent_so_far(db, session)
    lines = [
        f"Session {session.id} is {session.state}, with {count(waiting, 'prompt')} waiting.",
        f"Owner: {session.owner or 'nobody yet'}. Also let in: {', '.join(session.admitted) or 'nobody'}.",
        f"Model: `{session.model or 'none'}`. Budget used: ${spent:.2f} of ${settings.session_budget_usd:g}.",
    ]
    if scope := session.reach:
        left = f"It has {max(scope.expires - time.time(), 0) // 60:.0f} minutes left."
        lines.append(f"Token: {_describe_scope(scope.repositories, scope.permissions)}. {left}")
    elif deps.forge.token_issuer:
        names = tuple(repo.name for repo in token_repositories(session.repo, settings))
        next_scope = _describe_scope(names, settings.token_permissions or READ_ONLY)
        lines.append(f"Token: none is alive. Each turn gets one for {next_scope}.")
    else:
        lines.append(
            f"Token: the bot account's, with no time limit. The sandbox can only read {session.repo.name} with it."
        )
    return "\n".join(f"- {line}" for line in lines)


def _describe_scope(names: tuple[str, ...], permissions: Mapping[str, str]) -> str:
    return f"{', '.join(names)} ({', '.join(f'{name}: {level}' for name, level in sorted(permissions.items()))})"
