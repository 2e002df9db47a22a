"""Accounts, repositories and lists of pull requests."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import ClassVar

from msgspec import Struct

from nitless.core.errors import Forbidden
from nitless.core.events import Topic
from nitless.core.pulls import Capabilities, Pull, PullRef, Remote, RepoRef, User
from nitless.core.text import clip, squeeze
from nitless.forges.api import Api
from nitless.forges.threaded.lru import LruDict

CHECK_NAME = "nitless"
FACTS_SECONDS = 300


class RepoDetails(Struct, frozen=True):
    """What these forges leave out of a pull request. The rest is GitLab's alone."""

    default_branch: str
    is_private: bool = True
    resolves_outdated: bool = False


class ThreadedForge(ABC):
    TO_WRITE: ClassVar[str]  # The permission that a comment takes, in the forge's own words.
    abilities: Capabilities
    minter = None
    inbox = None

    def __init__(self, site: str, api: Api) -> None:
        self.site = site
        self._api = api
        self._me: User | None = None
        self._known_facts: LruDict[RepoRef, tuple[float, RepoDetails]] = LruDict()
        self._last_read: LruDict[PullRef, Pull] = LruDict()

    @abstractmethod
    def _at(self, repo: RepoRef) -> Api: ...

    @abstractmethod
    def _on(self, ref: PullRef) -> Api: ...

    @abstractmethod
    async def _identify(self) -> User: ...

    @abstractmethod
    async def _read_facts(self, repo: RepoRef) -> RepoDetails: ...

    @abstractmethod
    async def _read_pull(self, ref: PullRef) -> Pull: ...

    @abstractmethod
    def _pulls(self, repo: RepoRef, *, only_open: bool, branch: str = "") -> AsyncIterator[tuple[float, Pull]]:
        """Last updated first, each with that time. `branch` picks those that come from it."""

    @abstractmethod
    async def remote(self, repo: RepoRef) -> Remote:
        """Built from our own site: the clone address in a reply could name any host."""

    @abstractmethod
    async def repositories(self) -> list[RepoRef]: ...

    @abstractmethod
    async def can_write(self, repo: RepoRef, login: str) -> bool: ...

    async def me(self) -> User:
        if not await self._api.credentials.token():
            raise Forbidden(f"There is no token for {self.site}: {self._api.credentials.cure}.")
        self._me = self._me or await self._identify()
        return self._me

    async def pull(self, ref: PullRef) -> Pull:
        pull = await self._read_pull(ref)
        return self._last_read.keep(pull.ref, pull)

    async def updated_pulls(self, repo: RepoRef, since: float) -> list[Pull]:
        found: dict[PullRef, Pull] = {}  # An update shifts the pages, so one may be listed twice.
        async for updated, pull in self._pulls(repo, only_open=True):
            if updated < int(since):
                break
            found[pull.ref] = pull
        return list(found.values())

    async def updated_topics(self, repo: RepoRef, since: float) -> list[Topic]:
        return [
            Topic(repo=repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
            for pull in await self.updated_pulls(repo, since)
        ]

    async def recent_pulls(self, repo: RepoRef, limit: int) -> list[Pull]:
        found: dict[PullRef, Pull] = {}
        async for _, pull in self._pulls(repo, only_open=False):
            if len(found) >= limit:
                break
            found[pull.ref] = pull
        return list(found.values())

    async def redeliver_failed(self, since: float) -> int | None:
        return None

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        """Bitbucket has no labels."""
        return None

    async def _facts(self, repo: RepoRef) -> RepoDetails:
        now = self._api.patience.now()
        read_at, facts = self._known_facts.get(repo, (0, None))
        if facts is None or now - read_at > FACTS_SECONDS:
            facts = await self._read_facts(repo)
            self._known_facts.keep(repo, (now, facts))
        return facts

    def _pull_at(self, repo: RepoRef, commit: str) -> Pull | None:
        """A status is set on a commit, but is shown on the pull request that we last read with it as its head."""
        pulls = reversed(self._last_read.values())
        return next((pull for pull in pulls if (pull.ref.repo, pull.head) == (repo, commit)), None)


def status_line(title: str) -> str:
    """These forges take 255 characters, which Bitbucket counts in UTF-16."""
    return clip(squeeze("".join(char for char in title if char <= "\uffff")), 255)
