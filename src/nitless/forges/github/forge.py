"""GitHub as a `Forge`."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import NotFound
from nitless.core.pulls import Capabilities, RepoRef
from nitless.forges.github.app import FULL_PAGES
from nitless.forges.github.app_key import APP_ID
from nitless.forges.github.checks import GitHubChecks
from nitless.forges.github.contributing import GitHubContributing
from nitless.forges.github.doctor import GitHubDoctor
from nitless.forges.github.inbox import GitHubInbox
from nitless.forges.github.reviews import GitHubReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge, Inbox


class _Installed(Struct):
    repositories: list[wire.RepositoryJson]


class GitHub(GitHubReviews, GitHubChecks, GitHubDoctor, GitHubInbox, GitHubContributing):
    _account: "GitHub | None"

    abilities = Capabilities(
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
        if self.minter and connection.token:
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
            return (await self._at(repo).get(path, wire.AccessJson, needs="write access to the repository")).can_write
        except NotFound as error:
            if "is not a user" in str(error):
                return False
            raise

    async def redeliver_failed(self, since: float) -> int | None:
        return await self.minter.redeliver_failed(since) if self.minter else None

    async def _repositories(self) -> AsyncIterator[wire.RepositoryJson]:
        if not (await self.me()).is_bot:
            async for repo in super()._repositories():
                yield repo
            return
        for credentials in await self.minter.everywhere() if self.minter else [self._api.credentials]:
            api = replace(self._api, credentials=credentials)
            async for page in api.pages("/installation/repositories", _Installed, FULL_PAGES):
                for repo in page.repositories:
                    yield repo


def connect(connection: Connection) -> Forge:
    return GitHub(connection)
