"""Sign-in with an OAuth2 application on Gitea or Forgejo."""

from msgspec import Struct

from nitless.forges.gitea.forge import Gitea
from nitless.forges.githublike.account import GitHubLikeAccount
from nitless.forges.kinds import Connection
from nitless.forges.oauth import OAuthAccount, OAuthProvider


class _Organisation(Struct):
    username: str


class _Team(Struct):
    name: str
    organization: _Organisation


class GiteaAccount(Gitea, GitHubLikeAccount):
    async def teams(self) -> list[str]:
        teams = self._each(self._api, "/user/teams", list[_Team])
        return [f"{team.organization.username}/{team.name}" async for team in teams]


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="Gitea",
        authorize_url=f"{site}/login/oauth/authorize",
        token_url=f"{site}/login/oauth/access_token",
        scope="read:user read:organization write:repository",  # A session opens pull requests in the asker's name.
        settings_url=f"{site}/user/settings/applications",
    )


def account(connection: Connection) -> OAuthAccount:
    return GiteaAccount(connection)
