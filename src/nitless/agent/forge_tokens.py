"""The forge token that a turn's sandbox reads with. No token is kept between turns, so none can leak from there."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx2

from nitless.broker.forge_route import FindHidden, ForgeRoute, TokenUse
from nitless.broker.git_fetch import StubStore
from nitless.config.sessions import READ_ONLY, SessionSettings
from nitless.core.errors import NitlessError
from nitless.core.pulls import RepoRef, ScopedToken
from nitless.core.sessions import SessionNotice, TokenScope
from nitless.core.tasks import run_to_end
from nitless.forges.protocols import Forge

log = logging.getLogger(__name__)

RENEW_AHEAD_SECONDS = 600
RETRY_SECONDS = 60

# Called with each new token's scope, with a notice if renewal fails, and with None once all are revoked.
TokenListener = Callable[[TokenScope | SessionNotice | None], Awaitable[None]]


class ForgeTokens:
    """One turn's forge credentials. With an App, it mints narrow tokens and never falls back to the App's own."""

    def __init__(
        self,
        forge: Forge,
        repo: RepoRef,
        settings: SessionSettings,
        listener: TokenListener,
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._forge, self._issuer, self._listener, self._now, self._sleep = (
            forge,
            forge.token_issuer,
            listener,
            now,
            sleep,
        )
        self._repos = token_repositories(repo, settings) if self._issuer else [repo]
        self._permissions = settings.token_permissions
        self._tokens: list[ScopedToken] = []
        self._tried_at, self._is_failing = 0.0, False
        self._renewing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Raises if no token can be minted. At the end, every token that is still alive is revoked."""
        if not self._issuer:
            yield
            return
        renewal = None
        try:
            await run_to_end(self._mint())
            renewal = asyncio.create_task(self._renew_forever())
            yield
        finally:
            if renewal:
                renewal.cancel()
            await run_to_end(self._revoke_all())

    async def route(self, http: httpx2.AsyncClient, find_hidden: FindHidden, stubs: StubStore) -> ForgeRoute:
        repo, *others = self._repos
        access, remote = await self._forge.api_access(repo), await self._forge.remote(repo)
        return ForgeRoute(
            repo,
            access,
            self.authorize,
            http,
            clone_url=remote.url,
            others=others,
            renew=self.renew_refused,
            find_hidden=find_hidden,
            stubs=stubs,
        )

    async def authorize(self, use: TokenUse) -> str | None:
        if self._issuer:
            await self._renew_if_due()  # The renewal timer runs late after the machine was suspended.
            return self._tokens[-1].api_authorization if use == "api" else self._tokens[-1].git_authorization
        if use == "git":
            return (await self._forge.remote(self._repos[0])).authorization
        return (await self._forge.api_access(self._repos[0])).authorization

    async def renew_refused(self, refused: str) -> bool:
        """Renew a token that the forge refused before its expiry time. Return whether there is a new one."""
        if self._issuer:
            await self._renew_if_due(refused)
        return bool(self._issuer) and not self._is_newest(refused)

    def _is_newest(self, authorization: str | None) -> bool:
        return authorization in (self._tokens[-1].api_authorization, self._tokens[-1].git_authorization)

    async def _renew_forever(self) -> None:
        while True:
            await self._sleep(max(self._tokens[-1].expires - RENEW_AHEAD_SECONDS - self._now(), RETRY_SECONDS))
            await self._renew_if_due()

    async def _renew_if_due(self, refused: str | None = None) -> None:
        async with self._renewing:
            is_due = self._tokens[-1].expires - self._now() <= RENEW_AHEAD_SECONDS or self._is_newest(refused)
            if not is_due or self._now() - self._tried_at < RETRY_SECONDS:
                return
            self._tried_at = self._now()
            try:
                await run_to_end(self._mint())
                self._is_failing = False
            except NitlessError as error:
                if not self._is_failing:
                    text = f"The session's token could not be renewed. It is tried again every minute. {error}"
                    await self._listener(SessionNotice(text, is_problem=True))
                self._is_failing = True

    async def _revoke_all(self) -> None:
        assert self._issuer
        async with self._renewing:  # A renewal under way may still add one.
            tokens, self._tokens = self._tokens, []
        for token in tokens:
            try:
                if token.expires > self._now():
                    await self._issuer.revoke(token)
            except NitlessError as error:
                log.warning("a session's token could not be revoked", extra={"error": str(error)})
        await self._listener(None)

    async def _mint(self) -> None:
        """Must not be cancelled, or the forge would hold a token that we cannot revoke."""
        assert self._issuer
        token = await self._issuer.mint(self._repos, self._permissions or READ_ONLY, or_fewer=not self._permissions)
        self._tokens.append(token)
        await self._listener(TokenScope(token.repositories, token.permissions, token.expires))


def token_repositories(repo: RepoRef, settings: SessionSettings) -> list[RepoRef]:
    """The repositories that the token covers. A bare name has the session repository's owner.

    A token cannot span owners, so the repositories of other owners are left out.
    """
    owner = repo.name.partition("/")[0]
    names = (name if "/" in name else f"{owner}/{name}" for name in settings.token_repositories)
    more = [
        name for name in names if name.lower().startswith(f"{owner.lower()}/") and name.lower() != repo.name.lower()
    ]
    return [repo, *(RepoRef(repo.site, name) for name in more)]
