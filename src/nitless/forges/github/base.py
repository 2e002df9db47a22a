"""Where GitHub's APIs are, and who we are to them."""

from collections.abc import AsyncIterator
from typing import ClassVar, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden
from nitless.core.pulls import Comment, PullRef, RepoRef, User
from nitless.forges.api import Api, Query
from nitless.forges.connect import web_address
from nitless.forges.credentials import Credentials, FixedToken
from nitless.forges.github import graphql
from nitless.forges.github.app import FULL_PAGES, configured_app
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike
from nitless.forges.kinds import Connection

T = TypeVar("T")

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def rest_api(connection: Connection) -> Api:
    host = urlsplit(connection.site).netloc
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    usual = f"https://api.{host}" if is_hosted else f"{connection.site}/api/v3"
    return Api(
        http=connection.http,
        base=_address(connection, "GITHUB_API_URL", usual),
        credentials=FixedToken(connection.token, connection.cure),
        patience=connection.patience,
        headers=HEADERS,
    )


def _address(connection: Connection, variable: str, usual: str) -> str:
    return web_address(connection.env.get(variable, "").strip() or usual, variable)


class _Viewer(Struct):
    viewer: wire.UserJson


class GitHubBase(GitHubLike):
    TO_COMMENT = "`pull-requests: write` (on an issue, `issues: write`)"
    TO_REVIEW = "`pull-requests: write`"
    TO_SET_STATUS = "`checks: write` or `statuses: write`"
    LAST_UPDATED_FIRST: ClassVar[Query] = {"sort": "updated", "direction": "desc"}

    def __init__(self, connection: Connection) -> None:
        api = rest_api(connection)
        super().__init__(connection.site, api)
        address = _address(connection, "GITHUB_GRAPHQL_URL", f"{api.base.removesuffix('/v3')}/graphql")
        self._graphql = replace(api, base=address, is_rate_limit=graphql.is_rate_limit)
        self.minter = configured_app(connection, api)

    def _credentials(self, repo: RepoRef) -> Credentials:
        return self.minter.on(repo) if self.minter else self._api.credentials

    async def _each(self, api: Api, path: str, page: type[list[T]], query: Query | None = None) -> AsyncIterator[T]:
        async for items in api.pages(path, page, {**FULL_PAGES, **(query or {})}):
            for item in items:
                yield item

    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]:
        return await self._all(ref.repo, f"/issues/{ref.number}/comments", list[wire.CommentJson])

    def _comment_path(self, comment: Comment) -> str:
        return f"/{'pulls' if comment.inline else 'issues'}/comments/{comment.id}"

    async def _identify(self) -> User:
        """`/user` refuses an installation token, such as that of Actions. Older ones have no prefix to tell by."""
        if self.minter:
            return User(f"{await self.minter.slug()}[bot]", is_bot=True)
        token = await self._api.credentials.token()
        if not (token or "").startswith("ghs_"):
            try:
                return await super()._identify()
            except Forbidden as error:
                if "by integration" not in str(error):
                    raise
        login = (await graphql.run_query(self._graphql, "query { viewer { login } }", {}, _Viewer)).viewer.login
        return User(f"{login.removesuffix('[bot]')}[bot]", is_bot=True)
