"""Reviews on GitHub."""

import re

from nitless.core.errors import Rejected
from nitless.core.pulls import DraftComment, DraftReview, PostedReview, Pull, PullRef
from nitless.forges.github.threads import GitHubThreads
from nitless.forges.githublike import wire

VERDICT_REFUSED = re.compile("your own pull request|not permitted to approve", re.IGNORECASE)


class GitHubReviews(GitHubThreads):
    """Posting and dismissing reviews on GitHub."""

    async def post_review(self, pull: Pull, review: DraftReview) -> PostedReview:
        """GitHub stores all of a review or none of it, so one that it refused can be corrected and sent again."""
        api, path = self._repo_api(pull.ref.repo), f"/pulls/{pull.ref.number}/reviews"
        is_ours = pull.author.login == (await self.me()).login
        event = "COMMENT" if is_ours else review.verdict.upper()
        content = {"commit_id": review.head, "body": review.body, "comments": [*map(_comment, review.comments)]}
        cleared = False
        while True:
            try:
                reply = await api.post(path, {**content, "event": event}, wire.ReviewJson, needs=self.TO_REVIEW)
                return await self._just_posted(pull.ref, reply, len(review.comments))
            except Rejected as error:
                if not cleared and "pending review" in str(error):
                    await self._clear_drafts(pull.ref)
                    cleared = True
                elif event != "COMMENT" and VERDICT_REFUSED.search(str(error)):
                    event = "COMMENT"
                else:
                    raise

    async def dismiss_review(self, ref: PullRef, review: PostedReview, reason: str) -> None:
        api, path = self._repo_api(ref.repo), f"/pulls/{ref.number}/reviews/{review.id}"
        needs = f"{self.TO_REVIEW} and, on a protected branch, the right to dismiss reviews"
        try:
            await api.send("PUT", f"{path}/dismissals", {"message": reason}, needs=needs)
        except Rejected:
            if (await api.get(path, wire.ReviewJson)).state not in ("DISMISSED", "COMMENTED"):
                raise


def _comment(comment: DraftComment) -> dict[str, object]:
    anchor = comment.anchor
    place: dict[str, object] = {"line": anchor.old, "side": "LEFT"}
    if anchor.new is not None:
        place = {"line": anchor.new, "side": "RIGHT"}
        if anchor.start is not None and anchor.start < anchor.new:
            place |= {"start_line": anchor.start, "start_side": "RIGHT"}
    return {"path": anchor.path, "body": comment.body, **place}
