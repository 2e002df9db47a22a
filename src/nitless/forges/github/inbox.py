"""Polling GitHub's notifications, which only a classic token may."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden
from nitless.core.pulls import PullRef
from nitless.forges.api import Paging, decode, linked_page
from nitless.forges.github.authorship import edit_check
from nitless.forges.github.threads import GitHubThreads
from nitless.forges.githublike import wire
from nitless.forges.githublike.inbox import IsConfirmed, NotificationJson, Notifications, TimelineEntry, TimelineKind
from nitless.forges.protocols import Notification

CLASSIC = "the scope notifications or repo, and is a classic one: GitHub shows fine-grained tokens no notifications"
TIMELINE_KINDS: dict[str, TimelineKind] = {
    "labeled": "labelled",
    "unlabeled": "unlabelled",
    "assigned": "assigned",
    "review_requested": "review_requested",
    "merged": "merged",
    "closed": "closed",
    "renamed": "renamed",
}


class _IssueEvent(Struct):
    event: str
    created_at: datetime
    actor: wire.UserJson | None = None
    assigner: wire.UserJson | None = None
    assignee: wire.UserJson | None = None
    requested_reviewer: wire.UserJson | None = None
    label: wire.LabelJson | None = None
    rename: dict[str, str] = {}


class GitHubInbox(GitHubThreads, Notifications):
    """The `Inbox` of a GitHub account."""

    _last_modified = ""
    _unread: tuple[NotificationJson, ...] = ()

    async def mark_read(self, notification: Notification) -> None:
        await super().mark_read(notification)
        self._unread = tuple(each for each in self._unread if str(each.id) != notification.id)

    async def _edit_check(self, ref: PullRef, issue: wire.IssueJson) -> IsConfirmed:
        return await edit_check(self._graphql_at(ref.repo), ref)

    async def _notifications(self) -> list[NotificationJson]:
        """The unread notifications. A 304, which is free of the rate limit, means that the last list still holds."""
        if (await self.me()).is_bot:
            raise Forbidden(f"An App has no notifications. Use an account's token that has {CLASSIC}.")
        unchanged = {"If-Modified-Since": self._last_modified} if self._last_modified else {}
        api = replace(self._api, headers={**self._api.headers, **unchanged})
        response = await api.send("GET", "/notifications", query={"participating": "true"}, needs=CLASSIC)
        if (interval := response.headers.get("x-poll-interval", "")).isdecimal():
            self.interval = float(interval)
        if response.status_code != 304:
            found = decode(response, list[NotificationJson])
            if more := linked_page(response):
                # Keep the link's page size, which the first page was read with.
                found += await replace(self._api, paging=Paging()).get_all("/notifications", NotificationJson, more)
            self._unread, self._last_modified = tuple(found), response.headers.get("last-modified", "")
        return list(self._unread)

    async def _history(self, ref: PullRef) -> list[TimelineEntry]:
        """The `actor` of an assignment may be the assignee, so go by its `assigner`."""
        entries = []
        async for each in self._repo_api(ref.repo).items(f"/issues/{ref.number}/events", _IssueEvent):
            if kind := TIMELINE_KINDS.get(each.event):
                actor = wire.to_user(each.assigner if kind == "assigned" else each.actor)
                user = each.assignee or each.requested_reviewer
                entries.append(
                    TimelineEntry(kind, each.created_at, actor, user, each.label, each.rename.get("from", ""))
                )
        return entries
