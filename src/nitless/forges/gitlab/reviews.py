"""Draft notes, approvals, and a thread that blocks."""

from contextlib import suppress

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import Anchor, Comment, DraftComment, DraftReview, PullRef
from nitless.core.report import Verdict
from nitless.forges.base import CHECK_NAME
from nitless.forges.gitlab import wire
from nitless.forges.gitlab.discussions import Discussions
from nitless.forges.gitlab.quick_actions import escape_quick_actions
from nitless.forges.threaded.notes import Note
from nitless.forges.threaded.reviews import ThreadedReviews


class _Draft(Struct):
    id: int
    note: str = ""

    @property
    def is_ours(self) -> bool:
        return CHECK_NAME in self.note.partition("\n")[0]


class _Version(Struct):
    base_commit_sha: str | None = None
    start_commit_sha: str | None = None
    head_commit_sha: str | None = None


class _Approval(Struct):
    user: wire.GitLabUser


class _Approvals(Struct):
    approved_by: list[_Approval] = []


class GitLabReviews(Discussions, ThreadedReviews):
    """`Reviews` on GitLab."""

    async def _post_batch(self, ref: PullRef, review: DraftReview) -> list[Note]:
        """Posts the comments as drafts and publishes them together, so that people get one e-mail.

        Publishing does not say what it made, and can drop a draft, so the notes are read back. A review with a verdict
        posts its comments singly instead, to stay within the number of calls allowed for a review.
        """
        if review.verdict != "comment":
            return []
        if await self._delete_our_drafts(ref):  # The token's owner has drafts of their own.
            return []
        api, shas = self._pull_api(ref), await self._diff_refs(ref, review.head)
        for comment in review.comments:
            draft = {"note": escape_quick_actions(comment.body), "position": _position(comment.anchor, shas)}
            await api.send("POST", "/draft_notes", draft, needs=self.TO_WRITE)
        await api.send("POST", "/draft_notes/bulk_publish", needs=self.TO_WRITE)
        return await self._notes(ref)

    async def _clean_up_batch(self, ref: PullRef) -> None:
        await self._delete_our_drafts(ref)

    async def _delete_our_drafts(self, ref: PullRef) -> list[_Draft]:
        """Returns the other drafts. They are the token owner's own, and a batch would publish them."""
        drafts = await self._pull_api(ref).get_all("/draft_notes", _Draft)
        for draft in drafts:
            if draft.is_ours:
                with suppress(NotFound):  # It was published or deleted meanwhile.
                    await self._pull_api(ref).send("DELETE", f"/draft_notes/{draft.id}", needs=self.TO_WRITE)
        return [draft for draft in drafts if not draft.is_ours]

    async def _post_inline(self, ref: PullRef, head: str, comment: DraftComment) -> Comment:
        position = _position(comment.anchor, await self._diff_refs(ref, head))
        return await self._start_discussion(ref, comment.body, position)

    async def _post_verdict(self, ref: PullRef, text: str, verdict: Verdict) -> Comment:
        """An open thread stops a merge in every edition, where the project requires threads to be resolved."""
        return await (
            self._start_discussion(ref, text) if verdict == "request_changes" else self.post_comment(ref, text)
        )

    async def _set_verdict(self, ref: PullRef, head: str, verdict: Verdict) -> None:
        if verdict != "approve":
            return
        try:
            await self._pull_api(ref).send("POST", "/approve", {"sha": head}, needs=self.TO_WRITE, repeatable=True)
        except Forbidden as error:  # GitLab answers 401 both if we may not approve and if we already have.
            approvals, me = await self._pull_api(ref).get("/approvals", _Approvals), await self.me()
            if all(wire.to_user(approval.user) != me for approval in approvals.approved_by):
                raise Forbidden(f"The project's approval settings do not let {me.login} approve {ref}.") from error

    async def _withdraw_verdict(self, ref: PullRef, note: Note, verdict: Verdict, newest: Verdict | None) -> None:
        if verdict == "request_changes":
            await self._set_resolved(ref, note.thread, True)
        elif newest != "approve":
            with suppress(NotFound):  # A push has reset the approvals.
                await self._pull_api(ref).send("POST", "/unapprove", needs=self.TO_WRITE, repeatable=True)

    async def _start_discussion(self, ref: PullRef, body: str, position: object = None) -> Comment:
        content = {"body": escape_quick_actions(body), **({"position": position} if position else {})}
        made = await self._pull_api(ref).post("/discussions", content, wire.Discussion, needs=self.TO_WRITE)
        return made.notes[0].to_comment(wire.topic_page_url(ref), inline=bool(position))

    async def _diff_refs(self, ref: PullRef, head: str) -> wire.DiffRefs:
        """The refs of the version that was reviewed. GitLab carries a comment forward from there."""
        known = self._last_diff_refs.get(ref)
        if known and known.head_sha == head:
            return known
        async for version in self._pull_api(ref).items("/versions", _Version):
            if version.head_commit_sha == head:
                return wire.DiffRefs(version.base_commit_sha, version.start_commit_sha, head)
        raise Rejected(f"GitLab has no diff of {ref} at {head[:10]} to comment on.")


def _position(anchor: Anchor, shas: wire.DiffRefs) -> dict[str, object]:
    """An unchanged line needs both numbers. A range is anchored at its last line, and a suggestion counts back."""
    lines = {"old_line": anchor.old, "new_line": anchor.new}
    return {
        "position_type": "text",
        "base_sha": shas.base_sha,
        "start_sha": shas.start_sha,
        "head_sha": shas.head_sha,
        "old_path": anchor.old_path,
        "new_path": anchor.path,
        **{name: line for name, line in lines.items() if line is not None},
    }
