"""Sign-in with an OAuth consumer on Bitbucket Cloud, or an incoming application link on Data Center."""

from abc import abstractmethod

from nitless.core.pulls import RepoRef, User
from nitless.forges.bitbucket import is_cloud
from nitless.forges.bitbucket.cloud.forge import BitbucketCloud
from nitless.forges.bitbucket.datacenter.forge import BitbucketDataCenter
from nitless.forges.kinds import Connection
from nitless.forges.oauth import OAuthAccount, OAuthProvider
from nitless.forges.threaded.base import ThreadedForge


class _Member(ThreadedForge):
    """Whoever sees a repository may read its code."""

    async def user(self) -> User:
        return await self.me()

    async def readable(self) -> dict[RepoRef, str]:
        return await self._repository_ids()

    @abstractmethod
    async def _repository_ids(self) -> dict[RepoRef, str]: ...


class CloudAccount(BitbucketCloud, _Member):
    async def teams(self) -> list[str]:
        """Only an administrator may list groups, so a workspace stands for a team."""
        return await self._workspaces()


class DataCenterAccount(BitbucketDataCenter, _Member):
    async def teams(self) -> list[str]:
        """Only an administrator may list a person's groups."""
        return []


def provider(site: str) -> OAuthProvider:
    if is_cloud(site):
        return OAuthProvider(
            title="Bitbucket",
            authorize_url=f"{site}/site/oauth2/authorize",
            token_url=f"{site}/site/oauth2/access_token",
            scope="",  # They are set on the consumer.
            settings_url=f"{site}/account/workspaces",
            basic_auth=True,
        )
    return OAuthProvider(
        title="Bitbucket",
        authorize_url=f"{site}/rest/oauth2/latest/authorize",
        token_url=f"{site}/rest/oauth2/latest/token",
        scope="REPO_WRITE",  # A session opens pull requests in the asker's name.
        settings_url=f"{site}/plugins/servlet/applinks/listApplicationLinks",
    )


def account(connection: Connection) -> OAuthAccount:
    return CloudAccount(connection) if is_cloud(connection.site) else DataCenterAccount(connection)
