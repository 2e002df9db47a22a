"""Reviews and inline threads on Gitea."""

from collections import deque
from collections.abc import Sequence

from nitless.core.errors import Forbidden, ForgeError, NotFound, WriteUnconfirmed
from nitless.core.events import ThreadPosition
from nitless.core.pulls import Comment, DraftComment, DraftReview, PostedReview, Pull, PullRef, Thread, User
from nitless.forges.gitea.base import GiteaBase
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection

# Any other word silently leaves the review pending.
EVENTS = {"approve": "APPROVED", "comment": "COMMENT", "request_changes": "REQUEST_CHANGES"}


class GiteaInlineComment(wire.InlineCommentJson, kw_only=True):
    position: int = 0
    original_position: int = 0
    resolver: wire.UserJson | None = None

    @property
    def place(self) -> tuple[str, int, int]:
        """Gitea has no threads: it shows the comments on one line together."""
        return self.path, self.position, self.original_position


class GiteaReviews(GiteaBase):
    """`Reviews` on Gitea."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._seen_without_drafts: deque[PullRef] = deque(maxlen=1000)

    async def reviews(self, ref: PullRef) -> list[PostedReview]:
        listed = await self._listed_reviews(ref)
        self._forget(ref)
        if not any(review.state == "PENDING" for review in listed):
            self._seen_without_drafts.append(ref)
        return [review.to_review() for review in listed if review.is_submitted]

    async def post_review(self, pull: Pull, review: DraftReview) -> PostedReview:
        may_set_verdict = pull.is_open and pull.author.login != (await self.me()).login
        content = {
            "commit_id": review.head,
            "event": EVENTS[review.verdict if may_set_verdict else "comment"],
            "body": review.body,
            "comments": [*map(_comment, review.comments)],
        }
        return await self._just_posted(pull.ref, await self._submit(pull.ref, content), len(review.comments))

    async def dismiss_review(self, ref: PullRef, review: PostedReview, reason: str) -> None:
        """Only an administrator may dismiss a review, so otherwise we delete ours.

        A newer verdict dismisses it anyway.
        """
        api, path = self._repo_api(ref.repo), f"/pulls/{ref.number}/reviews/{review.id}"
        current = await api.get(path, wire.ReviewJson)
        if not current.dismissed and current.state != "COMMENT":
            needs = "an account that administers the repository"
            try:
                await api.send("POST", f"{path}/dismissals", {"message": reason}, needs=needs)
            except Forbidden:
                if current.to_review().comment_count:  # Deleting it would delete its comments too.
                    raise
                await api.send("DELETE", path, None, needs=needs)

    async def threads(self, ref: PullRef, reviews: Sequence[PostedReview], *, by: User | None = None) -> list[Thread]:
        me = by or await self.me()
        ours = [index for index, review in enumerate(reviews) if review.author.login == me.login]
        if not ours:
            return []
        # A reply of ours is a review with no body.
        bodiless = {int(review.id) for review in reviews if not review.body}
        found: list[tuple[GiteaInlineComment, list[Comment]]] = []
        replies_at: dict[tuple[str, int, int], list[Comment]] = {}
        for comment in await self._inline_comments(ref, reviews[ours[0] :]):
            is_reply = comment.place in replies_at and comment.pull_request_review_id in bodiless
            if wire.to_user(comment.user).login == me.login and not is_reply:
                replies_at[comment.place] = []
                found.append((comment, replies_at[comment.place]))
            elif comment.place in replies_at:
                replies_at[comment.place].append(comment.to_comment(inline=True))
        return [await self._thread(ref, first, replies) for first, replies in found]

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment:
        """The API has no replies, so this is a review with one comment on the same line."""
        for first in await self._inline_comments(ref, await self.reviews(ref)):
            if str(first.id) == first_comment_id:
                place = {"path": first.path, "new_position": first.position, "old_position": first.original_position}
                review = await self._submit(ref, {"event": "COMMENT", "comments": [{"body": body, **place}]})
                try:
                    return (await self._review_comments(ref, review.id))[-1].to_comment(inline=True)
                except (ForgeError, IndexError) as error:
                    raise WriteUnconfirmed(f"A reply was sent to {ref}, but could not be read back.") from error
        raise NotFound(f"The comment to answer on {ref} has been deleted.")

    async def resolve_thread(self, ref: PullRef, thread: Thread) -> None:
        raise Forbidden("Gitea's API cannot resolve a thread. Resolve it on the pull request's page.")

    async def reopen_thread(self, ref: PullRef, thread: Thread) -> None:
        raise Forbidden("Gitea's API cannot reopen a thread. Reopen it on the pull request's page.")

    async def _thread(self, ref: PullRef, comment: GiteaInlineComment, replies: Sequence[Comment]) -> Thread:
        first = comment.to_comment(inline=True)
        resolver = wire.to_user(comment.resolver) if comment.resolver else None
        return Thread(first.id, first, tuple(replies), resolver, tuple(await self.dislikers(ref, first)))

    async def _comments_with_positions(self, ref: PullRef) -> list[tuple[wire.InlineCommentJson, ThreadPosition]]:
        firsts: dict[tuple[str, int, int], int] = {}
        found: list[tuple[wire.InlineCommentJson, ThreadPosition]] = []
        for c in await self._inline_comments(ref, await self.reviews(ref)):
            first, line = str(firsts.setdefault(c.place, c.id)), c.position or None
            found.append((c, ThreadPosition(first_comment_id=first, path=c.path, line=line, diff_hunk=c.diff_hunk)))
        return found

    async def _inline_comments(self, ref: PullRef, reviews: Sequence[PostedReview]) -> list[GiteaInlineComment]:
        comments = []
        for review in reviews:
            if review.comment_count != 0:
                comments += await self._review_comments(ref, int(review.id))
        return sorted(comments, key=lambda comment: comment.id)

    async def _review_comments(self, ref: PullRef, review_id: int) -> list[GiteaInlineComment]:
        return await self._repo_api(ref.repo).get(
            f"/pulls/{ref.number}/reviews/{review_id}/comments", list[GiteaInlineComment]
        )

    async def _submit(self, ref: PullRef, content: object) -> wire.ReviewJson:
        """A review that fails half-way leaves a draft, whose comments the next review would publish as its own."""
        if not self._forget(ref):
            await self._clear_drafts(ref)
        return await self._repo_api(ref.repo).post(
            f"/pulls/{ref.number}/reviews", content, wire.ReviewJson, needs=self.TO_REVIEW
        )

    def _forget(self, ref: PullRef) -> bool:
        if known := ref in self._seen_without_drafts:
            self._seen_without_drafts.remove(ref)
        return known


def _comment(comment: DraftComment) -> dict[str, object]:
    anchor = comment.anchor
    place = {"old_position": anchor.old} if anchor.new is None else {"new_position": anchor.new}
    return {"path": anchor.path, "body": comment.body, **place}
