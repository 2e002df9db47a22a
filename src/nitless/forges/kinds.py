"""The table of supported forges.

A new one is a row here and a package of that name with `forge.connect(connection)` and `hooks.hooks(site)`.
"""

import re
from collections.abc import Callable, Mapping

import httpx2
from msgspec import Struct

from nitless.net.retry import RetryPolicy

OWNER_AND_NAME = r"(?P<repo>[\w.-]+/[\w.-]+)"
# Data Center's two forms, then Cloud's, which is also that of a clone from Data Center.
BITBUCKET_OWNER = r"(?:/(?:projects/(?P<key>~?[\w.-]+)|users/(?P<user>[\w.-]+))/repos|(?:/scm)?/(?P<owner>~?[\w.-]+))"


def is_bitbucket_cloud(site: str) -> bool:
    """Also true of a gateway that serves Bitbucket Cloud under its name, as in https://gateway/bitbucket.org."""
    return site.endswith("/bitbucket.org")


def _bitbucket_name(found: re.Match[str]) -> str:
    return f"{found['key'] or found['owner'] or '~' + found['user']}/{found['name']}"


class ForgeKind(Struct, frozen=True, kw_only=True):
    """One kind of forge: its environment variables and the patterns of its addresses."""

    name: str
    title: str
    url_variable: str
    token_variables: tuple[str, ...]
    default_site: str | None = None
    pull_path: str  # A pattern for what follows the site in a pull request's address.
    repo_path: str = r"/(?P<repo>[\w.-]+/[\w.-]+?)(?:\.git)?(?:/.*)?"  # Likewise, for a repository.
    # From a match of `pull_path` or `repo_path`.
    repo_name: Callable[[re.Match[str]], str] = lambda found: found["repo"]
    has_ci: Callable[[str], bool] = lambda site: True
    public_sites: tuple[str, ...] = ()  # Known to be of this kind without being configured.
    other_credentials: tuple[str, ...] = ()  # Variables that stand in for a token.
    email_variable: str | None = None  # For a token that works only with its account's email address.


class Connection(Struct, frozen=True, kw_only=True):
    """What an adapter needs to reach one site. `env` is empty for a site that the variables do not name."""

    site: str
    token: str | None
    hint: str
    env: Mapping[str, str]
    http: httpx2.AsyncClient
    retry_policy: RetryPolicy

    def __repr__(self) -> str:
        return f"Connection({self.site!r})"


KINDS = {
    kind.name: kind
    for kind in (
        ForgeKind(
            name="github",
            title="GitHub",
            url_variable="GITHUB_SERVER_URL",
            token_variables=("GITHUB_TOKEN", "GH_TOKEN"),
            default_site="https://github.com",
            pull_path=rf"/{OWNER_AND_NAME}/pull/(?P<number>\d+)",
            public_sites=("https://github.com",),
            other_credentials=("GITHUB_APP_ID",),
        ),
        ForgeKind(
            name="gitea",
            title="Gitea",
            url_variable="GITEA_URL",
            token_variables=("GITEA_TOKEN",),
            public_sites=("https://gitea.com", "https://codeberg.org"),
            pull_path=rf"/{OWNER_AND_NAME}/pulls/(?P<number>\d+)",
        ),
        ForgeKind(
            name="gitlab",
            title="GitLab",
            url_variable="GITLAB_URL",
            token_variables=("GITLAB_TOKEN",),
            default_site="https://gitlab.com",
            public_sites=("https://gitlab.com",),
            pull_path=r"/(?P<repo>[\w.-]+(?:/[\w.-]+)+?)(?:/-)?/merge_requests/(?P<number>\d+)",
            repo_path=r"/(?P<repo>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?(?:/-(?:/.*)?)?",
        ),
        ForgeKind(
            name="bitbucket",
            title="Bitbucket",
            url_variable="BITBUCKET_URL",
            token_variables=("BITBUCKET_TOKEN",),
            default_site="https://bitbucket.org",
            public_sites=("https://bitbucket.org",),
            pull_path=rf"{BITBUCKET_OWNER}/(?P<name>[\w.-]+)/pull-requests/(?P<number>\d+)",
            repo_path=rf"{BITBUCKET_OWNER}/(?P<name>[\w.-]+?)(?:\.git)?(?:/.*)?",
            repo_name=_bitbucket_name,
            has_ci=is_bitbucket_cloud,
            email_variable="BITBUCKET_EMAIL",
        ),
    )
}
