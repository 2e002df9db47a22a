"""Sign-in with the App's own client. Its tokens reach only what both the person and the App can."""

from nitless.forges.oauth import OAuthProvider


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="GitHub",
        authorize_url=f"{site}/login/oauth/authorize",
        token_url=f"{site}/login/oauth/access_token",
        scope="repo read:org",  # For a plain OAuth app. A GitHub App's own permissions take their place.
        settings_url=f"{site}/settings/developers",
        client_help="If nitless runs as a GitHub App, use that App's client. With a bot's token, use an OAuth app.",
    )
