"""Acting as a GitHub App: finding its installations and keeping a fresh token for each."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected, UsageError
from nitless.core.pulls import RepoRef, ScopedToken
from nitless.forges.api import Api
from nitless.forges.credentials import Credentials, FixedToken
from nitless.forges.github.app_key import APP_ID, INSTALLATION_ID, KEY_PATH, KEY_TEXT, AppKey
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import git_authorization
from nitless.forges.kinds import Connection

RENEW_AHEAD_SECONDS = 600
INSTALLED = "an installation of the App that is not suspended"


class Installation(Struct):
    """An App's installation on one account."""

    id: int
    permissions: dict[str, str] = {}
    events: list[str] = []
    suspended_at: str | None = None


class _Token(Struct):
    token: str
    expires_at: datetime
    permissions: dict[str, str] = {}
    repositories: list[wire.RepositoryJson] = []


class _Profile(Struct):
    slug: str


class _Attempt(Struct):
    id: int
    guid: str
    delivered_at: datetime
    status_code: int


class _Credentials:
    """An installation's token, asked for only when a request needs it."""

    hint = "check that the App is still installed there"

    def __init__(self, token: Callable[[], Awaitable[str]], forget: Callable[[str], None]) -> None:
        self._token, self._forget = token, forget

    async def token(self) -> str:
        return await self._token()

    def renew(self, refused: str) -> bool:
        self._forget(refused)
        return True


def configured_app(connection: Connection, api: Api) -> "App | None":
    env = connection.env
    has_id = env.get(APP_ID, "").strip()
    has_key = env.get(KEY_PATH, "").strip() or env.get(KEY_TEXT, "").strip()
    if not (has_id and has_key):
        if has_id and not connection.token:
            raise UsageError(f"{APP_ID} is set, but not the App's private key. Set {KEY_PATH} too.")
        return None
    only = env.get(INSTALLATION_ID, "").strip()
    if only and not only.isdecimal():
        raise UsageError(f"{INSTALLATION_ID} must be a number. Leave it out to use every installation.")
    return App(replace(api, credentials=AppKey(env, api.retry_policy.now)), int(only) if only else None)


class App:
    """A GitHub App, with a cached token for each installation."""

    def __init__(self, api: Api, only: int | None) -> None:
        self._api, self._only = api, only
        self._installations: dict[RepoRef, int] = {}
        self._grants: dict[int, ScopedToken] = {}
        self._minting: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    def credentials_for(self, repo: RepoRef) -> Credentials:
        return _Credentials(partial(self._repo_token, repo), self._forget)

    async def all_installations(self) -> list[Credentials]:
        installations = await self._api.get_all("/app/installations", Installation)
        ids = [each.id for each in installations if not each.suspended_at and self._only in (None, each.id)]
        return [_Credentials(partial(self._installation_token, each), self._forget) for each in ids]

    async def slug(self) -> str:
        try:
            return (await self._api.get("/app", _Profile)).slug
        except NotFound as error:
            raise Forbidden(f"GitHub knows no such App: {AppKey.hint}.") from error

    async def installation(self, repo: RepoRef) -> Installation:
        with suppress(NotFound):
            found = await self._api.get(f"/repos/{quote(repo.name)}/installation", Installation, needs=INSTALLED)
            if self._only in (None, found.id):
                return found
        raise NotFound(f"The App is not installed on {repo}, or that repository is gone. Install it there.")

    async def require_events(self, repo: RepoRef) -> None:
        events = (await self.installation(repo)).events
        if missing := [name for name in ("pull_request", "issue_comment") if name not in events]:
            raise Forbidden(f"Subscribe to {' and '.join(missing)} under Permissions & events in the App's settings.")

    async def mint(
        self, repos: Sequence[RepoRef], permissions: Mapping[str, str], *, or_fewer: bool = False
    ) -> ScopedToken:
        # GitHub takes an empty list to mean everything.
        if not permissions or len({repo.name.partition("/")[0].lower() for repo in repos}) != 1:
            raise UsageError("A narrowed token needs at least one permission, and repositories of exactly one owner.")
        installation = await self.installation(repos[0])
        granted = {name: level for name, level in permissions.items() if name in installation.permissions}
        wanted = granted if or_fewer and granted else dict(permissions)
        scope = {"repositories": [repo.name.partition("/")[2] for repo in repos], "permissions": wanted}
        try:
            return await self._mint(installation.id, scope)
        except Rejected as error:
            raise Forbidden(f"{error} Grant the App more, or ask for less.") from error

    async def revoke(self, grant: ScopedToken) -> None:
        with suppress(Forbidden):  # It has expired or was revoked already.
            await replace(self._api, credentials=FixedToken(grant.token, "")).send("DELETE", "/installation/token")

    async def redeliver_failed(self, since: float) -> int:
        """Every attempt at one delivery has the same `guid`."""
        attempts: list[_Attempt] = []
        async for page in self._api.pages("/app/hook/deliveries", _Attempt):
            attempts += [attempt for attempt in page if attempt.delivered_at.timestamp() >= int(since)]
            if page and page[-1].delivered_at.timestamp() < int(since):
                break
        arrived = {attempt.guid for attempt in attempts if 200 <= attempt.status_code < 300}
        failed = {attempt.guid: attempt.id for attempt in reversed(attempts) if attempt.guid not in arrived}
        resent = 0
        for number in failed.values():
            with suppress(NotFound, Rejected):  # Too old to send again.
                await self._api.send("POST", f"/app/hook/deliveries/{number}/attempts", repeatable=True)
                resent += 1
        return resent

    async def _repo_token(self, repo: RepoRef) -> str:
        if repo in self._installations:
            with suppress(NotFound):  # The App was removed, and may since have been installed anew.
                return await self._installation_token(self._installations[repo])
        self._installations[repo] = number = (await self.installation(repo)).id
        return await self._installation_token(number)

    async def _installation_token(self, installation: int) -> str:
        async with self._minting[installation]:
            grant = self._grants.get(installation)
            if grant is None or grant.expires - self._api.retry_policy.now() < RENEW_AHEAD_SECONDS:
                grant = self._grants[installation] = await self._mint(installation, {})
            return grant.token

    def _forget(self, refused: str) -> None:
        for installation in [number for number, grant in self._grants.items() if grant.token == refused]:
            del self._grants[installation]

    async def _mint(self, installation: int, scope: Mapping[str, object]) -> ScopedToken:
        path = f"/app/installations/{installation}/access_tokens"
        made = await self._api.post(path, scope, _Token, needs=INSTALLED, repeatable=True)
        names = tuple(repo.full_name for repo in made.repositories)
        expires, token = made.expires_at.timestamp(), made.token
        return ScopedToken(token, expires, names, made.permissions, f"Bearer {token}", git_authorization(token))
