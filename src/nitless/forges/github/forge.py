"""GitHub as a `Forge`."""

from urllib.parse import quote

from nitless.core.errors import NotFound
from nitless.core.pulls import Abilities, Comment, PullRef, RepoRef
from nitless.forges.github.checks import GitHubChecks
from nitless.forges.github.reviews import GitHubReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge


class GitHub(GitHubReviews, GitHubChecks):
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


def connect(connection: Connection) -> Forge:
    return GitHub(connection)
