"""The signed-in user of a request, and which repositories the forge lets them see."""

import asyncio
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from itertools import compress

from msgspec import Struct

from nitless.core.errors import Forbidden, NitlessError, NotFound
from nitless.core.pulls import RepoRef
from nitless.policy.triggers import RepoConfig
from nitless.service.config import merged
from nitless.service.events import reused_repo_names
from nitless.service.oauth_tokens import tokens_of
from nitless.service.state import Service
from nitless.store import activity, repository_ids, sign_ins
from nitless.store.sign_ins import SignIn

FRESH_SECONDS = 60  # After this, a viewer's access is refreshed in the background.
STALE_SECONDS = 300  # If the forge has not confirmed their access for this long, pages are hidden.
_BUTTON_SECONDS = 10


class Viewer(Struct, frozen=True):
    """A signed-in user. `repos` is None for someone who used the one-time link, and may see everything."""

    sign_in: SignIn
    is_operator: bool
    repos: frozenset[RepoRef] | None
    names: frozenset[str] = frozenset()  # Their login and their teams.

    @property
    def login(self) -> str:
        return self.sign_in.login

    @property
    def name(self) -> str:
        """The name in the audit log. The fallback has a space, so no login can equal it."""
        return self.login or "one-time link"

    def can_read(self, repo: RepoRef) -> bool:
        return self.repos is None or RepoRef(repo.site, repo.name.lower()) in self.repos

    def can_configure(self, scope: RepoRef) -> bool:
        """One repository's settings need read access to it. Global and wildcard settings do not."""
        return not scope.name or scope.name.endswith("*") or self.can_read(scope)


def is_among(names: Set[str], operators: Iterable[str]) -> bool:
    return any(name.strip().removeprefix("@").lower() in names for name in operators)


class _Access(Struct, frozen=True):
    fetched_at: float
    names: frozenset[str]  # Their login and their teams.
    repos: frozenset[RepoRef]


class Viewers:
    """The lookup from a cookie to a Viewer, with a short-lived cache of each user's access."""

    def __init__(self, service: Service, now: Callable[[], float] = time.monotonic) -> None:
        self._service, self._now = service, now
        self._cache: dict[str, _Access] = {}
        self._refreshing: dict[str, asyncio.Task[_Access | NitlessError]] = {}

    async def of(self, cookie: str, *, is_new: bool = False) -> Viewer | None:
        """Raises if the forge cannot say what they may see. A refusal ends the sign-in, and raises if it `is_new`."""
        sign_in = await self._service.quick_store.read(sign_ins.by_cookie, cookie)
        if sign_in is None:
            return None
        if not sign_in.site:
            return Viewer(sign_in, is_operator=True, repos=None)
        values = merged(await self._service.sources(RepoRef(sign_in.site, "")))  # A broken ACL must not shut them out.
        try:
            access = await self._access_of(sign_in)
        except Forbidden:
            await self._service.quick_store.write(sign_ins.end, sign_in.id)
            if is_new:
                raise
            return None
        return Viewer(sign_in, is_among(access.names, values.get("operators", ())), access.repos, access.names)

    async def can_trigger(self, viewer: Viewer, repo: RepoRef, repo_config: RepoConfig) -> bool:
        return viewer.is_operator or await self._service.access(repo, repo_config).is_trigger_user(viewer.login)

    async def may_trigger_in(self, viewer: Viewer, repos: Iterable[RepoRef]) -> set[RepoRef]:
        """The repositories in which the viewer is a trigger user. One for which the forge will not say is left out."""

        async def is_allowed(repo: RepoRef) -> bool:
            with suppress(NitlessError, TimeoutError):
                async with asyncio.timeout(_BUTTON_SECONDS):
                    return viewer.is_operator or await self.can_trigger(
                        viewer, repo, await self._service.repo_config(repo)
                    )
            return False

        asked = list(set(repos))
        return set(compress(asked, await asyncio.gather(*map(is_allowed, asked))))

    async def _access_of(self, sign_in: SignIn) -> _Access:
        cached = self._cache.get(sign_in.id)
        age = self._now() - cached.fetched_at if cached else STALE_SECONDS
        if age >= FRESH_SECONDS and sign_in.id not in self._refreshing:
            self._refreshing[sign_in.id] = asyncio.create_task(self._refresh(sign_in))
        if cached and age < STALE_SECONDS:
            return cached
        answer = await asyncio.shield(self._refreshing[sign_in.id])
        if isinstance(answer, NitlessError):
            raise answer
        return answer

    async def _refresh(self, sign_in: SignIn) -> _Access | NitlessError:
        """Returns the error instead of raising it, since this may run as a task that nobody awaits."""
        try:
            access = await self._fetch_access(sign_in)
        except NitlessError as error:
            if isinstance(error, Forbidden):
                self._cache.pop(sign_in.id, None)
            return error
        finally:
            del self._refreshing[sign_in.id]
        oldest = self._now() - STALE_SECONDS
        self._cache = {key: kept for key, kept in self._cache.items() if kept.fetched_at > oldest}
        self._cache[sign_in.id] = access
        return access

    async def _fetch_access(self, sign_in: SignIn) -> _Access:
        fetched_at = self._now()
        oauth, tokens = await tokens_of(self._service, sign_in)
        account, names = oauth.account(tokens), [sign_in.login]
        if (await account.user()).login.lower() != sign_in.login.lower():
            raise Forbidden("The account has another login now.")
        with suppress(Forbidden, NotFound):  # A client need not be allowed to see teams.
            # A workspace is often named after its owner. Store it as `name/*`, so that listing that login as an
            # operator does not cover all the workspace's members.
            names += [team if "/" in team else f"{team}/*" for team in await account.teams()]
        readable, store = await account.readable(), self._service.quick_store
        listed = {repo.name.lower() for repo in readable}
        active = [repo for repo in await store.read(activity.repositories) if repo.site == sign_in.site]
        readable |= await account.also_readable([repo for repo in active if repo.name not in listed])
        for repo in await store.read(repository_ids.changed, sign_in.site, readable):
            await store.write(reused_repo_names.note_id, self._service, repo, readable[repo])
        repos = frozenset(RepoRef(repo.site, repo.name.lower()) for repo in readable)
        return _Access(fetched_at, frozenset(map(str.lower, names)), repos)
