"""Polling Gitea's notifications."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.events import ReviewSubmitted
from nitless.core.pulls import PullRef
from nitless.forges.comment_events import EDIT_GRACE_SECONDS
from nitless.forges.gitea.base import GiteaPaging
from nitless.forges.gitea.reviews import GiteaReviews
from nitless.forges.githublike import wire
from nitless.forges.githublike.inbox import IsConfirmed, NotificationJson, Notifications, TimelineEntry, TimelineKind

TIMELINE_KINDS: dict[str, TimelineKind] = {
    "assignees": "assigned",
    "review_request": "review_requested",
    "merge_pull": "merged",
    "close": "closed",
    "change_title": "renamed",
}


class _TimelineEntry(Struct):
    type: str
    created_at: datetime
    body: str = ""
    user: wire.UserJson | None = None
    assignee: wire.UserJson | None = None
    removed_assignee: bool = False
    label: wire.LabelJson | None = None
    old_title: str = ""

    @property
    def kind(self) -> TimelineKind | None:
        if self.type == "label":
            return "labelled" if self.body == "1" else "unlabelled"
        return None if self.removed_assignee else TIMELINE_KINDS.get(self.type)


class GiteaInbox(GiteaReviews, Notifications):
    """The `Inbox` of a Gitea account."""

    TO_POLL = "the scope write:notification"

    async def _notifications(self) -> list[NotificationJson]:
        query = {"status-types": "unread"}
        return await self._api.get_all("/notifications", NotificationJson, query, needs=self.TO_POLL)

    async def _edit_check(self, ref: PullRef, issue: wire.IssueJson) -> IsConfirmed:
        """Gitea only says when an issue last changed in any way. A listed review always has its original text."""
        changed = issue.updated_at.timestamp() if issue.updated_at else float("inf")
        return lambda event, at: isinstance(event, ReviewSubmitted) or changed <= at + EDIT_GRACE_SECONDS

    async def _history(self, ref: PullRef) -> list[TimelineEntry]:
        """The timeline's total is only that of the page."""
        api = replace(self._repo_api(ref.repo), paging=GiteaPaging(has_total=False))
        entries = api.items(f"/issues/{ref.number}/timeline", _TimelineEntry)
        return [
            TimelineEntry(e.kind, e.created_at, wire.to_user(e.user), e.assignee, e.label, e.old_title)
            async for e in entries
            if e.kind
        ]
