"""Sign-in with an OAuth consumer on Bitbucket Cloud, or an incoming application link on Data Center."""

from nitless.forges.kinds import is_bitbucket_cloud
from nitless.forges.oauth import OAuthProvider


def provider(site: str) -> OAuthProvider:
    if is_bitbucket_cloud(site):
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
