"""A turn's way to read the forge. With an App it has a narrow token of its own, and never falls back to another.

No token is kept between turns, so an idle session holds nothing that could leak.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx2

from nitless.broker.forge_route import ForgeRoute, TokenUse
from nitless.config.sessions import READ_ONLY, SessionSettings
from nitless.core.errors import NitlessError
from nitless.core.pulls import RepoRef, ScopedToken
from nitless.core.sessions import SessionNotice, TokenScope
from nitless.core.tasks import run_to_end
from nitless.forges.protocols import Forge

log = logging.getLogger(__name__)

RENEW_AHEAD = 600
RETRY_SECONDS = 60

# Hears of each new token, of a failed renewal, and with None that no token is alive any more.
TokenListener = Callable[[TokenScope | SessionNotice | None], Awaitable[None]]


class ForgeTokens:
    def __init__(
        self,
        forge: Forge,
        repo: RepoRef,
        settings: SessionSettings,
        tell: TokenListener,
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._forge, self._minter, self._tell, self._now, self._sleep = forge, forge.minter, tell, now, sleep
        self._repos = token_repositories(repo, settings) if self._minter else [repo]
        self._permissions = settings.token_permissions
        self._grants: list[ScopedToken] = []
        self._tried_at, self._is_failing = 0.0, False
        self._renewing = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Raises if no token can be minted. At the end, every token that is still alive is revoked."""
        if not self._minter:
            yield
            return
        renewal = None
        try:
            await run_to_end(self._mint())
            renewal = asyncio.create_task(self._keep_fresh())
            yield
        finally:
            if renewal:
                renewal.cancel()
            await run_to_end(self._revoke_all())

    async def route(self, http: httpx2.AsyncClient, *, shows_code: bool = True) -> ForgeRoute:
        repo, *others = self._repos
        access, remote = await self._forge.api_access(repo), await self._forge.remote(repo)
        return ForgeRoute(
            repo,
            access,
            self.authorize,
            http,
            clone_url=remote.url,
            others=others,
            renew=self.replace,
            shows_code=shows_code,
        )

    async def authorize(self, use: TokenUse) -> str | None:
        if self._minter:
            await self._renew_if_due()  # A suspended machine wakes with its timers behind.
            return self._grants[-1].api_authorization if use == "api" else self._grants[-1].git_authorization
        if use == "git":
            return (await self._forge.remote(self._repos[0])).authorization
        return (await self._forge.api_access(self._repos[0])).authorization

    async def replace(self, refused: str) -> bool:
        """The forge may end a token sooner than our clock says."""
        if self._minter:
            await self._renew_if_due(refused)
        return bool(self._minter) and not self._is_newest(refused)

    def _is_newest(self, authorization: str | None) -> bool:
        return authorization in (self._grants[-1].api_authorization, self._grants[-1].git_authorization)

    async def _keep_fresh(self) -> None:
        while True:
            await self._sleep(max(self._grants[-1].expires - RENEW_AHEAD - self._now(), RETRY_SECONDS))
            await self._renew_if_due()

    async def _renew_if_due(self, refused: str | None = None) -> None:
        async with self._renewing:
            is_due = self._grants[-1].expires - self._now() <= RENEW_AHEAD or self._is_newest(refused)
            if not is_due or self._now() - self._tried_at < RETRY_SECONDS:
                return
            self._tried_at = self._now()
            try:
                await run_to_end(self._mint())
                self._is_failing = False
            except NitlessError as error:
                if not self._is_failing:
                    text = f"The session's token could not be renewed. It is tried again every minute. {error}"
                    await self._tell(SessionNotice(text, is_problem=True))
                self._is_failing = True

    async def _revoke_all(self) -> None:
        assert self._minter
        async with self._renewing:  # A renewal under way may still add one.
            grants, self._grants = self._grants, []
        for grant in grants:
            try:
                if grant.expires > self._now():
                    await self._minter.revoke(grant)
            except NitlessError as error:
                log.warning("a session's token could not be revoked", extra={"error": str(error)})
        await self._tell(None)

    async def _mint(self) -> None:
        """Must not be cut short, or the forge would hold a token that we cannot revoke."""
        assert self._minter
        grant = await self._minter.mint(self._repos, self._permissions or READ_ONLY, or_fewer=not self._permissions)
        self._grants.append(grant)
        await self._tell(TokenScope(grant.repositories, grant.permissions, grant.expires))


def token_repositories(repo: RepoRef, settings: SessionSettings) -> list[RepoRef]:
    """A bare name belongs to the session's owner. A token cannot span owners, so another's is left out."""
    owner = repo.name.partition("/")[0]
    names = (name if "/" in name else f"{owner}/{name}" for name in settings.token_repositories)
    more = [
        name for name in names if name.lower().startswith(f"{owner.lower()}/") and name.lower() != repo.name.lower()
    ]
    return [repo, *(RepoRef(repo.site, name) for name in more)]
