"""Carry out a command on a pull request with no model. The service and the Action both call `run_command`."""

from msgspec import Struct

from nitless.core.text import count
from nitless.policy.commands import BOT_NAME, Command
from nitless.publish.dismissals import dismissed_ids
from nitless.publish.pull_review import PullReview
from nitless.publish.sanitise import prose

HELP = """\
| Say | To |
|---|---|
| `/nitless:review` | Review what is new, or everything if the rules or the model changed |
| `/nitless:review full` | Read the whole change again |
| `/nitless:review for SUBJECT` | Look for one kind of defect, such as security |
| `/nitless:dismiss` | Close one finding. Reply in its thread, or add its id |
| `/nitless:resolve` | Close all open findings |
| `/nitless:pause`, `/nitless:resume` | Stop and restart automatic reviews of this pull request |
| `/nitless:describe` | Write the summary and the walkthrough into the description |
| `/nitless:remember TEXT` | Make a rule for later reviews of this repository |
| `/nitless:accept` | Pass the check although some code went unread |

Each also works as `!NAME`, or after a mention of me."""
SESSION_HELP = (
    "Mention me with a question or a task to start a session. "
    "There, `!status`, `!stop`, `!pr`, `!model` and `!allow @NAME` work too."
)
ALL_OR_ONE = (
    "Nothing was resolved. Said by itself in the conversation, `/nitless:resolve` closes all open findings. "
    "To close one, reply `/nitless:dismiss` in its thread."
)
NO_FINDING = (
    "Nothing was dismissed. Reply `/nitless:dismiss` in the finding's own thread, or resolve that thread. "
    "For one in the status comment, add its id."
)
_PAUSED = "Paused. Pushes get no review, and no green check, until someone says `/nitless:resume`."


class CommandResult(Struct, frozen=True):
    """`answer` is Markdown to reply with. If `needs_review`, the caller starts a review of the head."""

    answer: str = ""
    is_refused: bool = False
    needs_review: bool = False


async def run_command(review: PullReview, command: Command, login: str, asked_at: float) -> CommandResult:
    """For `accept`, `pause`, `resume`, `resolve` and `describe`. The caller knows that `login` is a trigger user."""
    match command.name:
        case "accept":
            why = await review.accept(login, command.commit, asked_at)
            return CommandResult(prose(f"Nothing was accepted. {why}"), is_refused=True) if why else CommandResult()
        case "pause":
            await review.set_paused(login)
            return CommandResult(_PAUSED)
        case "resume":
            return await _resume(review)
        case "resolve":
            return await _resolve(review, command, login)
        case _:
            why = await review.describe()
            return CommandResult(why or "The description now has the summary.", is_refused=bool(why))


async def why_not_dismissed(review: PullReview, command: Command) -> str:
    """The answer to a `dismiss` outside any thread. Empty if it names only findings of this pull request."""
    if not (ids := dismissed_ids(f"!dismiss {command.argument}", BOT_NAME)):
        return NO_FINDING
    known = {entry.fingerprint for entry in (await review.record()).entries}
    unknown = next((each for each in ids if each not in known), None)
    return f"No finding here has the id `{unknown}`. Copy the id from the status comment." if unknown else ""


async def _resume(review: PullReview) -> CommandResult:
    state = (await review.record()).state
    if not state.paused_by:
        return CommandResult("Reviews are not paused here. To ask for one, say `/nitless:review`.", is_refused=True)
    await review.set_paused("")
    is_read = state.reviewed and state.reviewed.head == review.pull.head and not state.skipped_for_pause
    if is_read and state.checked and state.checked.covers(review.pull):
        return CommandResult("Resumed. The next push gets a review.")
    return CommandResult("Resumed, starting with the latest commit.", needs_review=True)


async def _resolve(review: PullReview, command: Command, login: str) -> CommandResult:
    if not command.is_plain:
        return CommandResult(ALL_OR_ONE, is_refused=True)
    if not (closed := await review.resolve(login)):
        return CommandResult("No finding is open.")
    is_author = login.lower() == review.pull.author.login.lower()
    note = " A finding that the author closes earns no approval." if is_author else ""
    return CommandResult(f"Resolved {count(closed, 'finding')}.{note}")
