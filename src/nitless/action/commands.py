"""Answer the command in the comment that started a workflow run."""

from nitless.action.inputs import WorkflowEvent
from nitless.config.layers import REPO_FILE
from nitless.core.errors import UsageError
from nitless.core.history import ReviewHistory
from nitless.core.reason import Reason
from nitless.forges.protocols import Forge
from nitless.learn.feedback import StatedRule
from nitless.learn.proposals import exported
from nitless.learn.remembered import remembered_rule
from nitless.learn.rule_patch import rule_patch
from nitless.policy.commands import BOT_NAME, COMMANDS, NO_SUCH_COMMAND, PULL_COMMANDS, Command, parse_comment
from nitless.publish.commands import ALL_OR_ONE, HELP, run_command, why_not_dismissed
from nitless.publish.pull_review import PullReview
from nitless.publish.sanitise import exact_block, prose

_NEEDS_SERVICE = "`{}` is for sessions, which need the nitless service. Say `/nitless:help` for what works here."


async def read_command(forge: Forge, payload: WorkflowEvent) -> Command | None:
    if not payload.comment:
        return None
    meanings = (parse_comment(payload.comment.body or "", login) for login in ((await forge.me()).login, BOT_NAME))
    return next((meaning for meaning in meanings if isinstance(meaning, Command)), None)


async def handle_command(review: PullReview, command: Command, payload: WorkflowEvent) -> Reason | None:
    """Why no review follows, or None if one should. The caller knows that a trigger user wrote the comment."""
    comment = payload.comment
    if command.name == "review" or not comment:
        return None
    is_accept = command.name == "accept"
    if payload.action != "created":
        return Reason("not_accepted" if is_accept else "other_command", "an edited comment gives no command")
    login, asked_at = comment.user.login, comment.created_at.timestamp() if comment.created_at else 0
    reason: Reason | None = Reason("other_command", "the command was answered, and needs no review")
    if command.name not in COMMANDS:
        answer = NO_SUCH_COMMAND
    elif command.name == "help":
        answer = HELP
    elif command.name == "remember":
        answer = await _patch_for(review, command.argument, comment.html_url)
    elif command.name == "dismiss":
        await review.refresh()
        answer = "" if comment.path else await why_not_dismissed(review, command)
    elif command.name == "resolve" and comment.path:
        answer = ALL_OR_ONE
    elif command.name in PULL_COMMANDS:
        result = await run_command(review, command, login, asked_at)
        answer, reason = result.answer, None if result.needs_review else reason
        if is_accept:
            accepted = Reason("accepted", f"{login} accepted the unread code of {review.pull.head[:10]}")
            reason = Reason("not_accepted", result.answer) if result.is_refused else accepted
    else:
        answer = _NEEDS_SERVICE.format(command.name)
    await review.answer(answer, f"{command.name} {asked_at} {comment.html_url}")
    return reason


async def _patch_for(review: PullReview, text: str, url: str) -> str:
    """The Action has no database, so the rule must go into the repository."""
    try:
        target = await review.fetch(ReviewHistory())
        proposals = exported([StatedRule(remembered_rule(text, target.settings), url)], target.settings.rules)
        if not proposals:
            return f"`{REPO_FILE}` has this rule already."
        found = target.repo.read_through_links(review.settings_commit, [REPO_FILE])
        path, before = found.get(REPO_FILE, (REPO_FILE, None))
        patch = rule_patch(path, before, proposals)
    except UsageError as error:
        return prose(f"Nothing was remembered. {error}")
    how = "The Action stores nothing. To make this a rule, `git apply` this patch and merge it into the default branch:"
    return f"{how}\n\n{exact_block(patch, 'diff')}"
