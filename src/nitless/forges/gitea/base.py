"""Where Gitea's API is, and how it pages."""

from collections.abc import AsyncIterator
from typing import ClassVar, TypeVar

import httpx2

from nitless.core.errors import ForgeError
from nitless.core.pulls import Comment, PullRef, User
from nitless.forges.api import MAX_PAGES, Api, Query, decode
from nitless.forges.credentials import FixedToken
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike, thumbs_down
from nitless.forges.kinds import Connection

T = TypeVar("T")

PAGE_SIZE = 50


class GiteaBase(GitHubLike):
    TO_COMMENT = "the scope write:issue"
    TO_REVIEW = "the scope write:repository"
    TO_SET_STATUS = "the scope write:repository, and its account write access"
    LAST_UPDATED_FIRST: ClassVar[Query] = {"sort": "recentupdate"}

    def __init__(self, connection: Connection) -> None:
        api = Api(
            http=connection.http,
            base=f"{connection.site}/api/v1",
            credentials=FixedToken(connection.token, connection.cure),
            patience=connection.patience,
            scheme="token",
        )
        super().__init__(connection.site, api)

    async def _each(
        self,
        api: Api,
        path: str,
        page: type[list[T]],
        query: Query | None = None,
        *,
        counted: bool = True,
        needs: str = "read access",
    ) -> AsyncIterator[T]:
        """Many lists have no `Link`, and a server may cap the page size, so go by the total where it is `counted`."""
        seen = 0
        for number in range(1, MAX_PAGES + 1):
            response = await api.send(
                "GET", path, query={**(query or {}), "page": number, "limit": PAGE_SIZE}, needs=needs
            )
            items = _listed(response, page)
            for item in items:
                yield item
            seen += len(items)
            total = response.headers.get("x-total-count", "")
            if not items or (counted and total.isdecimal() and seen >= int(total)):
                return
        raise ForgeError(f"{api.base}{path} has over {MAX_PAGES} pages, which is more than nitless reads.")

    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]:
        """This list has no pages."""
        return await self._at(ref.repo).get(f"/issues/{ref.number}/comments", list[wire.CommentJson])

    def _comment_path(self, comment: Comment) -> str:
        return f"/issues/comments/{comment.id}"

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        response = await self._at(ref.repo).send("GET", f"{self._comment_path(comment)}/reactions")
        return thumbs_down(_listed(response, list[wire.ReactionJson]))


def _listed(response: httpx2.Response, into: type[list[T]]) -> list[T]:
    """Gitea writes some empty lists as null."""
    return [] if response.content.strip() == b"null" else decode(response, into)
