"""Rebuilds events without webhooks. A notification says only that a topic changed, so its history is read."""

from abc import abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nitless.core import events
from nitless.core.events import Event, ThreadPosition, Topic
from nitless.core.pulls import PullRef, RepoRef, User
from nitless.forges.comment_events import as_event
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike
from nitless.forges.githublike.wire import seconds
from nitless.forges.protocols import Notification

TimelineKind = Literal["labelled", "unlabelled", "assigned", "review_requested", "merged", "closed", "renamed"]
TimedEvent = tuple[float, Event]
Written = events.Described | events.ReviewSubmitted
# Whether an event's text is surely still what its actor wrote or saw at that time.
IsConfirmed = Callable[[Written, float], bool]


class _Subject(Struct):
    type: str
    title: str = ""
    url: str | None = None


class NotificationJson(Struct):
    id: int | str
    subject: _Subject | None = None
    repository: wire.RepositoryJson | None = None


class TimelineEntry(Struct):
    """One entry of a topic's history. `user` was assigned or asked to review."""

    kind: TimelineKind
    at: datetime
    actor: User
    user: wire.UserJson | None = None
    label: wire.LabelJson | None = None
    old_title: str = ""


class Notifications(GitHubLike):
    """The `Inbox` and the catch-up lists of GitHub and Gitea."""

    TO_POLL = "the scope notifications"
    interval = 60.0

    @abstractmethod
    async def _notifications(self) -> list[NotificationJson]: ...

    @abstractmethod
    async def _history(self, ref: PullRef) -> list[TimelineEntry]: ...

    @abstractmethod
    async def _edit_check(self, ref: PullRef, issue: wire.IssueJson) -> IsConfirmed: ...

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        history = await self._history(ref)
        entries = [entry for entry in history if entry.label and entry.label.name.lower() == label.lower()]
        return entries[-1].actor if entries and entries[-1].kind == "labelled" else None

    async def account(self) -> User:
        return await self.me()

    async def unread(self) -> list[Notification]:
        notifications = []
        for each in await self._notifications():
            if each.repository and each.subject and each.subject.type in ("Issue", "PullRequest", "Pull"):
                number = (each.subject.url or "").rpartition("/")[2]
                if number.isdecimal():
                    repo, is_pull = RepoRef(self.site, each.repository.full_name), each.subject.type != "Issue"
                    topic = Topic(repo=repo, number=int(number), is_pull=is_pull, title=each.subject.title)
                    notifications.append(Notification(str(each.id), topic, str(each.repository.id)))
        return notifications

    async def mark_read(self, notification: Notification) -> None:
        await self._api.send("PATCH", f"/notifications/threads/{notification.id}", needs=self.TO_POLL)

    async def events(self, notification: Notification, since: float) -> list[Event]:
        """An opened pull request counts only if its description mentions us, since only that notifies us of it."""
        mention = f"@{(await self.account()).login}".lower()
        found = [event for _, event in await self.events_on(notification.topic, since)]
        return [
            event
            for event in found
            if not isinstance(event, events.PullOpened) or mention in (event.unconfirmed_body or event.body).lower()
        ]

    async def updated_topics(self, repo: RepoRef, since: float) -> list[Topic]:
        query = {"state": "open", "since": f"{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%SZ}"}
        return [
            Topic(repo=repo, number=each.number, is_pull=each.is_pull, title=each.title, url=each.html_url)
            for each in await self._repo_api(repo).get_all("/issues", wire.IssueJson, query)
        ]

    async def events_on(self, topic: Topic, since: float) -> list[TimedEvent]:
        ref = topic.pull
        issue = await self._repo_api(ref.repo).get(f"/issues/{ref.number}", wire.IssueJson)
        topic = replace(topic, title=issue.title, url=issue.html_url)
        author, body = wire.to_user(issue.user), issue.body or ""
        found: list[TimedEvent]
        if topic.is_pull:
            found = [(seconds(issue.created_at), events.PullOpened(topic=topic, actor=author, head="", body=body))]
        else:
            found = [(seconds(issue.created_at), events.IssueOpened(topic=topic, actor=author, body=body))]
        found += [self._commented(topic, each) for each in await self._conversation(ref)]
        found += await self._review_events(topic) if topic.is_pull else []
        history = await self._history(ref)
        merged = any(entry.kind == "merged" for entry in history)
        found += [
            (seconds(entry.at), event) for entry in history if (event := _timeline_event(topic, entry, body, merged))
        ]
        found = sorted([(at, event) for at, event in found if at >= int(since)], key=lambda pair: pair[0])
        found = [(at, _with_title_then(event, at, history)) for at, event in found]
        if not any(isinstance(event, Written) and event.body for _, event in found):
            return found
        is_confirmed = await self._edit_check(ref, issue)
        return [(at, _checked(event, at, is_confirmed)) for at, event in found]

    async def _review_events(self, topic: Topic) -> list[TimedEvent]:
        """An inline comment is dated by when its review was submitted, however long before it was written."""
        reviews = {review.id: review for review in await self._listed_reviews(topic.pull) if review.is_submitted}
        found: list[TimedEvent] = []
        for listed in reviews.values():
            review = listed.to_review()
            submitted = events.ReviewSubmitted(
                topic=topic,
                actor=review.author,
                review_id=review.id,
                verdict=review.verdict,
                body=review.body,
                url=review.url,
            )
            found.append((seconds(listed.submitted_at), submitted))
        for comment, place in await self._comments_with_positions(topic.pull) if reviews else ():
            if owner := reviews.get(comment.pull_request_review_id or 0):
                found.append(self._commented(topic, comment, place, seconds(owner.submitted_at)))
        return found

    def _commented(
        self, topic: Topic, comment: wire.CommentJson, place: ThreadPosition | None = None, submitted: float = 0
    ) -> TimedEvent:
        written = max(seconds(comment.created_at), submitted)
        return as_event(self.capabilities, topic, comment.to_comment(), place, written, seconds(comment.updated_at))


def _with_title_then(event: Event, at: float, history: list[TimelineEntry]) -> Event:
    """Any writer can edit a title, so an event gets the one that its actor saw."""
    renamed = next((each for each in history if each.kind == "renamed" and each.at.timestamp() >= at), None)
    if renamed and isinstance(event, events.TopicEvent):
        return replace(event, topic=replace(event.topic, title=renamed.old_title))
    return event


def _checked(event: Event, at: float, is_confirmed: IsConfirmed) -> Event:
    """Clears a text that may have been edited: any writer can edit a description or a review."""
    if not isinstance(event, Written) or not event.body or is_confirmed(event, at):
        return event
    if isinstance(event, events.ReviewSubmitted):
        return replace(event, body="")
    return replace(event, body="", unconfirmed_body=event.body)


def _timeline_event(topic: Topic, entry: TimelineEntry, body: str, merged: bool) -> Event | None:
    match entry.kind:
        case "assigned" if entry.user:
            return events.Assigned(topic=topic, actor=entry.actor, assignees=(wire.to_user(entry.user),), body=body)
        case "review_requested" if entry.user:
            return events.ReviewRequested(topic=topic, actor=entry.actor, reviewer=wire.to_user(entry.user))
        case "closed" if not topic.is_pull:
            return events.IssueClosed(topic=topic, actor=entry.actor)
        case "closed" | "merged" if merged == (entry.kind == "merged"):  # GitHub lists a merge as both.
            return events.PullClosed(topic=topic, actor=entry.actor, merged=merged)
    return None
