"""Sign-in with an OAuth2 application on Gitea or Forgejo."""

from nitless.forges.oauth import OAuthProvider


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="Gitea",
        authorize_url=f"{site}/login/oauth/authorize",
        token_url=f"{site}/login/oauth/access_token",
        scope="read:user read:organization write:repository",  # A session opens pull requests in the asker's name.
        settings_url=f"{site}/user/settings/applications",
        client_help="It must be a confidential client.",
    )
