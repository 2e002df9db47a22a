"""Sign-in with the App's own client. Its tokens reach only what both the person and the App can."""

from msgspec import Struct

from nitless.forges.github.forge import GitHub
from nitless.forges.githublike import wire
from nitless.forges.githublike.account import GitHubLikeAccount
from nitless.forges.kinds import Connection
from nitless.forges.oauth import OAuthAccount, OAuthProvider


class _Team(Struct):
    slug: str
    organization: wire.UserJson


class GitHubAccount(GitHub, GitHubLikeAccount):
    async def teams(self) -> list[str]:
        teams = self._each(self._api, "/user/teams", list[_Team])
        return [f"{team.organization.login}/{team.slug}" async for team in teams]


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="GitHub",
        authorize_url=f"{site}/login/oauth/authorize",
        token_url=f"{site}/login/oauth/access_token",
        scope="repo read:org",  # For a plain OAuth app. A GitHub App's own permissions take their place.
        settings_url=f"{site}/settings/apps",
    )


def account(connection: Connection) -> OAuthAccount:
    return GitHubAccount(connection)
