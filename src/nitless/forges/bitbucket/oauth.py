"""Sign-in with an OAuth consumer on Bitbucket Cloud, or an incoming application link on Data Center."""

from nitless.forges.kinds import is_bitbucket_cloud
from nitless.forges.oauth import OAuthProvider


def provider(site: str) -> OAuthProvider:
    if is_bitbucket_cloud(site):
        return OAuthProvider(
            title="Bitbucket",
            authorize_url=f"{site}/site/oauth2/authorize",
            token_url=f"{site}/site/oauth2/access_token",
            scope="",  # The scopes are set on the OAuth consumer.
            settings_url=f"{site}/account/workspaces",
            client_help="The consumer needs the permissions “Account: Read” and “Pull requests: Write”.",
            operators_help="Account IDs in braces, as in `{712020:0a1b...}`, or all in a workspace as `workspace/*`. "
            "The address of a person's Atlassian profile ends in their ID.",
            basic_auth=True,
        )
    return OAuthProvider(
        title="Bitbucket",
        authorize_url=f"{site}/rest/oauth2/latest/authorize",
        token_url=f"{site}/rest/oauth2/latest/token",
        scope="REPO_WRITE",  # A session opens pull requests in the asker's name.
        settings_url=f"{site}/plugins/servlet/applinks/listApplicationLinks",
        client_help="It is an incoming link for an external application, with the permission “Repositories: Write”.",
        operators_help="User names.",
    )
