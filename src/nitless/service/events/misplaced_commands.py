"""Answer a command that can do nothing where it was said, so that nobody waits for it."""

from nitless.core import events
from nitless.forges.protocols import Forge
from nitless.policy.commands import COMMANDS, NO_SUCH_COMMAND, PULL_COMMANDS, Command, Mention, is_bare_command
from nitless.policy.session_access import is_from_a_session, is_pleasantry
from nitless.policy.triggers import MODE_OFF, RepoConfig
from nitless.publish.commands import NO_FINDING, why_not_dismissed
from nitless.service.requests import answer, parse_request, why_request_ignored
from nitless.service.reviews.unreviewed_checks import pull_review_of
from nitless.service.sessions import commands as session_commands
from nitless.service.sessions.review_threads import find_thread
from nitless.service.state import Service
from nitless.store import sessions
from nitless.store.event_log import Decision, StoredEvent

_NO_PULL = "An issue has no change to review. Say `/nitless:{}` on a pull request."
_NOT_IN_DESCRIPTION = "A description can be edited by others, so say `/nitless:{}` in a comment."
_NO_SESSIONS = "Sessions are off for this repository. Say `/nitless:help` for the commands."

CommandEvent = events.Commented | events.ReviewSubmitted | events.PullOpened | events.IssueOpened


async def answer_misplaced_command(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, forge = stored.event, service.forge(stored.site)
    if not (isinstance(event, CommandEvent) and repo_config.in_scope):
        return None
    if isinstance(event, events.Commented) and event.action != "created":
        return None
    me = await forge.me()
    text = event.comment.body if isinstance(event, events.Commented) else event.body
    said = await parse_request(text, me.login)
    if not said and is_bare_command(text) and await _is_in_our_conversation(service, forge, event):
        said = Command(text.strip())
    if not (said and (hint := await _hint(service, forge, event, said, repo_config))):
        return None
    if isinstance(event, events.PullOpened) and is_from_a_session(await forge.pull(event.topic.pull)):
        return None
    if refusal := await why_request_ignored(service, stored.id, event, repo_config, me):
        return refusal
    await answer(service, stored.id, event, repo_config, hint)
    return Decision("unknown_command" if hint == NO_SUCH_COMMAND else "misplaced_command", hint, is_request=True)


async def _is_in_our_conversation(service: Service, forge: Forge, event: CommandEvent) -> bool:
    """Elsewhere an unknown `!word` may be for another bot."""
    return bool(await service.store.read(sessions.on_topic, event.topic)) or await _is_under_a_finding(forge, event)


async def _is_under_a_finding(forge: Forge, event: CommandEvent) -> bool:
    thread = await find_thread(forge, event) if isinstance(event, events.Commented) else None
    return thread is not None and thread.is_under_our_finding(await forge.me())


async def _hint(
    service: Service, forge: Forge, event: CommandEvent, said: Command | Mention, repo_config: RepoConfig
) -> str | None:
    """None if another listener answers it. With reviews and sessions both off, a mention gets no answer."""
    only_reviews = not repo_config.policy.sessions and repo_config.policy.mode != "off"
    if isinstance(said, Mention):
        if not (only_reviews and isinstance(event, events.Commented)) or is_pleasantry(said.prompt):
            return None
        return None if await find_thread(forge, event) else _NO_SESSIONS
    if said.name not in COMMANDS:
        return NO_SUCH_COMMAND
    if said.name in session_commands.NAMES:
        return None if repo_config.policy.sessions else _NO_SESSIONS
    if said.name in PULL_COMMANDS and not event.topic.is_pull:
        return _NO_PULL.format(said.name)
    if said.name == "dismiss":
        if not (isinstance(event, events.Commented) and event.topic.is_pull):
            return NO_FINDING
        if repo_config.policy.mode == "off":
            return f"The check was not updated. {MODE_OFF.message}"
        if await _is_under_a_finding(forge, event):
            return None
        return await why_not_dismissed(pull_review_of(service, repo_config, await forge.pull(event.topic.pull)), said)
    if said.name != "review" and isinstance(event, events.Described):
        return _NOT_IN_DESCRIPTION.format(said.name)
    return None
