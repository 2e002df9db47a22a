"""Contributing on Gitea."""

from contextlib import suppress
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import Identity, RepoRef
from nitless.forges.credentials import FixedToken
from nitless.forges.gitea.base import GiteaBase
from nitless.forges.githublike import wire
from nitless.forges.githublike.contributing import GitHubLikeContributing


class _Profile(Struct):
    login: str
    email: str


class GiteaContributing(GiteaBase, GitHubLikeContributing):
    """`Contributing` on Gitea."""

    async def identity(self, repo: RepoRef, login: str) -> Identity:
        """Asks anonymously, which gives the no-reply address. A signed-in request may be shown the real one."""
        with suppress(Forbidden, NotFound):
            anonymous = replace(self._api, credentials=FixedToken(None, ""))
            profile = await anonymous.get(f"/users/{quote(login, safe='')}", _Profile)
            return Identity(profile.login, profile.email)
        return Identity(login, f"{login.lower()}@noreply.{urlsplit(self.site).hostname}")

    async def _fork(self, repo: RepoRef) -> wire.RepositoryJson:
        api, me = self._repo_api(repo), await self.me()
        with suppress(Rejected):
            return await api.post("/forks", {}, wire.RepositoryJson, needs=self.TO_REVIEW)
        async for fork in api.items("/forks", wire.RepositoryJson):
            if fork.full_name.startswith(f"{me.login}/"):
                return fork
        # The account has another repository of that name.
        return await api.post(
            "/forks", {"name": repo.name.replace("/", "-")}, wire.RepositoryJson, needs=self.TO_REVIEW
        )
