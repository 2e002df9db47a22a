"""Handle a workflow run that a reply under a finding, or a deleted comment started."""

from nitless.action.commands import read_command
from nitless.action.inputs import WorkflowEvent
from nitless.core.reason import Reason
from nitless.llm.budget import Budget
from nitless.policy.commands import BOT_NAME
from nitless.publish.dismissals import is_rejection
from nitless.publish.markers import has_marker
from nitless.publish.pull_review import PullReview
from nitless.publish.replies import ReplyAnswerer
from nitless.review.runtime import Runtime

_REFRESHED = Reason("check_refreshed", "a finding may have been dismissed, or be open again")
_ANSWERED = Reason("reply_answered", "the comment is a reply under a finding")
_NOT_ADDRESSED = Reason("not_addressed", "the reply needs no answer from nitless")


async def handle_reply(review: PullReview, runtime: Runtime, payload: WorkflowEvent) -> Reason | None:
    """What was done, or None if the comment is some other request. None of these starts a review."""
    if not (comment := payload.comment) or has_marker(text := comment.body or ""):
        return None
    is_reply = comment.in_reply_to_id is not None
    is_new = payload.action != "deleted" and not (is_reply and payload.action == "edited")
    if not is_new or (is_reply and is_rejection(text)):
        if comment.user.type == "Bot" or not await review.access.is_trigger_user(comment.user.login):
            return _NOT_ADDRESSED
        await review.refresh()
        return _REFRESHED
    if not is_reply or await read_command(review.forge, payload):
        return None
    is_answered = await ReplyAnswerer(review, runtime, Budget(0), BOT_NAME).answer(str(comment.id))
    return _ANSWERED if is_answered else _NOT_ADDRESSED
