"""Notes, discussions and emoji, on merge requests and on issues."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound
from nitless.core.events import Topic
from nitless.core.pulls import Comment, Issue, Pull, PullRef, RepoRef, User
from nitless.forges.api import Api
from nitless.forges.gitlab import wire
from nitless.forges.gitlab.base import GitLabBase
from nitless.forges.gitlab.quick_actions import escape_quick_actions
from nitless.forges.gitlab.wire import collection_of, topic_page_url
from nitless.forges.threaded.conversation import ThreadedComments
from nitless.forges.threaded.notes import Note, oldest_first

GITLAB_ITSELF = User("GitLab", is_bot=True)
PARALLEL_READS = 8
EDITOR = "query($id: NoteID!) { note(id: $id) { lastEditedBy { username } } }"


class _Emoji(Struct):
    name: str
    user: wire.GitLabUser | None = None


class _Edit(Struct, rename="camel"):
    last_edited_by: wire.GitLabUser | None


class _Edited(Struct):
    note: _Edit | None = None


class _GraphQlReply(Struct):
    data: _Edited | None = None
    errors: list[object] = []


class Discussions(GitLabBase, ThreadedComments):
    """The part of the GitLab adapter that handles comments."""

    async def post_comment(self, ref: PullRef, body: str) -> Comment:
        return await self.post_on(Topic(repo=ref.repo, number=ref.number, is_pull=True), body)

    async def post_on(self, topic: Topic, body: str) -> Comment:
        api = self._topic_api(topic)
        note = await api.post("/notes", _note(body), wire.GitLabNote, needs=self.TO_WRITE)
        return note.to_comment(topic_page_url(topic.pull, collection_of(topic)))

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        await self._pull_api(ref).send("PUT", f"/notes/{comment.id}", _note(body), needs=self.TO_WRITE)

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        await self._pull_api(ref).send("DELETE", f"/notes/{comment.id}", needs=self.TO_WRITE)

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment:
        path = f"/discussions/{quote(first_comment_id, safe='')}/notes"
        note = await self._pull_api(ref).post(path, _note(body), wire.GitLabNote, needs=self.TO_WRITE)
        return note.to_comment(topic_page_url(ref), inline=True)

    async def last_writer(self, repo: RepoRef, comment: Comment) -> User | None:
        """A maintainer can edit any note. REST says only when it changed, and resolving its thread is a change too."""
        api = replace(self._api, base=f"{self.site}/api/graphql")
        query = {"query": EDITOR, "variables": {"id": f"gid://gitlab/Note/{comment.id}"}}
        with suppress(Forbidden, NotFound):
            reply = await api.post("", query, _GraphQlReply, needs=self.TO_WRITE, repeatable=True)
            if reply.data and (note := reply.data.note) and not reply.errors:  # Before 15.9 there is no such query.
                return wire.to_user(note.last_edited_by) if note.last_edited_by else comment.author
        return await super().last_writer(repo, comment)

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        given = self._pull_api(ref).items(f"/notes/{comment.id}/award_emoji", _Emoji)
        return [wire.to_user(emoji.user) async for emoji in given if emoji.name.startswith("thumbsdown")]

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        api, path = self._topic_api(topic), f"/notes/{comment.id}" if comment else ""
        with suppress(NotFound):  # That is also the answer when the emoji is there already.
            await api.send("POST", f"{path}/award_emoji", {"name": "eyes"}, needs=self.TO_WRITE, repeatable=True)

    async def issue(self, topic: Topic) -> Issue:
        return (await self._topic_api(topic).get("", wire.GitLabIssue)).to_issue()

    async def linked_issue(self, pull: Pull, repo: RepoRef, number: int) -> Issue | None:
        details = await self._repo_details(repo)
        if details.hides_issues or (details.is_private and repo != pull.ref.repo):
            raise Forbidden(f"The issues of {repo} are not public.")
        found = await self._repo_api(repo).get(f"/issues/{number}", wire.GitLabIssue)
        if found.confidential:
            raise Forbidden(f"{repo}#{number} is confidential.")
        return found.to_issue()

    async def updated_topics(self, repo: RepoRef, since: float) -> list[Topic]:
        topics = await super().updated_topics(repo, since)
        after = f"{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%SZ}"
        query = {"state": "opened", "confidential": "false", "updated_after": after}
        with suppress(Forbidden):  # The project has issues turned off.
            async for issue in self._repo_api(repo).items("/issues", wire.GitLabIssue, query):
                topics.append(Topic(repo=repo, number=issue.iid, is_pull=False, title=issue.title, url=issue.web_url))
        return topics

    def _topic_api(self, topic: Topic) -> Api:
        return self._pull_api(topic.pull, collection_of(topic))

    async def _opened_at(self, topic: Topic) -> float:
        return (await self._topic_api(topic).get("", wire.GitLabIssue)).created_at.timestamp()

    async def _topic_notes(self, topic: Topic) -> list[Note]:
        if topic.is_pull:
            return await self._notes(topic.pull)
        notes = await self._topic_api(topic).get_all("/notes", wire.GitLabNote, {"sort": "asc"})
        return [note.to_note(topic_page_url(topic.pull, "issues")) for note in notes if note.is_public]

    async def _read_notes(self, ref: PullRef) -> list[Note]:
        found = []
        async for discussion in self._pull_api(ref).items("/discussions", wire.Discussion):
            position = discussion.notes[0].position
            place = position.place(discussion.id) if position else None
            resolver = await self._resolver(ref, discussion)
            commit = (position and position.head_sha) or ""
            notes = [note.to_note(topic_page_url(ref), place) for note in discussion.notes if note.is_public]
            found += [replace(note, thread=discussion.id, commit=commit, resolved_by=resolver) for note in notes]
        return oldest_first(found)

    async def _resolver(self, ref: PullRef, discussion: wire.Discussion) -> User | None:
        """Who resolved the thread.

        If a push may have done so automatically, it is GitLab, though the pusher is named.
        """
        if not discussion.notes[0].resolved:
            return None
        is_outdated = any(note.system for note in discussion.notes)
        if is_outdated and (await self._repo_details(ref.repo)).resolves_outdated:
            return GITLAB_ITSELF
        return wire.to_user(discussion.notes[0].resolved_by)

    async def _dislikes(self, ref: PullRef, notes: Sequence[Note]) -> list[tuple[User, ...]]:
        """No list holds the emoji, so each note takes a call."""
        slots = asyncio.Semaphore(PARALLEL_READS)

        async def read(note: Note) -> tuple[User, ...]:
            async with slots:
                return tuple(await self.dislikers(ref, note.comment))

        return await asyncio.gather(*map(read, notes))

    async def _set_resolved(self, ref: PullRef, thread: str, resolved: bool) -> None:
        await self._pull_api(ref).send("PUT", f"/discussions/{thread}", {"resolved": resolved}, needs=self.TO_WRITE)


def _note(body: str) -> dict[str, str]:
    return {"body": escape_quick_actions(body)}
