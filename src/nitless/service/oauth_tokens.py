"""The forge tokens of people who have signed in to the web app."""

import asyncio
import time

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core.errors import Forbidden, UsageError
from nitless.forges.oauth import OAuthClient, OAuthTokens
from nitless.forges.protocols import Forge
from nitless.net.client import REPLY_SECONDS
from nitless.service.state import Service
from nitless.store import sign_ins
from nitless.store.database import lock
from nitless.store.sign_ins import SignIn
from nitless.store.vault import Vault

SIGN_IN_SECONDS = 14 * 86_400
_RENEW_AHEAD_SECONDS = 120
_RENEWAL_SECONDS, _POLL_SECONDS = REPLY_SECONDS + 10, 0.2


def sign_in(db: sa.Connection, vault: Vault, site: str, login: str, tokens: OAuthTokens) -> str:
    """Store a new sign-in with its tokens, and return its cookie."""
    cookie, signed_in = sign_ins.add(db, site, login, SIGN_IN_SECONDS)
    _save(db, vault, signed_in, tokens)
    return cookie


async def tokens_of(service: Service, signed_in: SignIn) -> tuple[OAuthClient, OAuthTokens]:
    """The tokens, refreshed if they are about to expire. Raises `Forbidden` when only signing in again can help."""
    oauth = service.sites[signed_in.site].oauth if signed_in.site in service.sites else None
    if oauth is None:
        raise Forbidden(f"{signed_in.site} no longer offers a sign-in.")
    if not _is_due(tokens := await service.quick_store.read(_load, service.vault, signed_in)):
        return oauth, tokens
    # Shielded, since a stopped turn must not lose tokens that the forge has already replaced.
    return oauth, await asyncio.shield(_renew(service, oauth, signed_in))


async def forge_as(service: Service, site: str, login: str) -> Forge | None:
    """The forge as that person, if they are signed in. May raise `ForgeError`."""
    if signed_in := await service.store.read(sign_ins.of_person, site, login):
        oauth, tokens = await tokens_of(service, signed_in)
        if (await oauth.account(tokens).user()).login.lower() == login.lower():  # A login can change hands.
            return oauth.forge(tokens)
    return None


def _is_due(tokens: OAuthTokens) -> bool:
    return tokens.expires is not None and tokens.expires < time.time() + _RENEW_AHEAD_SECONDS


def _claim_renewal(db: sa.Connection, vault: Vault, signed_in: SignIn) -> tuple[OAuthTokens, bool]:
    """The current tokens, and whether the caller is the one to renew them. A refresh token works only once."""
    lock(db, signed_in.secret)
    tokens, now = _load(db, vault, signed_in), time.time()
    if is_claimed := _is_due(tokens) and tokens.renewing_until < now:
        _save(db, vault, signed_in, replace(tokens, renewing_until=now + _RENEWAL_SECONDS))
    return tokens, is_claimed


async def _renew(service: Service, oauth: OAuthClient, signed_in: SignIn) -> OAuthTokens:
    """Waits while another caller, in any process, is renewing the tokens."""
    while True:
        tokens, is_claimed = await service.quick_store.write(_claim_renewal, service.vault, signed_in)
        if is_claimed:
            break
        if not _is_due(tokens):
            return tokens
        await asyncio.sleep(_POLL_SECONDS)
    try:
        tokens = await oauth.refresh(tokens)
    finally:  # Saving also ends the claim.
        await service.store.write(_save, service.vault, signed_in, tokens)
    return tokens


def _save(db: sa.Connection, vault: Vault, signed_in: SignIn, tokens: OAuthTokens) -> None:
    if sign_ins.get(db, signed_in.id):
        vault.put(db, signed_in.secret, msgspec.json.encode(tokens).decode())


def _load(db: sa.Connection, vault: Vault, signed_in: SignIn) -> OAuthTokens:
    try:
        encoded = vault.get(db, signed_in.secret)
    except UsageError as error:
        raise Forbidden(str(error)) from error
    if encoded is None:
        raise Forbidden("The sign-in has ended.")
    return msgspec.json.decode(encoded, type=OAuthTokens)
