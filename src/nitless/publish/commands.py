"""Carry out a command on a pull request with no model. The service and the Action both call `run_command`."""

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, Rejected
from nitless.core.report import Report
from nitless.core.text import count
from nitless.policy.commands import BOT_NAME, Command
from nitless.policy.triggers import same_commit
from nitless.publish import writes
from nitless.publish.check import PAUSED
from nitless.publish.costs import status_body
from nitless.publish.description import with_section
from nitless.publish.dismissals import dismissed_ids
from nitless.publish.history import PullRecord
from nitless.publish.marker_formats import Checked, StatusState
from nitless.publish.markers import visible_text
from nitless.publish.plan import ReviewOutcome
from nitless.publish.pull_review import PullReview
from nitless.publish.sanitise import line, prose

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
_CLOCK_SKEW_SECONDS = 2
_STATUS_DELETED = "The status comment was deleted. Say `/nitless:review` to restore it and update the check."


class CommandResult(Struct, frozen=True):
    """`answer` is Markdown to reply with. If `needs_review`, the caller starts a review of the head."""

    answer: str = ""
    is_refused: bool = False
    needs_review: bool = False


async def run_command(review: PullReview, command: Command, login: str, asked_at: float) -> CommandResult:
    """For `accept`, `pause`, `resume`, `resolve` and `describe`. The caller knows that `login` is a trigger user."""
    match command.name:
        case "accept":
            why = await accept_unread(review, login, command.commit, asked_at)
            return CommandResult(prose(f"Nothing was accepted. {why}"), is_refused=True) if why else CommandResult()
        case "pause":
            await set_paused(review, login)
            return CommandResult(_PAUSED)
        case "resume":
            return await _resume(review)
        case "resolve":
            return await _resolve(review, command, login)
        case _:
            why = await describe(review)
            return CommandResult(why or "The description now has the summary.", is_refused=bool(why))


async def why_not_dismissed(review: PullReview, command: Command) -> str:
    """The answer to a `dismiss` outside any thread. Empty if it names only findings of this pull request."""
    if not (ids := dismissed_ids(f"!dismiss {command.argument}", BOT_NAME)):
        return NO_FINDING
    known = {entry.fingerprint for entry in (await review.record()).entries}
    unknown = next((each for each in ids if each not in known), None)
    return f"No finding here has the id `{unknown}`. Copy the id from the status comment." if unknown else ""


async def set_paused(review: PullReview, login: str) -> None:
    """Pauses automatic reviews in this person's name. An empty `login` resumes them."""
    record = await review.record()
    record = replace(record, state=replace(record.state, paused_by=login))
    if await review.refresh(record) is not None:
        return
    if login:
        await review.announce(PAUSED, await review.open_check(), record)
    else:
        await _store_state(review, record, record.state)


async def resolve_all(review: PullReview, login: str) -> int:
    """Closes every open finding in this person's name, and returns how many there were."""
    record = await review.record()
    names = [each.fingerprint for each in record.entries if each.posted.state == "open" and each.posted.trusted]
    names += record.lost
    if names:
        resolved = record.state.resolved | dict.fromkeys(names, login)
        threads = tuple(name for name in record.state.resolved_threads if name not in names)
        await _store_state(review, record, replace(record.state, resolved=resolved, resolved_threads=threads))
        record = await review.record()
        outcome = ReviewOutcome(report=Report(status="skipped"), record=record)
        await review.publisher_of(outcome, record).resolve_threads()
    await review.refresh()
    return len(names)


async def describe(review: PullReview) -> str | None:
    """Writes the last review's summary and walkthrough into the description. Returns the reason if it cannot."""
    reviewed, capabilities = (await review.record()).state.reviewed, review.forge.capabilities
    if not (reviewed and (reviewed.summary or reviewed.walkthrough)):
        return "There is no complete review to describe this from. Say `/nitless:review full`, then ask again."
    before = (await review.forge.pull(review.pull.ref)).body  # The author may have edited it a moment ago.
    body = with_section(before, reviewed, html=capabilities.html)
    if len(body) > capabilities.max_body:
        return "The description is too long to take the walkthrough. It is in the status comment."
    try:
        if body != before:
            await review.forge.set_description(review.pull.ref, body)
    except (Forbidden, Rejected) as error:
        return f"The description could not be changed. {line(str(error))}"
    return None


async def accept_unread(review: PullReview, login: str, commit: str, asked_at: float) -> str | None:
    """Pass the check despite this head's unread code, as `login` asks. Returns the reason if that is refused."""
    record = await review.record()
    checked = record.state.checked
    if not (record.status and checked and checked.covers(review.pull)):
        return "The latest commit has no review yet. Wait for it, or say `/nitless:review`."
    if record.state.paused_by:
        return "Reviews are paused. Say `/nitless:resume` first."
    if why := _why_not_acceptable(checked, commit, asked_at):
        return why
    await review.refresh(replace(record, state=replace(record.state, checked=checked.accept(login))))
    return None


async def _resume(review: PullReview) -> CommandResult:
    state = (await review.record()).state
    if not state.paused_by:
        return CommandResult("Reviews are not paused here. To ask for one, say `/nitless:review`.", is_refused=True)
    await set_paused(review, "")
    is_read = state.reviewed and state.reviewed.head == review.pull.head and not state.skipped_for_pause
    if is_read and state.checked and state.checked.covers(review.pull):
        return CommandResult("Resumed. The next push gets a review.")
    return CommandResult("Resumed, starting with the latest commit.", needs_review=True)


async def _resolve(review: PullReview, command: Command, login: str) -> CommandResult:
    if not command.is_plain:
        return CommandResult(ALL_OR_ONE, is_refused=True)
    had_lost = bool((await review.record()).lost)
    if not (closed := await resolve_all(review, login)):
        return CommandResult("No finding is open.")
    is_author = login.lower() == review.pull.author.login.lower()
    note = " A finding that the author closes earns no approval." if is_author else ""
    return CommandResult(f"Resolved {count(closed, 'finding')}.{note}", needs_review=had_lost)


async def _store_state(review: PullReview, record: PullRecord, state: StatusState) -> None:
    """Leaves the status comment's text as it is."""
    text = visible_text(record.status.body) if record.status else _STATUS_DELETED
    body = status_body(review.markers, state, text, record.status)
    await writes.put_comment(review.forge, review.pull.ref, record.status, body)


def _why_not_acceptable(checked: Checked, commit: str, asked_at: float) -> str | None:
    """Among other things, refuses a commit that was pushed after the user read the status comment."""
    head = checked.head[:10]
    if checked.gate == "unknown" and not checked.fail_on:
        return "The last review failed, and `fail_on` is unset or could not be read. Fix that and review again."
    if not checked.needs_acceptance:
        return "The last review of this commit did not fail the check for unread code."
    if commit and not same_commit(commit, checked.head):
        return f"The latest commit is {head}. Read its review, then say `/nitless:accept {head}`."
    if not commit and asked_at + _CLOCK_SKEW_SECONDS < checked.since:
        return f"The review of {head} came after your comment. Read it, then say `/nitless:accept {head}`."
    return None
