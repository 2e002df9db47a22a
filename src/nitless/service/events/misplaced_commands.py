"""Answer a command that can do nothing where it was said, so that nobody waits for it."""

from nitless.core import events
from nitless.policy.commands import COMMANDS, NO_SUCH_COMMAND, Command
from nitless.policy.triggers import RepoConfig
from nitless.publish.dismissals import dismissed_ids
from nitless.service.requests import answer, parse_request, why_request_ignored
from nitless.service.sessions.review_threads import find_thread
from nitless.service.state import Service
from nitless.store.event_log import Decision, StoredEvent

_NO_FINDING = (
    "Nothing was dismissed. Reply `/nitless:dismiss` in the finding's own thread, or resolve that thread. "
    "For one in the status comment, add its id."
)
_NO_PULL = "An issue has no change to review. Say `/nitless:{}` on a pull request."


async def answer_misplaced_command(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, forge = stored.event, service.forge(stored.site)
    if not (isinstance(event, events.Commented) and event.action == "created" and repo_config.in_scope):
        return None
    me = await forge.me()
    command = await parse_request(event.comment.body, me.login)
    if not isinstance(command, Command):
        return None
    if event.topic.is_pull and dismissed_ids(event.comment.body, me.login):
        return None  # The next review reads it.
    if command.name not in COMMANDS:
        reason, hint = "unknown_command", NO_SUCH_COMMAND
    elif command.name in ("review", "accept") and not event.topic.is_pull:
        reason, hint = "misplaced_command", _NO_PULL.format(command.name)
    elif command.name == "dismiss" and not await find_thread(forge, event):
        reason, hint = "misplaced_command", _NO_FINDING
    else:
        return None
    if refusal := await why_request_ignored(service, stored.id, event, repo_config, me):
        return refusal
    await answer(service, stored.id, event, repo_config, hint)
    return Decision(reason, hint, is_request=True)
