"""The forges that a deployment serves."""

from collections.abc import Mapping
from importlib import import_module

import httpx2
from msgspec import Struct

from nitless.core.errors import UsageError
from nitless.forges.connect import DEFAULT_RETRY_POLICY, connect, connection_to, has_credentials, site_for
from nitless.forges.kinds import KINDS
from nitless.forges.oauth import OAuthClient, configured_oauth
from nitless.forges.protocols import Forge
from nitless.forges.webhooks import WebhookParser
from nitless.net.retry import RetryPolicy


class Site(Struct, frozen=True):
    """One configured forge server. `url` is the `site` of its repositories, and one `forge` serves them all."""

    kind: str
    url: str
    forge: Forge
    hooks: WebhookParser
    oauth: OAuthClient | None = None


def configured_sites(
    env: Mapping[str, str], http: httpx2.AsyncClient, retry_policy: RetryPolicy = DEFAULT_RETRY_POLICY
) -> list[Site]:
    """One for each kind that has credentials. For two of one kind, call it with each one's variables."""
    sites = []
    for kind, row in KINDS.items():
        if has_credentials(kind, env):
            if (url := site_for(kind, env)) is None:
                raise UsageError(f"{row.token_variables[0]} is set, but not its server. Set {row.url_variable} too.")
            hooks = import_module(f"nitless.forges.{kind}.hooks").hooks(url)
            oauth = configured_oauth(kind, connection_to(kind, url, env, http, retry_policy))
            sites.append(Site(kind, url, connect(kind, url, env, http, retry_policy), hooks, oauth))
    return sites
