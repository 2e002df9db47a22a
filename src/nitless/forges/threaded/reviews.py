"""Posting a review that takes many calls, so that a repeat after any of them posts nothing twice."""

import logging
from abc import abstractmethod

from nitless.core.errors import Forbidden, ForgeError, Rejected
from nitless.core.pulls import Comment, DraftComment, DraftReview, PostedReview, Pull, PullRef
from nitless.core.report import Verdict
from nitless.forges.api import Api
from nitless.forges.threaded.conversation import ThreadedComments
from nitless.forges.threaded.lru import LruDict
from nitless.forges.threaded.notes import Note, review_text, shows_nothing

log = logging.getLogger(__name__)


class ThreadedReviews(ThreadedComments):
    """Reviews on a forge that has none, made of comments and an approval."""

    def __init__(self, site: str, api: Api) -> None:
        super().__init__(site, api)
        self._interrupted: LruDict[PullRef, str] = LruDict()

    @abstractmethod
    async def _post_inline(self, ref: PullRef, head: str, comment: DraftComment) -> Comment:
        """Published at once. An anchor that the forge does not take is `Rejected`."""

    @abstractmethod
    async def _set_verdict(self, ref: PullRef, head: str, verdict: Verdict) -> None:
        """Approves or requests changes in the forge's own way."""

    @abstractmethod
    async def _withdraw_verdict(self, ref: PullRef, note: Note, verdict: Verdict, newest: Verdict | None) -> None:
        """Takes back the verdict of `note`. `newest` is that of a later review of ours, which must stand."""

    async def _post_batch(self, ref: PullRef, review: DraftReview) -> list[Note]:
        """Posts the comments together, where the forge can, and returns the notes. Any that are missing go singly."""
        return []

    async def _clean_up_batch(self, ref: PullRef) -> None:
        """Removes what a batch that failed has left."""

    async def _post_verdict(self, ref: PullRef, text: str, verdict: Verdict) -> Comment:
        return await self.post_comment(ref, text)

    async def reviews(self, ref: PullRef) -> list[PostedReview]:
        return [review for note in await self._notes(ref) if (review := note.review)]

    async def post_review(self, pull: Pull, review: DraftReview) -> PostedReview:
        """The review's own comment is posted last, so if it exists, so do all its inline comments."""
        try:
            posted = tuple(await self._post_comments(pull.ref, review)) if review.comments else ()
            if posted and review.verdict == "comment" and shows_nothing(review.body):
                verdict: Verdict = "comment"
                comment = posted[0]
            else:
                verdict = await self._apply_verdict(pull, review)
                comment = await self._post_verdict(pull.ref, review_text(review.body, verdict, review.head), verdict)
        except ForgeError:
            self._interrupted.put(pull.ref, review.head)
            raise
        return PostedReview(comment.id, comment.author, review.body, verdict, review.head, comment.url, comments=posted)

    async def dismiss_review(self, ref: PullRef, review: PostedReview, reason: str) -> None:
        notes = {note.comment.id: note for note in await self._notes(ref)}
        reviews = (note.review for note in notes.values() if note.comment.author == review.author)
        active = [each for each in reviews if each and each.verdict != "comment" and not each.dismissed]
        if all(each.id != review.id for each in active):
            return
        newest = active[-1].verdict if active[-1].id != review.id else None
        await self._withdraw_verdict(ref, notes[review.id], review.verdict, newest)
        text = review_text(f"{review.body}\n\n**Dismissed.** {reason}", review.verdict, review.head, dismissed=True)
        await self.edit_comment(ref, notes[review.id].comment, text)

    async def _post_comments(self, ref: PullRef, review: DraftReview) -> list[Comment]:
        """Posts the inline comments.

        After a failure they go one by one, so that the forge says which one it refuses.
        """
        if self._interrupted.get(ref) == review.head:
            await self._clean_up_batch(ref)
            me = await self.me()
            existing = [note for note in await self._notes(ref) if note.comment.author.login == me.login]
        else:
            existing = await self._post_batch(ref, review)
        posted = {_match_key(note.place.path, note.comment.body): note.comment for note in existing if note.place}
        return [
            posted.get(_match_key(each.anchor.path, each.body)) or await self._post_inline(ref, review.head, each)
            for each in review.comments
        ]

    async def _apply_verdict(self, pull: Pull, review: DraftReview) -> Verdict:
        is_own_approval = review.verdict == "approve" and pull.author.login == (await self.me()).login
        if review.verdict == "comment" or is_own_approval or not pull.is_open:
            return "comment"
        try:
            await self._set_verdict(pull.ref, review.head, review.verdict)
        except (Forbidden, Rejected) as error:
            log.warning("The verdict was refused, so the review posts as a comment: %s", error)
            return "comment"
        return review.verdict


def _match_key(path: str, body: str) -> tuple[str, str]:
    """A forge may tidy a comment's text, but not the marker on its first line."""
    return path, body.strip().partition("\n")[0]
