"""The calls that are the same on GitHub and Gitea."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import ClassVar
from urllib.parse import quote

from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, NotFound, Rejected
from nitless.core.events import ThreadPosition, Topic
from nitless.core.pulls import (
    CheckOutcome,
    Comment,
    Issue,
    PostedReview,
    Pull,
    PullRef,
    PullSource,
    Remote,
    RepoRef,
    User,
)
from nitless.forges.api import Api, Query
from nitless.forges.base import CHECK_NAME, BaseForge, status_line
from nitless.forges.credentials import basic
from nitless.forges.githublike import wire


class GitHubLike(BaseForge):
    """The base of the GitHub and Gitea adapters."""

    # The permissions that writes take, in the forge's own words.
    TO_COMMENT: ClassVar[str]
    TO_REVIEW: ClassVar[str]
    TO_SET_STATUS: ClassVar[str]
    LAST_UPDATED_FIRST: ClassVar[Query]

    @abstractmethod
    def _comment_path(self, comment: Comment) -> str: ...

    def _api_for(self, repo: RepoRef) -> Api:
        return replace(self._api, credentials=self._credentials(repo))

    def _repo_api(self, repo: RepoRef) -> Api:
        return self._api_for(repo).under(f"/repos/{quote(repo.name)}")

    async def _identify(self) -> User:
        return wire.to_user(await self._api.get("/user", wire.UserJson, needs="the scope read:user"))

    async def pull(self, ref: PullRef) -> Pull:
        return (await self._repo_api(ref.repo).get(f"/pulls/{ref.number}", wire.PullJson)).to_pull(self.site)

    async def source(self, pull: Pull) -> PullSource:
        return PullSource(await self.remote(pull.ref.repo), f"refs/pull/{pull.ref.number}/head")

    async def remote(self, repo: RepoRef) -> Remote:
        """Built from our own site: the clone address in a reply could name any host."""
        token = await self._credentials(repo).token()
        return Remote(f"{self.site}/{quote(repo.name)}.git", git_authorization(token) if token else None)

    @abstractmethod
    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]: ...

    async def comments(self, ref: PullRef) -> list[Comment]:
        return [comment.to_comment() for comment in await self._conversation(ref)]

    async def issue(self, topic: Topic) -> Issue:
        return (await self._repo_api(topic.repo).get(f"/issues/{topic.number}", wire.IssueJson)).to_issue()

    async def linked_issue(self, pull: Pull, repo: RepoRef, number: int) -> Issue | None:
        # An App's token for one repository also reads public ones, where the App need not be installed.
        api, name = self._api_for(pull.ref.repo).under(f"/repos/{quote(repo.name)}"), repo.name
        if repo != pull.ref.repo:
            details = await api.get("", wire.RepositoryJson)
            if not details.is_public:
                raise Forbidden(f"{repo} is not public.")
            name = details.full_name
        found = await api.get(f"/issues/{number}", wire.IssueJson)
        if found.is_pull:
            return None
        if not found.html_url.lower().endswith(f"/{name.lower()}/issues/{number}"):  # A transferred one redirects.
            raise Forbidden(f"{repo}#{number} has moved to a repository that may be private.")
        return found.to_issue()

    # Issues and pull requests share their numbers and their comments.
    async def topic_comments(self, topic: Topic) -> list[Comment]:
        return await self.comments(topic.pull)

    async def post_on(self, topic: Topic, body: str) -> Comment:
        return await self.post_comment(topic.pull, body)

    async def post_comment(self, ref: PullRef, body: str) -> Comment:
        path = f"/issues/{ref.number}/comments"
        reply = await self._repo_api(ref.repo).post(path, {"body": body}, wire.CommentJson, needs=self.TO_COMMENT)
        return reply.to_comment()

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        await self._repo_api(ref.repo).send("PATCH", self._comment_path(comment), {"body": body}, needs=self.TO_COMMENT)

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        await self._repo_api(ref.repo).send("DELETE", self._comment_path(comment), needs=self.TO_COMMENT)

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        path = f"{self._comment_path(comment) if comment else f'/issues/{topic.number}'}/reactions"
        await self._repo_api(topic.repo).send("POST", path, {"content": "eyes"}, needs=self.TO_COMMENT, repeatable=True)

    async def repositories(self) -> dict[RepoRef, str]:
        repos = await self._repositories()
        return {RepoRef(self.site, repo.full_name): str(repo.id) for repo in repos if not repo.archived}

    async def _repositories(self) -> list[wire.RepositoryJson]:
        return await self._api.get_all("/user/repos", wire.RepositoryJson)

    async def readable(self) -> dict[RepoRef, str]:
        repos = await self._api.get_all("/user/repos", wire.RepositoryJson)
        return {RepoRef(self.site, repo.full_name): str(repo.id) for repo in repos if repo.access.pull}

    async def _access(self, repo: RepoRef) -> wire.PermissionsJson:
        return (await self._repo_api(repo).get("", wire.RepositoryJson)).access

    async def _pulls(self, repo: RepoRef, *, only_open: bool) -> AsyncIterator[tuple[float, Pull]]:
        query = {"state": "open" if only_open else "all", **self.LAST_UPDATED_FIRST}
        async for pull in self._repo_api(repo).items("/pulls", wire.PullJson, query):
            yield pull.updated_at.timestamp(), pull.to_pull(self.site)

    async def _probe_read(self, repo: RepoRef) -> None:
        await self._repo_api(repo).send("GET", "/branches", needs="read access to the code")

    async def set_target_check(self, repo: RepoRef, commit: str, branch: str, outcome: CheckOutcome | None) -> None:
        name = f"{CHECK_NAME}/{branch}"
        if outcome:
            await self._set_status(repo, commit, self._status_state(outcome), outcome.title, name)
            return
        statuses = await self._repo_api(repo).get_all(f"/commits/{commit}/statuses", wire.StatusJson)
        if all(status.context != name for status in statuses):
            await self._set_status(repo, commit, "pending", f"Not reviewed for {branch}", name)

    async def _set_status(self, repo: RepoRef, commit: str, state: str, title: str, name: str = CHECK_NAME) -> None:
        status = {"state": state, "context": name, "description": status_line(title, 140)}
        await self._repo_api(repo).send(
            "POST", f"/statuses/{commit}", status, needs=self.TO_SET_STATUS, repeatable=True
        )

    async def _listed_reviews(self, ref: PullRef) -> list[wire.ReviewJson]:
        return await self._repo_api(ref.repo).get_all(f"/pulls/{ref.number}/reviews", wire.ReviewJson)

    async def reviews(self, ref: PullRef) -> list[PostedReview]:
        return [review.to_review() for review in await self._listed_reviews(ref) if review.is_submitted]

    @abstractmethod
    async def _review_comments(self, ref: PullRef, review_id: int) -> Sequence[wire.CommentJson]: ...

    @abstractmethod
    async def _comments_with_positions(self, ref: PullRef) -> list[tuple[wire.InlineCommentJson, ThreadPosition]]:
        """Every inline comment, oldest first."""

    async def _just_posted(self, ref: PullRef, review: wire.ReviewJson, comments: int) -> PostedReview:
        """Reads the comments back for their URLs. For a single comment, or if that fails, the review's URL is used."""
        found: Sequence[wire.CommentJson] = ()
        with suppress(ForgeError):
            found = await self._review_comments(ref, review.id) if comments > 1 else ()
        return replace(review.to_review(), comments=tuple(comment.to_comment(inline=True) for comment in found))

    async def inline_comments(self, ref: PullRef) -> list[tuple[Comment, ThreadPosition]]:
        return [(comment.to_comment(inline=True), place) for comment, place in await self._comments_with_positions(ref)]

    async def review_comments(self, ref: PullRef, review_id: str) -> list[tuple[Comment, ThreadPosition]]:
        placed = [pair for pair in await self._comments_with_positions(ref) if pair[0].review_id == review_id]
        submitted = 0.0
        # Edits made while the review was a draft do not count, so find when it was submitted.
        if any(comment.is_edited_since(submitted) for comment, _ in placed):
            reviews = await self._listed_reviews(ref)
            submitted = next((review.finished for review in reviews if str(review.id) == review_id), submitted)
        return [(c.to_comment(inline=True), place) for c, place in placed if not c.is_edited_since(submitted)]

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
                await self._repo_api(ref.repo).send(
                    "DELETE", f"/pulls/{ref.number}/reviews/{draft.id}", needs=self.TO_REVIEW
                )


def thumbs_down(reactions: Sequence[wire.ReactionJson]) -> list[User]:
    return [wire.to_user(reaction.user) for reaction in reactions if reaction.content == "-1"]


def git_authorization(token: str) -> str:
    return f"Basic {basic('x-access-token', token)}"
