"""Answer a command that can do nothing where it was said, so that nobody waits for it."""

from nitless.core import events
from nitless.policy.commands import COMMANDS, NO_SUCH_COMMAND, Command
from nitless.policy.triggers import RepoConfig
from nitless.service.events.requests import answer, parse_request, why_request_ignored
from nitless.service.sessions.review_threads import find_thread
from nitless.service.state import Service
from nitless.store.event_log import Decision, StoredEvent

_NO_FINDING = "Nothing was dismissed. Reply `/nitless:dismiss` in the finding's own thread, or resolve that thread."
_NO_PULL = "An issue has no change to review. Say `/nitless:{}` on a pull request."


async def answer_misplaced_command(service: Service, stored: StoredEvent, rules: RepoConfig) -> Decision | None:
    event, forge = stored.event, service.forge(stored.site)
    if not (isinstance(event, events.Commented) and event.action == "created" and rules.in_scope):
        return None
    me = await forge.me()
    said = await parse_request(event.comment.body, me.login)
    if not isinstance(said, Command):
        return None
    if said.name not in COMMANDS:
        reason, advice = "unknown_command", NO_SUCH_COMMAND
    elif said.name in ("review", "accept") and not event.topic.is_pull:
        reason, advice = "misplaced_command", _NO_PULL.format(said.name)
    elif said.name == "dismiss" and not await find_thread(forge, event):
        reason, advice = "misplaced_command", _NO_FINDING
    else:
        return None
    if unheard := await why_request_ignored(service, stored.id, event, rules, me):
        return unheard
    await answer(service, stored.id, event, rules, advice)
    return Decision(reason, advice, is_request=True)
