"""Accounts, repositories and lists of pull requests."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import ClassVar

from msgspec import Struct

from nitless.core.events import Topic
from nitless.core.pulls import Pull, PullRef, RepoRef, User
from nitless.forges.api import Api
from nitless.forges.base import BaseForge
from nitless.forges.threaded.lru import LruDict

DETAILS_CACHE_SECONDS = 300


class RepoDetails(Struct, frozen=True):
    """Facts about a repository that these forges leave out of a pull request."""

    default_branch: str
    is_private: bool = True
    resolves_outdated: bool = False  # GitLab only: a push resolves the threads that it outdates.
    hides_issues: bool = False  # GitLab only: people outside the project may read its code, but not its issues.


class ThreadedForge(BaseForge):
    """The base of the GitLab and Bitbucket adapters."""

    TO_WRITE: ClassVar[str]  # The permission that a comment takes, in the forge's own words.

    def __init__(self, site: str, api: Api) -> None:
        super().__init__(site, api)
        self._details_cache: LruDict[RepoRef, tuple[float, RepoDetails]] = LruDict()
        self._last_read: LruDict[PullRef, Pull] = LruDict()

    @abstractmethod
    def _pull_api(self, ref: PullRef) -> Api: ...

    @abstractmethod
    async def _read_repo_details(self, repo: RepoRef) -> RepoDetails: ...

    @abstractmethod
    async def _read_pull(self, ref: PullRef) -> Pull: ...

    @abstractmethod
    def _pulls(self, repo: RepoRef, *, only_open: bool, branch: str = "") -> AsyncIterator[tuple[float, Pull]]:
        """Last updated first, each with that time. `branch` picks those that come from it."""

    async def pull(self, ref: PullRef) -> Pull:
        pull = await self._read_pull(ref)
        return self._last_read.put(pull.ref, pull)

    async def updated_topics(self, repo: RepoRef, since: float) -> list[Topic]:
        return [
            Topic(repo=repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)
            for pull in await self.updated_pulls(repo, since)
        ]

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        """Bitbucket has no labels."""
        return None

    async def _repo_details(self, repo: RepoRef) -> RepoDetails:
        now = self._api.retry_policy.now()
        read_at, repo_details = self._details_cache.get(repo, (0, None))
        if repo_details is None or now - read_at > DETAILS_CACHE_SECONDS:
            repo_details = await self._read_repo_details(repo)
            self._details_cache.put(repo, (now, repo_details))
        return repo_details

    def _pull_at(self, repo: RepoRef, commit: str) -> Pull | None:
        """A status is set on a commit, but is shown on the pull request that we last read with it as its head."""
        pulls = reversed(self._last_read.values())
        return next((pull for pull in pulls if (pull.ref.repo, pull.head) == (repo, commit)), None)
