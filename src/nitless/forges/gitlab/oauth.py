"""Sign-in with an OAuth application on GitLab."""

from nitless.forges.oauth import OAuthProvider


def provider(site: str) -> OAuthProvider:
    return OAuthProvider(
        title="GitLab",
        authorize_url=f"{site}/oauth/authorize",
        token_url=f"{site}/oauth/token",
        scope="api",  # A session opens merge requests in the asker's name, and no narrower scope allows that.
        settings_url=f"{site}/-/user_settings/applications",
        client_help="The application must be confidential, with the scope `api`.",
        operators_help="User names, subgroups as `group/subgroup`, or all in a top-level group as `group/*`.",
    )
