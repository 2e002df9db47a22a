"""Comments and verdicts on Bitbucket Cloud. Its API can make drafts but not publish them, so each comment is a call."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.events import Topic
from nitless.core.pulls import Comment, DraftComment, PullRef, User
from nitless.core.report import Verdict
from nitless.forges.bitbucket.cloud import wire
from nitless.forges.bitbucket.cloud.base import CloudBase
from nitless.forges.threaded.notes import Note, oldest_first
from nitless.forges.threaded.reviews import ThreadedReviews

VERDICT_PATHS = {"approve": "/approve", "request_changes": "/request-changes"}
EXTRA_FIELDS = {"fields": "+values.resolution.*,+values.inline.outdated"}  # A list leaves these out unless asked.


class CloudComments(CloudBase, ThreadedReviews):
    """`Comments` and `Reviews` on Bitbucket Cloud."""

    async def post_comment(self, ref: PullRef, body: str) -> Comment:
        return await self._create_comment(ref, body, {}, inline=False)

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        await self._pull_api(ref).send(
            "PUT", f"/comments/{comment.id}", {"content": {"raw": body}}, needs=self.TO_WRITE
        )

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        await self._pull_api(ref).send("DELETE", f"/comments/{comment.id}", needs=self.TO_WRITE)

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment:
        parent = await self._pull_api(ref).get(f"/comments/{quote(first_comment_id, safe='')}", wire.CloudComment)
        return await self._create_comment(ref, body, {"parent": {"id": parent.id}}, inline=True)

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        """There is no thumbs-down, so resolving a comment counts as one."""
        resolver = (await self._pull_api(ref).get(f"/comments/{comment.id}", wire.CloudComment)).resolved_by
        return [resolver] if resolver else []

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        """There are no reactions."""

    async def _identify(self) -> User:
        """An access token may not read `/user`.

        Then post a draft comment, which nobody else sees, and read its author.
        """
        try:
            return wire.to_user(await self._api.get("/user", wire.CloudUser, needs="the scope read:user:bitbucket"))
        except Forbidden as error:
            if (ref := next(reversed(self._last_read), None)) is None:
                hint = " The service needs an account's API token, not an access token."
                raise Forbidden(f"{error}{hint if self._may_be_access_token else ''}") from error
        draft = await self._create_comment(
            ref, "nitless is looking up its own account.", {"pending": True}, inline=False
        )
        await self.delete_comment(ref, draft)
        return draft.author

    async def _opened_at(self, topic: Topic) -> float:
        return (await self._pull_api(topic.pull).get("", wire.CloudPull)).created_on.timestamp()

    async def _read_notes(self, ref: PullRef) -> list[Note]:
        listed = await self._pull_api(ref).get_all("/comments", wire.CloudComment, EXTRA_FIELDS)
        firsts: dict[int, wire.CloudComment] = {}  # For each comment, the one that began its thread.
        notes = []
        for comment in sorted(listed, key=lambda comment: comment.id):
            first = firsts.get(comment.parent.id, comment) if comment.parent else comment
            firsts[comment.id] = first
            if not (comment.deleted or comment.pending):
                note = Note(
                    comment=comment.to_comment(ref, inline=bool(first.inline)),
                    thread=str(first.id),
                    created=comment.created_on.timestamp(),
                    updated=(comment.updated_on or comment.created_on).timestamp(),
                    place=first.inline.place(first.id) if first.inline else None,
                    resolved_by=comment.resolved_by,
                )
                notes.append(note)
        return oldest_first(notes)

    async def _set_resolved(self, ref: PullRef, thread: str, resolved: bool) -> None:
        method, is_so_already = ("POST", Rejected) if resolved else ("DELETE", NotFound)
        with suppress(is_so_already):
            await self._pull_api(ref).send(method, f"/comments/{thread}/resolve", needs=self.TO_WRITE, repeatable=True)

    async def _post_inline(self, ref: PullRef, head: str, comment: DraftComment) -> Comment:
        anchor = comment.anchor
        line = {"from": anchor.old} if anchor.new is None else {"to": anchor.new}
        return await self._create_comment(ref, comment.body, {"inline": {"path": anchor.path, **line}}, inline=True)

    async def _set_verdict(self, ref: PullRef, head: str, verdict: Verdict) -> None:
        await self._pull_api(ref).send("POST", VERDICT_PATHS[verdict], needs=self.TO_WRITE, repeatable=True)

    async def _withdraw_verdict(self, ref: PullRef, note: Note, verdict: Verdict, newest: Verdict | None) -> None:
        """An account has only one verdict, so if there is a `newest`, it has already replaced this one."""
        if newest is None:
            with suppress(NotFound, Rejected):  # It is withdrawn already, or the pull request is merged.
                await self._pull_api(ref).send("DELETE", VERDICT_PATHS[verdict], needs=self.TO_WRITE)

    async def _create_comment(self, ref: PullRef, body: str, where: Mapping[str, object], *, inline: bool) -> Comment:
        content = {"content": {"raw": body}, **where}
        made = await self._pull_api(ref).post("/comments", content, wire.CloudComment, needs=self.TO_WRITE)
        self._me = wire.to_user(made.user)
        return made.to_comment(ref, inline=inline)
