"""Comments and verdicts on Bitbucket Data Center.

Each comment is published by itself. An account has one set of drafts, so two runs at once would take each other's.
"""

from collections.abc import Mapping
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Rejected
from nitless.core.events import Topic
from nitless.core.pulls import Anchor, Comment, DraftComment, PullRef, User
from nitless.core.report import Verdict
from nitless.forges.bitbucket.datacenter import wire
from nitless.forges.bitbucket.datacenter.base import DataCenterBase
from nitless.forges.threaded.notes import Note, oldest_first
from nitless.forges.threaded.reviews import ThreadedReviews

STATUSES = {"approve": "APPROVED", "request_changes": "NEEDS_WORK"}


class _Activity(Struct, rename="camel"):
    comment_action: str = "ADDED"
    comment: wire.DataCenterComment | None = None
    comment_anchor: wire.DataCenterAnchor | None = None


class DataCenterComments(DataCenterBase, ThreadedReviews):
    """`Comments` and `Reviews` on Bitbucket Data Center."""

    _profile: wire.DataCenterUser | None = None

    async def post_comment(self, ref: PullRef, body: str) -> Comment:
        return await self._create_comment(ref, {"text": body}, inline=False)

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        await self._update(ref, comment.id, {"text": body})

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        api, path = self._pull_api(ref), f"/comments/{comment.id}"
        version = (await api.get(path, wire.DataCenterComment)).version
        await api.send("DELETE", path, query={"version": version}, needs=self.TO_WRITE)

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment:
        return await self._create_comment(ref, {"text": body, "parent": {"id": int(first_comment_id)}}, inline=True)

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        """Resolving a comment counts as a thumbs-down too."""
        found = await self._pull_api(ref).get(f"/comments/{comment.id}", wire.DataCenterComment)
        return [*found.disliked_by, *filter(None, [found.resolved_by])]

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        """A description takes no reactions."""
        if comment:
            likes = replace(self._api, base=f"{self.site}/rest/comment-likes/latest{quote(wire.path_of(topic.repo))}")
            path = f"/pull-requests/{topic.number}/comments/{comment.id}/reactions/eyes"
            await likes.send("PUT", path, needs=self.TO_WRITE)

    async def _opened_at(self, topic: Topic) -> float:
        return wire.seconds((await self._pull_api(topic.pull).get("", wire.DataCenterPull)).created_date)

    async def _read_notes(self, ref: PullRef) -> list[Note]:
        """Only the activities list every comment.

        The activity of a thread's first comment holds its current replies.
        """
        notes = []
        async for activity in self._pull_api(ref).items("/activities", _Activity):
            if (first := activity.comment) and activity.comment_action == "ADDED":
                place = activity.comment_anchor.place(first.id) if activity.comment_anchor else None
                notes += [
                    Note(
                        comment=comment.to_comment(ref, inline=bool(place)),
                        thread=str(first.id),
                        created=wire.seconds(comment.created_date),
                        updated=wire.seconds(comment.updated_date),
                        place=place,
                        resolved_by=first.resolved_by,
                        disliked_by=comment.disliked_by,
                    )
                    for comment in first.with_replies()
                    if comment.state != "PENDING"
                ]
        return oldest_first(notes)

    async def _set_resolved(self, ref: PullRef, thread: str, resolved: bool) -> None:
        await self._update(ref, thread, {"threadResolved": resolved})

    async def _post_inline(self, ref: PullRef, head: str, comment: DraftComment) -> Comment:
        return await self._create_comment(ref, {"text": comment.body, "anchor": _anchor(comment.anchor)}, inline=True)

    async def _set_verdict(self, ref: PullRef, head: str, verdict: Verdict) -> None:
        await self._set_participant_status(ref, {"status": STATUSES[verdict], "lastReviewedCommit": head})

    async def _withdraw_verdict(self, ref: PullRef, note: Note, verdict: Verdict, newest: Verdict | None) -> None:
        """An account has only one verdict, so if there is a `newest`, it has already replaced this one."""
        if newest is None:
            await self._set_participant_status(ref, {"status": "UNAPPROVED"})

    async def _set_participant_status(self, ref: PullRef, status: Mapping[str, str]) -> None:
        slug = (await self._own_profile()).slug
        await self._pull_api(ref).send("PUT", f"/participants/{quote(slug, safe='')}", status, needs=self.TO_WRITE)

    async def _own_profile(self) -> wire.DataCenterUser:
        if self._profile is None:
            login = (await self.me()).login
            self._profile = await self._user(login, {}) or wire.DataCenterUser(
                login, slug=login.lower().replace("/", "_")
            )
        return self._profile

    async def _user(self, login: str, conditions: Mapping[str, str]) -> wire.DataCenterUser | None:
        """The filter also matches parts of names and addresses."""
        async for user in self._api.items("/users", wire.DataCenterUser, {"filter": login, **conditions}):
            if user.name.lower() == login.lower():
                return user
        return None

    async def _create_comment(self, ref: PullRef, content: Mapping[str, object], *, inline: bool) -> Comment:
        made = await self._pull_api(ref).post("/comments", content, wire.DataCenterComment, needs=self.TO_WRITE)
        self._me, self._profile = wire.to_user(made.author), made.author
        return made.to_comment(ref, inline=inline)

    async def _update(self, ref: PullRef, comment_id: str, change: Mapping[str, object]) -> None:
        """A change names the version that it replaces, and is refused if another came between."""
        api, path = self._pull_api(ref), f"/comments/{comment_id}"

        async def attempt() -> None:
            version = (await api.get(path, wire.DataCenterComment)).version
            await api.send("PUT", path, {**change, "version": version}, needs=self.TO_WRITE)

        try:
            await attempt()
        except Rejected:
            await attempt()


def _anchor(anchor: Anchor) -> dict[str, object]:
    kind = "REMOVED" if anchor.new is None else "ADDED" if anchor.old is None else "CONTEXT"
    return {
        "diffType": "EFFECTIVE",
        "path": anchor.path,
        **({"srcPath": anchor.old_path} if anchor.old_path != anchor.path else {}),
        "line": anchor.new or anchor.old,
        "lineType": kind,
        "fileType": "FROM" if kind == "REMOVED" else "TO",
    }
