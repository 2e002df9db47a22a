"""What a person's token says about them, on GitHub and Gitea."""

from msgspec import Struct

from nitless.core.pulls import RepoRef, User
from nitless.forges.field_types import RepoName
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike


class _Permissions(Struct, frozen=True):
    pull: bool = False  # On Gitea a team may see a repository's issues and not its code.


class _Repository(Struct):
    id: int
    full_name: RepoName
    permissions: _Permissions = _Permissions()


class GitHubLikeAccount(GitHubLike):
    async def user(self) -> User:
        return wire.to_user(await self._api.get("/user", wire.UserJson))

    async def readable(self) -> dict[RepoRef, str]:
        repos = self._each(self._api, "/user/repos", list[_Repository])
        return {RepoRef(self.site, repo.full_name): str(repo.id) async for repo in repos if repo.permissions.pull}
