"""The forge tokens of people who have signed in to the web app."""

import asyncio
import time
from weakref import WeakValueDictionary

import msgspec
import sqlalchemy as sa

from nitless.core.errors import Forbidden, UsageError
from nitless.forges.oauth import OAuthClient, OAuthTokens
from nitless.forges.protocols import Forge
from nitless.service.state import Service
from nitless.store import sign_ins
from nitless.store.sign_ins import SignIn

SIGN_IN_SECONDS = 14 * 86_400
_RENEW_AHEAD_SECONDS = 120
_renewing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def sign_in(db: sa.Connection, service: Service, site: str, login: str, tokens: OAuthTokens) -> str:
    """Gives the cookie."""
    cookie, made = sign_ins.add(db, site, login, SIGN_IN_SECONDS)
    _keep(db, service, made, tokens)
    return cookie


async def tokens_of(service: Service, who: SignIn) -> tuple[OAuthClient, OAuthTokens]:
    """Renewed if need be. Raises `Forbidden` when only signing in again can help."""
    oauth = service.sites[who.site].oauth if who.site in service.sites else None
    if oauth is None:
        raise Forbidden(f"{who.site} no longer offers a sign-in.")
    async with _renewing.setdefault(who.id, asyncio.Lock()):  # A refresh token works once.
        tokens = await service.quick_store.read(_load, service, who)
        if tokens.expires and tokens.expires < time.time() + _RENEW_AHEAD_SECONDS:
            tokens = await oauth.refresh(tokens)
            await service.quick_store.write(_keep, service, who, tokens)
    return oauth, tokens


async def forge_as(service: Service, site: str, login: str) -> Forge | None:
    """The forge as that person, if they are signed in. May raise `ForgeError`."""
    if who := await service.store.read(sign_ins.of_person, site, login):
        oauth, tokens = await tokens_of(service, who)
        if (await oauth.account(tokens).user()).login.lower() == login.lower():  # A login can change hands.
            return oauth.forge(tokens)
    return None


def _keep(db: sa.Connection, service: Service, who: SignIn, tokens: OAuthTokens) -> None:
    if sign_ins.get(db, who.id):
        service.vault.put(db, who.secret, msgspec.json.encode(tokens).decode())


def _load(db: sa.Connection, service: Service, who: SignIn) -> OAuthTokens:
    try:
        sealed = service.vault.get(db, who.secret)
    except UsageError as error:
        raise Forbidden(str(error)) from error
    if sealed is None:
        raise Forbidden("The sign-in has ended.")
    return msgspec.json.decode(sealed, type=OAuthTokens)
