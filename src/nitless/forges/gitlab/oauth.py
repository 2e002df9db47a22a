"""Sign-in with an OAuth application on GitLab."""

from msgspec import Struct

from nitless.core.pulls import RepoRef, User
from nitless.forges.gitlab import wire
from nitless.forges.gitlab.base import each
from nitless.forges.gitlab.forge import GitLab
from nitless.forges.kinds import Connection
from nitless.forges.oauth import OAuthAccount, OAuthProvider

GUEST, REPORTER = 10, 20


class _Group(Struct):
    full_path: str


class GitLabAccount(GitLab):
    async def user(self) -> User:
        return await self.me()

    async def teams(self) -> list[str]:
        groups = each(self._api, "/groups", list[_Group], {"min_access_level": GUEST})
        return [group.full_path async for group in groups]

    async def readable(self) -> dict[RepoRef, str]:
        projects = each(
            self._api, "/projects", list[wire.GitLabProject], {"min_access_level": REPORTER, "simple": "true"}
        )
        return {RepoRef(self.site, project.path_with_namespace): str(project.id or "") async for project in projects}


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="GitLab",
        authorize_url=f"{site}/oauth/authorize",
        token_url=f"{site}/oauth/token",
        scope="api",  # A session opens merge requests in the asker's name, and no narrower scope allows that.
        settings_url=f"{site}/-/user_settings/applications",
    )


def account(connection: Connection) -> OAuthAccount:
    return GitLabAccount(connection)
