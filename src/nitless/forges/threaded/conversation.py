"""Comments and inline threads, all read from one list."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core import events
from nitless.core.errors import NotFound
from nitless.core.events import ThreadPosition, Topic
from nitless.core.pulls import Comment, Issue, PostedReview, Pull, PullRef, RepoRef, Thread, User
from nitless.forges.api import Api
from nitless.forges.comment_events import as_event
from nitless.forges.threaded.base import ThreadedForge
from nitless.forges.threaded.notes import Note, inline_threads


class ThreadedComments(ThreadedForge):
    """Comments, threads and events, built from a forge's flat list of notes."""

    def __init__(self, site: str, api: Api) -> None:
        super().__init__(site, api)
        self._pending_reads: dict[PullRef, asyncio.Task[list[Note]]] = {}

    @abstractmethod
    async def _read_notes(self, ref: PullRef) -> list[Note]:
        """Oldest first, without drafts, deleted comments and system notes."""

    @abstractmethod
    async def _opened_at(self, topic: Topic) -> float: ...

    @abstractmethod
    async def _set_resolved(self, ref: PullRef, thread: str, resolved: bool) -> None: ...

    async def _dislikes(self, ref: PullRef, notes: Sequence[Note]) -> list[tuple[User, ...]]:
        return [note.disliked_by for note in notes]

    async def comments(self, ref: PullRef) -> list[Comment]:
        return _top_level_comments(await self._notes(ref))

    async def threads(self, ref: PullRef, reviews: Sequence[PostedReview], *, by: User | None = None) -> list[Thread]:
        login = (by or await self.me()).login
        if not any(review.author.login == login and review.comment_count for review in reviews):
            return []
        threads = [notes for notes in inline_threads(await self._notes(ref)) if notes[0].comment.author.login == login]
        dislikes = await self._dislikes(ref, [notes[0] for notes in threads])
        return [
            Thread(first.thread, first.comment, tuple(reply.comment for reply in replies), first.resolved_by, disliked)
            for (first, *replies), disliked in zip(threads, dislikes, strict=True)
        ]

    async def inline_comments(self, ref: PullRef) -> list[tuple[Comment, ThreadPosition]]:
        notes = await self._notes(ref)
        head = (await self.pull(ref)).head if any(note.commit for note in notes) else ""
        return [
            (note.comment, note.place if note.commit in ("", head) else replace(note.place, line=None, start_line=None))
            for note in notes
            if note.place
        ]

    async def review_comments(self, ref: PullRef, review_id: str) -> list[tuple[Comment, ThreadPosition]]:
        return [(comment, place) for comment, place in await self.inline_comments(ref) if comment.id == review_id]

    async def resolve_thread(self, ref: PullRef, thread: Thread) -> None:
        await self._set_resolved(ref, thread.id, True)

    async def reopen_thread(self, ref: PullRef, thread: Thread) -> None:
        await self._set_resolved(ref, thread.id, False)

    async def issue(self, topic: Topic) -> Issue:
        pull = await self.pull(_pull_of(topic))
        return Issue(pull.title, pull.body, pull.url, pull.author, pull.is_open)

    async def linked_issue(self, pull: Pull, repo: RepoRef, number: int) -> Issue | None:
        """Bitbucket has no issues."""
        return None

    async def topic_comments(self, topic: Topic) -> list[Comment]:
        return _top_level_comments(await self._topic_notes(topic))

    async def post_on(self, topic: Topic, body: str) -> Comment:
        return await self.post_comment(_pull_of(topic), body)

    async def events_on(self, topic: Topic, since: float) -> list[tuple[float, events.Event]]:
        """Only the topic's opening and its comments. These forges list no times for other events, and no editor."""
        issue = await self.issue(topic)
        topic = replace(topic, title=issue.title, url=issue.url)
        opened: events.Event = events.IssueOpened(topic=topic, actor=issue.author)
        if topic.is_pull:
            opened = events.PullOpened(topic=topic, actor=issue.author, head="")
        found = [(await self._opened_at(topic), opened)]
        for note in await self._topic_notes(topic):
            place = note.place if self.capabilities.names_threads else None
            found.append(as_event(self.capabilities, topic, note.comment, place, note.created, note.updated))
        return [(at, event) for at, event in found if at >= int(since)]

    async def _topic_notes(self, topic: Topic) -> list[Note]:
        return await self._notes(_pull_of(topic))

    async def _notes(self, ref: PullRef) -> list[Note]:
        """Concurrent callers share one read, but only until it starts: a read under way could miss a write."""

        async def read() -> list[Note]:
            del self._pending_reads[ref]
            return await self._read_notes(ref)

        if ref not in self._pending_reads:
            self._pending_reads[ref] = asyncio.create_task(read())
        return await asyncio.shield(self._pending_reads[ref])


def _top_level_comments(notes: Sequence[Note]) -> list[Comment]:
    return [note.comment for note in notes if not note.place and not note.review]


def _pull_of(topic: Topic) -> PullRef:
    if not topic.is_pull:
        raise NotFound(f"{topic.repo.site} has no issues. Ask on a pull request.")
    return topic.pull
