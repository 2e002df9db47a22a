"""Where Gitea's API is, and how it pages."""

from typing import ClassVar, TypeVar

import httpx2
from msgspec import field

from nitless.core.pulls import Comment, PullRef, User
from nitless.forges.api import Paging, Query
from nitless.forges.base import new_api
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike, thumbs_down
from nitless.forges.kinds import Connection

T = TypeVar("T")


class GiteaPaging(Paging, frozen=True):
    """Gitea's pages. Many lists have no `Link`, and a server may cap the page size, so the total marks the end."""

    page_size: Query = field(default_factory=lambda: {"page": 1, "limit": 50})
    has_total: bool = True

    def items(self, response: httpx2.Response, into: type[T]) -> list[T]:
        """Gitea writes some empty lists as null."""
        return [] if response.content.strip() == b"null" else super().items(response, into)

    def next_query(self, response: httpx2.Response, first: Query, pages_read: int, items_read: int) -> Query | None:
        total = response.headers.get("x-total-count", "")
        is_complete = self.has_total and total.isdecimal() and items_read >= int(total)
        return None if is_complete or not self.items(response, object) else {**first, "page": pages_read + 1}


class GiteaBase(GitHubLike):
    """The base of the Gitea adapter's parts."""

    TO_COMMENT = "the scope write:issue"
    TO_REVIEW = "the scope write:repository"
    TO_SET_STATUS = "the scope write:repository, and its account write access"
    LAST_UPDATED_FIRST: ClassVar[Query] = {"sort": "recentupdate"}

    def __init__(self, connection: Connection) -> None:
        api = new_api(connection, f"{connection.site}/api/v1", scheme="token", paging=GiteaPaging())
        super().__init__(connection.site, api)

    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]:
        """This list has no pages."""
        return await self._repo_api(ref.repo).get(f"/issues/{ref.number}/comments", list[wire.CommentJson])

    def _comment_path(self, comment: Comment) -> str:
        return f"/issues/comments/{comment.id}"

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        response = await self._repo_api(ref.repo).send("GET", f"{self._comment_path(comment)}/reactions")
        return thumbs_down(self._api.paging.items(response, wire.ReactionJson))
