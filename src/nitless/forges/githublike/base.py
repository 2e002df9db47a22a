"""The calls that are the same on GitHub and Gitea."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import ClassVar, TypeVar
from urllib.parse import quote

from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.events import ThreadPosition, Topic
from nitless.core.pulls import Comment, Diagnosis, Issue, Pull, PullRef, PullSource, Remote, RepoRef, User
from nitless.core.text import clip, squeeze
from nitless.forges.api import Api, Query
from nitless.forges.credentials import Credentials, basic
from nitless.forges.diagnosis import diagnose_call
from nitless.forges.githublike import wire

T = TypeVar("T")

CHECK_NAME = "nitless"


class GitHubLike(ABC):
    # The permissions that writes take, in the forge's own words.
    TO_COMMENT: ClassVar[str]
    TO_REVIEW: ClassVar[str]
    TO_SET_STATUS: ClassVar[str]
    LAST_UPDATED_FIRST: ClassVar[Query]

    def __init__(self, site: str, api: Api) -> None:
        self.site = site
        self._api = api
        self._me: User | None = None

    @abstractmethod
    def _each(self, api: Api, path: str, page: type[list[T]], query: Query | None = None) -> AsyncIterator[T]:
        """Every item of a paged list."""

    @abstractmethod
    def _comment_path(self, comment: Comment) -> str: ...

    @abstractmethod
    async def can_write(self, repo: RepoRef, login: str) -> bool: ...

    async def _all(self, repo: RepoRef, path: str, page: type[list[T]], query: Query | None = None) -> list[T]:
        return [item async for item in self._each(self._at(repo), path, page, query)]

    def _credentials(self, repo: RepoRef) -> Credentials:
        return self._api.credentials

    def _as_on(self, repo: RepoRef) -> Api:
        return replace(self._api, credentials=self._credentials(repo))

    def _at(self, repo: RepoRef) -> Api:
        return replace(self._as_on(repo), base=f"{self._api.base}/repos/{quote(repo.name)}")

    async def me(self) -> User:
        self._me = self._me or await self._identify()
        return self._me

    async def _identify(self) -> User:
        if not await self._api.credentials.token():
            raise Forbidden(f"There is no token for {self.site}: {self._api.credentials.cure}.")
        return wire.to_user(await self._api.get("/user", wire.UserJson, needs="the scope read:user"))

    async def pull(self, ref: PullRef) -> Pull:
        return (await self._at(ref.repo).get(f"/pulls/{ref.number}", wire.PullJson)).on(self.site)

    async def source(self, pull: Pull) -> PullSource:
        return PullSource(await self.remote(pull.ref.repo), f"refs/pull/{pull.ref.number}/head")

    async def remote(self, repo: RepoRef) -> Remote:
        """Built from our own site: the clone address in a reply could name any host."""
        token = await self._credentials(repo).token()
        return Remote(f"{self.site}/{quote(repo.name)}.git", git_authorization(token) if token else None)

    @abstractmethod
    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]: ...

    async def comments(self, ref: PullRef) -> list[Comment]:
        return [comment.plain() for comment in await self._conversation(ref)]

    async def issue(self, topic: Topic) -> Issue:
        return (await self._at(topic.repo).get(f"/issues/{topic.number}", wire.IssueJson)).plain()

    # Issues and pull requests share their numbers and their comments.
    async def topic_comments(self, topic: Topic) -> list[Comment]:
        return await self.comments(topic.pull)

    async def post_on(self, topic: Topic, body: str) -> Comment:
        return await self.post_comment(topic.pull, body)

    async def post_comment(self, ref: PullRef, body: str) -> Comment:
        path = f"/issues/{ref.number}/comments"
        return (await self._at(ref.repo).post(path, {"body": body}, wire.CommentJson, needs=self.TO_COMMENT)).plain()

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        await self._at(ref.repo).send("PATCH", self._comment_path(comment), {"body": body}, needs=self.TO_COMMENT)

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        await self._at(ref.repo).send("DELETE", self._comment_path(comment), needs=self.TO_COMMENT)

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        path = f"{self._comment_path(comment) if comment else f'/issues/{topic.number}'}/reactions"
        await self._at(topic.repo).send("POST", path, {"content": "eyes"}, needs=self.TO_COMMENT, repeatable=True)

    async def repositories(self) -> list[RepoRef]:
        return [RepoRef(self.site, repo.full_name) async for repo in self._repositories() if not repo.archived]

    def _repositories(self) -> AsyncIterator[wire.RepositoryJson]:
        return self._each(self._api, "/user/repos", list[wire.RepositoryJson])

    async def updated_pulls(self, repo: RepoRef, since: float) -> list[Pull]:
        # A forge keeps whole seconds.
        return await self._latest_pulls(repo, "open", lambda pull, _: pull.updated_at.timestamp() >= int(since))

    async def recent_pulls(self, repo: RepoRef, limit: int) -> list[Pull]:
        return await self._latest_pulls(repo, "all", lambda _, found: found < limit)

    async def _latest_pulls(
        self, repo: RepoRef, state: str, wanted: Callable[[wire.PullJson, int], bool]
    ) -> list[Pull]:
        """An update while we read shifts the pages, so one may be listed twice."""
        found: dict[int, Pull] = {}
        query = {"state": state, **self.LAST_UPDATED_FIRST}
        async for pull in self._each(self._at(repo), "/pulls", list[wire.PullJson], query):
            if not wanted(pull, len(found)):
                break
            found[pull.number] = pull.on(self.site)
        return list(found.values())

    async def _diagnose_access(self, repo: RepoRef | None) -> list[Diagnosis]:
        signing_in = await diagnose_call(f"Sign in to {self.site}", self.me())
        if signing_in.problem:
            return [signing_in]
        found = [Diagnosis(f"{signing_in.what} as {(await self.me()).login}")]
        if repo:
            reading = self._at(repo).send("GET", "/branches", needs="read access to the code")
            found.append(await diagnose_call(f"Read {repo.name}", reading))
        return found

    async def _set_status(self, repo: RepoRef, commit: str, state: str, title: str) -> None:
        # GitHub takes 140 characters, and none from beyond the basic plane.
        description = clip(squeeze("".join(char for char in title if char <= "\uffff")), 140)
        status = {"state": state, "context": CHECK_NAME, "description": description}
        await self._at(repo).send("POST", f"/statuses/{commit}", status, needs=self.TO_SET_STATUS, repeatable=True)

    async def _listed_reviews(self, ref: PullRef) -> list[wire.ReviewJson]:
        return await self._all(ref.repo, f"/pulls/{ref.number}/reviews", list[wire.ReviewJson])

    @abstractmethod
    async def _review_comments(self, ref: PullRef, review_id: int) -> Sequence[wire.CommentJson]: ...

    @abstractmethod
    async def _placed_comments(self, ref: PullRef) -> list[tuple[wire.InlineCommentJson, ThreadPosition]]:
        """Every inline comment, oldest first."""

    async def inline_comments(self, ref: PullRef) -> list[tuple[Comment, ThreadPosition]]:
        return [(comment.plain(inline=True), place) for comment, place in await self._placed_comments(ref)]

    async def review_comments(self, ref: PullRef, review_id: str) -> list[tuple[Comment, ThreadPosition]]:
        placed = await self._placed_comments(ref)
        return [(c.plain(inline=True), place) for c, place in placed if str(c.pull_request_review_id) == review_id]

    async def _clear_drafts(self, ref: PullRef) -> None:
        """A person may have lent us their token, and a review that they are still writing is not ours to delete."""
        me = await self.me()
        for draft in await self._listed_reviews(ref):
            if draft.state != "PENDING" or wire.to_user(draft.user).login != me.login:
                continue
            texts = [draft.body, *(comment.body for comment in await self._review_comments(ref, draft.id))]
            if not me.is_bot and any(text and CHECK_NAME not in text for text in texts):
                raise Rejected(
                    f"{me.login} has an unfinished review on {ref} that nitless did not write. "
                    "Submit or discard it, then run again."
                )
            with suppress(NotFound):
                await self._at(ref.repo).send("DELETE", f"/pulls/{ref.number}/reviews/{draft.id}", needs=self.TO_REVIEW)


def thumbs_down(reactions: Sequence[wire.ReactionJson]) -> list[User]:
    return [wire.to_user(reaction.user) for reaction in reactions if reaction.content == "-1"]


def git_authorization(token: str) -> str:
    return f"Basic {basic('x-access-token', token)}"
