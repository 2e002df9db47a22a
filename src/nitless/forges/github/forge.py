"""GitHub as a `Forge`."""

import secrets
from collections.abc import Callable
from typing import Generic, TypeVar
from urllib.parse import quote

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import NotFound
from nitless.core.pulls import Capabilities, RepoRef, User
from nitless.forges.api import Paging, decode
from nitless.forges.base import CHECK_NAME, BaseForge, Probes
from nitless.forges.github.app_key import APP_ID
from nitless.forges.github.base import FULL_PAGES
from nitless.forges.github.checks import GitHubChecks
from nitless.forges.github.contributing import GitHubContributing
from nitless.forges.github.inbox import GitHubInbox
from nitless.forges.github.reviews import GitHubReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Inbox

T = TypeVar("T")

NO_COMMIT = "0" * 40


class _Team(Struct):
    slug: str
    organization: wire.UserJson


class _RepositoryPage(Struct, Generic[T]):
    repositories: list[T]


class _InstallationPaging(Paging, frozen=True):
    def items(self, response: httpx2.Response, into: type[T]) -> list[T]:
        return decode(response, _RepositoryPage[into]).repositories  # type: ignore[valid-type]


class GitHub(GitHubReviews, GitHubChecks, GitHubInbox, GitHubContributing):
    """The GitHub adapter."""

    _account: "GitHub | None"

    capabilities = Capabilities(
        max_body=65_536,
        html=True,
        mermaid=True,
        ranges=True,
        suggestions="plain",
        resolves_threads=True,
        groups_comments=True,
    )

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        if self.token_issuer and connection.token:
            self._account = GitHub(replace(connection, env={**connection.env, APP_ID: ""}))
        else:
            self._account = self if connection.token else None

    @property
    def inbox(self) -> Inbox | None:
        return self._account

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        plain = "?plain=1" if path.lower().endswith((".md", ".markdown", ".rst", ".adoc", ".csv")) else ""
        return f"{self.site}/{repo.name}/blob/{commit}/{quote(path, errors='surrogateescape')}{plain}#L{line}"

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        path = f"/collaborators/{quote(login, safe='')}/permission"
        try:
            reply = await self._repo_api(repo).get(path, wire.AccessJson, needs="write access to the repository")
            return reply.can_write
        except NotFound as error:
            if "is not a user" in str(error):
                return False
            raise

    async def redeliver_failed(self, since: float) -> int | None:
        return await self.token_issuer.redeliver_failed(since) if self.token_issuer else None

    async def teams(self) -> list[str]:
        return [f"{team.organization.login}/{team.slug}" async for team in self._api.items("/user/teams", _Team)]

    async def _repositories(self) -> list[wire.RepositoryJson]:
        if not (await self.me()).is_bot:
            return await super()._repositories()
        found = []
        for credentials in (
            await self.token_issuer.all_installations() if self.token_issuer else [self._api.credentials]
        ):
            api = replace(self._api, credentials=credentials, paging=_InstallationPaging(FULL_PAGES))
            found += await api.get_all("/installation/repositories", wire.RepositoryJson)
        return found

    def _probes(self, repo: RepoRef, me: User) -> Probes:
        """GitHub shows nobody the permissions of a fine-grained token, so each kind of write is tried instead."""
        api, no_branch = self._repo_api(repo), secrets.token_hex(16)
        pull = {"title": "nitless doctor", "head": no_branch, "base": no_branch}
        yield "Post reviews and comments", api.probe_write("/pulls", pull, self.TO_REVIEW)
        if me.is_bot:
            run = {"name": CHECK_NAME, "head_sha": NO_COMMIT}
            yield "Show a check", api.probe_write("/check-runs", run, "`checks: write`")
        else:
            yield "Show a check", api.probe_write(f"/statuses/{NO_COMMIT}", {"state": "pending"}, "`statuses: write`")
        yield "Tell who may write", self.can_write(repo, me.login)
        if self.token_issuer:
            yield "Receive webhooks for pull requests and comments", self.token_issuer.require_events(repo)


connect: Callable[[Connection], BaseForge] = GitHub
