"""Where GitHub's APIs are, and who we are to them."""

from typing import ClassVar
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden
from nitless.core.pulls import Comment, PullRef, RepoRef, User
from nitless.forges.api import Api, Paging, Query
from nitless.forges.base import new_api
from nitless.forges.connect import web_address
from nitless.forges.credentials import Credentials
from nitless.forges.github import graphql
from nitless.forges.github.app import App, configured_app
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike
from nitless.forges.kinds import Connection

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
FULL_PAGES = {"per_page": 100}


def rest_api(connection: Connection) -> Api:
    host = urlsplit(connection.site).netloc
    is_hosted = host == "github.com" or host.endswith(".ghe.com")
    usual = f"https://api.{host}" if is_hosted else f"{connection.site}/api/v3"
    base = _address(connection, "GITHUB_API_URL", usual)
    return new_api(connection, base, headers=HEADERS, paging=Paging(FULL_PAGES))


def _address(connection: Connection, variable: str, usual: str) -> str:
    return web_address(connection.env.get(variable, "").strip() or usual, variable)


class _Viewer(Struct):
    viewer: wire.UserJson


class GitHubBase(GitHubLike):
    """The base of the GitHub adapter's parts: REST and GraphQL clients, and the App if there is one."""

    TO_COMMENT = "`pull-requests: write` (on an issue, `issues: write`)"
    TO_REVIEW = "`pull-requests: write`"
    TO_SET_STATUS = "`checks: write` or `statuses: write`"
    LAST_UPDATED_FIRST: ClassVar[Query] = {"sort": "updated", "direction": "desc"}
    token_issuer: App | None

    def __init__(self, connection: Connection) -> None:
        api = rest_api(connection)
        super().__init__(connection.site, api)
        address = _address(connection, "GITHUB_GRAPHQL_URL", f"{api.base.removesuffix('/v3')}/graphql")
        self._graphql = replace(api, base=address, is_rate_limit=graphql.is_rate_limit)
        self.token_issuer = configured_app(connection, api)

    def _credentials(self, repo: RepoRef) -> Credentials:
        return self.token_issuer.credentials_for(repo) if self.token_issuer else self._api.credentials

    async def _conversation(self, ref: PullRef) -> list[wire.CommentJson]:
        return await self._repo_api(ref.repo).get_all(f"/issues/{ref.number}/comments", wire.CommentJson)

    def _comment_path(self, comment: Comment) -> str:
        return f"/{'pulls' if comment.inline else 'issues'}/comments/{comment.id}"

    async def _identify(self) -> User:
        """`/user` refuses an installation token, such as that of Actions. Older ones have no prefix to tell by."""
        if self.token_issuer:
            return User(f"{await self.token_issuer.slug()}[bot]", is_bot=True)
        token = await self._api.credentials.token()
        if not (token or "").startswith("ghs_"):
            try:
                return await super()._identify()
            except Forbidden as error:
                if "by integration" not in str(error):
                    raise
        login = (await graphql.run_query(self._graphql, "query { viewer { login } }", {}, _Viewer)).viewer.login
        return User(f"{login.removesuffix('[bot]')}[bot]", is_bot=True)
