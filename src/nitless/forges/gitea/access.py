"""Who may write to a Gitea repository. Only its administrators may ask that outright."""

from contextlib import suppress
from urllib.parse import quote

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import RepoRef
from nitless.forges.gitea.base import GiteaBase
from nitless.forges.githublike import wire


class _Team(Struct):
    id: int
    permission: str = ""
    units_map: dict[str, str] | None = None

    @property
    def can_write(self) -> bool:
        return wire.AccessJson((self.units_map or {}).get("repo.code", self.permission)).can_write


class GiteaAccess(GiteaBase):
    """The part of the Gitea adapter that finds who may write."""

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        """Starts from the possible assignees, who are all the writers, but also the members of read-only teams."""
        if login.lower() == repo.name.partition("/")[0].lower():
            return True
        api = self._repo_api(repo)
        if not any(user.login.lower() == login.lower() for user in await api.get("/assignees", list[wire.UserJson])):
            return False
        teams = await self._teams(repo)
        if all(team.can_write for team in teams):
            return True
        for team in teams:
            if team.can_write:
                with suppress(Forbidden, NotFound):
                    await self._api.send("GET", f"/teams/{team.id}/members/{quote(login, safe='')}")
                    return True
        needs = "an account that administers the repository: no other can tell its writers from a team that only reads"
        reply = await api.get(f"/collaborators/{quote(login, safe='')}/permission", wire.AccessJson, needs=needs)
        return reply.can_write

    async def _teams(self, repo: RepoRef) -> list[_Team]:
        try:
            return await self._repo_api(repo).get("/teams", list[_Team])
        except Rejected:  # A person owns the repository.
            return []

    async def _require_known_writers(self, repo: RepoRef) -> None:
        if not (await self._access(repo)).admin and not all(team.can_write for team in await self._teams(repo)):
            raise Forbidden(
                f"{repo.name} has a team that only reads, and only an administrator can tell its members from writers. "
                f"Make {(await self.me()).login} one, or set allowed_users."
            )
