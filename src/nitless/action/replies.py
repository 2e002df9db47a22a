"""Handle a workflow run that a reply under a finding, a deleted comment or a person's review started."""

from msgspec.structs import replace

from nitless.action.commands import read_command
from nitless.action.inputs import EventSender, WorkflowEvent
from nitless.core.reason import Reason
from nitless.policy.commands import BOT_NAME
from nitless.publish.dismissals import is_rejection
from nitless.publish.markers import has_marker
from nitless.publish.pull_review import PullReview
from nitless.publish.replies import ReplyAnswerer
from nitless.review.runtime import Runtime

_REFRESHED = Reason("check_refreshed", "a finding may have been dismissed, or be open again")
_ANSWERED = Reason("reply_answered", "the comment is a reply under a finding")
_NOT_ADDRESSED = Reason("not_addressed", "the reply needs no answer from nitless")


async def with_thread(review: PullReview, payload: WorkflowEvent) -> WorkflowEvent:
    """Gitea reports a reply in a thread as a plain comment, so its thread is looked up."""
    if not (comment := payload.comment) or review.forge.capabilities.names_threads:
        return payload
    for each, place in await review.forge.inline_comments(review.pull.ref):
        if each.id == str(comment.id):
            first = None if each.id == place.first_comment_id else int(place.first_comment_id)
            return replace(payload, comment=replace(comment, path=place.path, in_reply_to_id=first))
    return payload


async def handle_reply(review: PullReview, runtime: Runtime, payload: WorkflowEvent) -> Reason | None:
    """What was done, or None if the comment is some other request. None of these starts a review."""
    if payload.review:
        return await _refresh(review, payload.sender)
    if not (comment := payload.comment) or has_marker(text := comment.body or ""):
        return None
    is_reply = comment.in_reply_to_id is not None
    is_new = payload.action != "deleted" and not (is_reply and payload.action == "edited")
    if not is_new or (is_reply and is_rejection(text)):
        return await _refresh(review, comment.user)
    if not is_reply or await read_command(review.forge, payload):
        return None
    is_answered = await ReplyAnswerer(review, runtime, alias=BOT_NAME).answer(str(comment.id))
    return _ANSWERED if is_answered else _NOT_ADDRESSED


async def _refresh(review: PullReview, user: EventSender) -> Reason:
    if user.type == "Bot" or not await review.access.is_trigger_user(user.login):
        return _NOT_ADDRESSED
    await review.refresh()
    return _REFRESHED
