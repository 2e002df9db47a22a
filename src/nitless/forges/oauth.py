"""Sign a person in through their forge, and ask it what they may read.

A forge offers this with `KIND/oauth.py`, which has `provider(site)`.
"""

import base64
import hashlib
import re
import secrets
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import urlencode

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError
from nitless.forges.base import BaseForge
from nitless.forges.connect import adapter_for
from nitless.forges.credentials import basic
from nitless.forges.http_errors import error_message, one_line
from nitless.forges.kinds import KINDS, Connection
from nitless.forges.protocols import Forge, OAuthAccount
from nitless.net.client import send_in_time

# How forges refuse a client, as opposed to a code. Gitea and Bitbucket say it only in the description.
# GitHub answers "Not Found" for an unknown ID.
_WRONG_CLIENT = re.compile(r"invalid.client|client.credentials|\(not found\)", re.IGNORECASE)


class OAuthProvider(Struct, frozen=True, kw_only=True):
    """A forge's OAuth endpoints. An operator registers the client at `settings_url`, as `client_help` says."""

    title: str
    authorize_url: str
    token_url: str
    scope: str
    settings_url: str
    client_help: str
    operators_help: str = "Logins, or teams as `org/team`."
    basic_auth: bool = False  # The client's secret goes in a header, not in the form.


class OAuthTokens(Struct, frozen=True):
    """A signed-in person's tokens. `expires` is in seconds since the epoch."""

    access: str
    refresh: str | None = None
    expires: float | None = None
    redirect: str | None = None  # Bitbucket Data Center wants it again with the refresh token.
    renewing_until: float = 0  # Until then, one process has the refresh token to itself.

    def __repr__(self) -> str:
        return "Tokens(…)"


class _Granted(Struct):
    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None


def client_variables(kind: str) -> tuple[str, str]:
    return f"{kind.upper()}_CLIENT_ID", f"{kind.upper()}_CLIENT_SECRET"


def provider_of(kind: str, site: str) -> OAuthProvider | None:
    module = f"nitless.forges.{kind}.oauth"
    return import_module(module).provider(site) if find_spec(module) else None


def configured_oauth(kind: str, connection: Connection) -> "OAuthClient | None":
    client_id, secret = (connection.env.get(name, "").strip() for name in client_variables(kind))
    provider = provider_of(kind, connection.site) if client_id and secret else None
    return OAuthClient(kind, provider, connection, client_id, secret) if provider else None


class OAuthClient:
    """The authorization code flow, with PKCE. A code or token that the forge turns down raises `Forbidden`."""

    def __init__(self, kind: str, provider: OAuthProvider, connection: Connection, client_id: str, secret: str) -> None:
        self.provider = provider
        self._kind, self._connection, self._client_id, self._secret = kind, connection, client_id, secret

    def authorize_url(self, redirect: str, state: str, verifier: str) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = {"client_id": self._client_id, "redirect_uri": redirect, "response_type": "code", "state": state}
        query |= {"code_challenge": challenge.decode(), "code_challenge_method": "S256"}
        query |= {"scope": self.provider.scope} if self.provider.scope else {}
        return f"{self.provider.authorize_url}?{urlencode(query)}"

    async def exchange(self, code: str, redirect: str, verifier: str) -> OAuthTokens:
        return await self._request_tokens(
            grant_type="authorization_code", code=code, redirect_uri=redirect, code_verifier=verifier
        )

    async def is_accepted(self, redirect: str) -> bool:
        """Whether the forge knows this ID and secret. It checks them before the code, so a made-up code will do."""
        try:
            await self.exchange(secrets.token_hex(10), redirect, secrets.token_urlsafe(48))
        except Forbidden as error:
            return not _WRONG_CLIENT.search(str(error))
        return True

    async def refresh(self, tokens: OAuthTokens) -> OAuthTokens:
        if not tokens.refresh:
            raise Forbidden("The sign-in has expired. Sign in again.")
        redirect = {"redirect_uri": tokens.redirect} if tokens.redirect else {}
        fresh = await self._request_tokens(grant_type="refresh_token", refresh_token=tokens.refresh, **redirect)
        return replace(fresh, refresh=fresh.refresh or tokens.refresh)

    def account(self, tokens: OAuthTokens) -> OAuthAccount:
        return self._connect(tokens)

    def forge(self, tokens: OAuthTokens) -> Forge:
        """Whatever it writes carries the person's name."""
        return self._connect(tokens)

    def _connect(self, tokens: OAuthTokens) -> BaseForge:
        row = KINDS[self._kind]
        ours = (*row.token_variables, *row.other_credentials)
        env = {name: value for name, value in self._connection.env.items() if name not in ours}
        return adapter_for(self._kind, replace(self._connection, token=tokens.access, hint="sign in again", env=env))

    async def _request_tokens(self, **form: str) -> OAuthTokens:
        """A code or refresh token works once, so this is never retried."""
        title, headers = self.provider.title, {"Accept": "application/json"}
        if self.provider.basic_auth:
            headers["Authorization"] = f"Basic {basic(self._client_id, self._secret)}"
        else:
            form |= {"client_id": self._client_id, "client_secret": self._secret}
        request = self._connection.http.build_request("POST", self.provider.token_url, data=form, headers=headers)
        try:
            response = await send_in_time(self._connection.http, request)
        except httpx2.RequestError as error:
            problem = one_line(str(error)) or type(error).__name__
            raise ForgeError(f"{title} cannot be reached ({problem}). Try again.") from error
        if response.is_server_error or response.status_code == 429:
            raise ForgeError(f"{title} answered {response.status_code} ({error_message(response)}). Try again.")
        try:
            granted = msgspec.json.decode(response.content, type=_Granted, strict=False)
        except msgspec.DecodeError:  # GitHub refuses with a 200.
            hint = "Try again, or ask an operator to check the OAuth client."
            raise Forbidden(f"{title} refused the sign-in ({error_message(response)}). {hint}") from None
        expires = self._connection.retry_policy.now() + granted.expires_in if granted.expires_in else None
        return OAuthTokens(granted.access_token, granted.refresh_token, expires, form.get("redirect_uri"))
