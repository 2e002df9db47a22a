"""GitHub as a `Forge`."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import NotFound
from nitless.core.pulls import Abilities, Comment, PullRef, RepoRef, User
from nitless.forges.github.app import FULL_PAGES
from nitless.forges.github.checks import GitHubChecks
from nitless.forges.github.doctor import GitHubDoctor
from nitless.forges.github.reviews import GitHubReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge


class _IssueEvent(Struct):
    event: str
    actor: wire.User | None = None
    label: wire.Label | None = None


class _Installed(Struct):
    repositories: list[wire.Repository]


class GitHub(GitHubReviews, GitHubChecks, GitHubDoctor):
    abilities = Abilities(
        max_body=65_536, html=True, mermaid=True, ranges=True, suggestions="plain", resolves_threads=True
    )

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        plain = "?plain=1" if path.lower().endswith((".md", ".markdown", ".rst", ".adoc", ".csv")) else ""
        return f"{self.site}/{repo.name}/blob/{commit}/{quote(path, errors='surrogateescape')}{plain}#L{line}"

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        path = f"/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self._at(repo).get(path, wire.Access, needs="write access to the repository")).can_write
        except NotFound as error:
            if "is not a user" in str(error):
                return False
            raise

    async def comments(self, ref: PullRef) -> list[Comment]:
        return [c.plain() for c in await self._all(ref.repo, f"/issues/{ref.number}/comments", list[wire.Comment])]

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        adder = None
        for each in await self._all(ref.repo, f"/issues/{ref.number}/events", list[_IssueEvent]):
            if each.label and each.label.name.lower() == label.lower():
                adder = wire.person(each.actor) if each.event == "labeled" else None
        return adder

    async def redeliver_failed(self, since: float) -> int | None:
        return await self.minter.redeliver_failed(since) if self.minter else None

    async def _repositories(self) -> AsyncIterator[wire.Repository]:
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
