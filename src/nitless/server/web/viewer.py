"""Who is looking, and what the forge lets them see."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from nitless.core.errors import Forbidden, NitlessError, NotFound
from nitless.core.pulls import RepoRef
from nitless.policy.triggers import RepoConfig
from nitless.service.config import merged
from nitless.service.events import reused_repo_names
from nitless.service.oauth_tokens import tokens_of
from nitless.service.state import Service
from nitless.store import repository_ids, sign_ins
from nitless.store.sign_ins import SignIn

# The forge is asked again after the first, and nothing is shown on an answer older than the second.
FRESH_SECONDS, STALE_SECONDS = 60, 300


class Viewer(Struct, frozen=True):
    """Whoever holds the one-time link runs the host, so they see all: their `repos` are None."""

    sign_in: SignIn
    is_operator: bool
    repos: frozenset[RepoRef] | None

    @property
    def login(self) -> str:
        return self.sign_in.login

    @property
    def name(self) -> str:
        """For the record. No login has a space."""
        return self.login or "one-time link"

    def sees(self, repo: RepoRef) -> bool:
        return self.repos is None or RepoRef(repo.site, repo.name.lower()) in self.repos

    def may_set(self, place: RepoRef) -> bool:
        """What is set for one repository is for the operators who can read it. The rest is for them all."""
        return not place.name or place.name.endswith("*") or self.sees(place)


class _Rights(Struct, frozen=True):
    asked_at: float
    names: frozenset[str]  # Their login and their teams.
    repos: frozenset[RepoRef]


class Viewers:
    def __init__(self, service: Service, now: Callable[[], float] = time.monotonic) -> None:
        self._service, self._now = service, now
        self._rights: dict[str, _Rights] = {}
        self._asking: dict[str, asyncio.Task[_Rights | NitlessError]] = {}

    async def of(self, cookie: str) -> Viewer | None:
        """Raises if the forge cannot say what they may see."""
        who = await self._service.quick_store.read(sign_ins.by_cookie, cookie)
        if who is None:
            return None
        if not who.site:
            return Viewer(who, is_operator=True, repos=None)
        values = merged(await self._service.sources(RepoRef(who.site, "")))  # A broken ACL must not shut them out.
        try:
            rights = await self._rights_of(who)
        except Forbidden:
            await self._service.quick_store.write(sign_ins.end, who.id)
            return None
        operators = {name.strip().removeprefix("@").lower() for name in values.get("operators", ())}
        return Viewer(who, bool(operators & rights.names), rights.repos)

    async def may_ask(self, viewer: Viewer, repo: RepoRef, rules: RepoConfig) -> bool:
        return viewer.is_operator or await self._service.is_trigger_user(repo, viewer.login, rules)

    async def _rights_of(self, who: SignIn) -> _Rights:
        known = self._rights.get(who.id)
        age = self._now() - known.asked_at if known else STALE_SECONDS
        if age >= FRESH_SECONDS and who.id not in self._asking:
            self._asking[who.id] = asyncio.create_task(self._renew(who))
        if known and age < STALE_SECONDS:
            return known
        answer = await asyncio.shield(self._asking[who.id])
        if isinstance(answer, NitlessError):
            raise answer
        return answer

    async def _renew(self, who: SignIn) -> _Rights | NitlessError:
        """A failure is a value, since nobody may be waiting for it."""
        try:
            rights = await self._ask(who)
        except NitlessError as error:
            if isinstance(error, Forbidden):
                self._rights.pop(who.id, None)
            return error
        finally:
            del self._asking[who.id]
        oldest = self._now() - STALE_SECONDS
        self._rights = {key: kept for key, kept in self._rights.items() if kept.asked_at > oldest} | {who.id: rights}
        return rights

    async def _ask(self, who: SignIn) -> _Rights:
        asked_at = self._now()
        oauth, tokens = await tokens_of(self._service, who)
        account, names = oauth.account(tokens), [who.login]
        if (await account.user()).login.lower() != who.login.lower():
            raise Forbidden("The account has another login now.")
        with suppress(Forbidden, NotFound):  # A client need not be allowed to see teams.
            names += [team for team in await account.teams() if "/" in team]
        readable, store = await account.readable(), self._service.quick_store
        for repo in await store.read(repository_ids.changed, who.site, readable):
            await store.write(reused_repo_names.note_id, self._service, repo, readable[repo])
        repos = frozenset(RepoRef(repo.site, repo.name.lower()) for repo in readable)
        return _Rights(asked_at, frozenset(map(str.lower, names)), repos)
