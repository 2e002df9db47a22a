"""Gitea as a `Forge`."""

from urllib.parse import quote

from nitless.core.pulls import Abilities, CheckOutcome, Comment, PullRef, RepoRef
from nitless.forges.gitea.access import GiteaAccess
from nitless.forges.gitea.reviews import GiteaReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge

STATES = {"success": "success", "neutral": "warning", "failure": "failure"}


class Gitea(GiteaReviews, GiteaAccess):
    abilities = Abilities(
        max_body=65_536, html=True, mermaid=True, ranges=False, suggestions=None, resolves_threads=False
    )

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        source = "?display=source" if path.lower().endswith((".md", ".markdown", ".csv")) else ""
        return f"{self.site}/{repo.name}/src/commit/{commit}/{quote(path, errors='surrogateescape')}{source}#L{line}"

    async def comments(self, ref: PullRef) -> list[Comment]:
        """This list has no pages."""
        return [c.plain() for c in await self._at(ref.repo).get(f"/issues/{ref.number}/comments", list[wire.Comment])]

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        await self._set_status(repo, commit, "pending", "Reviewing")
        return commit

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        await self._set_status(repo, handle, STATES[outcome.conclusion], outcome.title)


def connect(connection: Connection) -> Forge:
    return Gitea(connection)
