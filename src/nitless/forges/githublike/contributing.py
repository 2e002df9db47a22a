"""Finding where to push, and opening a pull request."""

from abc import abstractmethod
from contextlib import suppress

from nitless.core.errors import Forbidden, NotFound, Rejected, WriteUnconfirmed
from nitless.core.pulls import Pull, PushTarget, RepoRef
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike
from nitless.net.retry import backoff

SETTLING_TRIES = 7


class GitHubLikeContributing(GitHubLike):
    @abstractmethod
    async def _fork(self, repo: RepoRef) -> wire.RepositoryJson:
        """The account's fork, made if need be."""

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        """Only making the fork would tell."""

    async def push_target(self, repo: RepoRef) -> PushTarget:
        me = await self.me()
        permissions = (await self._at(repo).get("", wire.RepositoryJson)).permissions
        # An installation token is not told its permissions, and cannot fork.
        if me.is_bot or (permissions and permissions.push):
            return PushTarget(repo, await self.remote(repo))
        try:
            fork = RepoRef(self.site, (await self._fork(repo)).full_name)
        except (Forbidden, Rejected) as error:
            raise Forbidden(f"{me.login} can neither push to {repo} nor fork it. Give it write access.") from error
        return PushTarget(fork, await self.remote(fork))

    async def open_pull(self, repo: RepoRef, target: RepoRef, *, branch: str, base: str, title: str, body: str) -> Pull:
        if existing := await self._pull_from(repo, target, branch):
            return existing
        head = branch if target == repo else f"{target.name.partition('/')[0]}:{branch}"
        try:
            return await self._create_pull(repo, {"head": head, "base": base, "title": title, "body": body})
        except (Rejected, WriteUnconfirmed):
            if existing := await self._pull_from(repo, target, branch):
                return existing
            raise

    async def _create_pull(self, repo: RepoRef, details: object) -> Pull:
        api = self._at(repo)
        for failures in range(1, SETTLING_TRIES):
            with suppress(NotFound):  # Gitea takes a moment to see a branch that was just pushed.
                return (await api.post("/pulls", details, wire.PullJson, needs=self.TO_REVIEW)).on(self.site)
            await api.patience.sleep(backoff(failures))
        return (await api.post("/pulls", details, wire.PullJson, needs=self.TO_REVIEW)).on(self.site)

    async def _pull_from(self, repo: RepoRef, target: RepoRef, branch: str) -> Pull | None:
        """Gitea ignores the filter by head."""
        query = {"state": "open", "head": f"{target.name.partition('/')[0]}:{branch}"}
        async for pull in self._each(self._at(repo), "/pulls", list[wire.PullJson], query):
            if pull.head.ref == branch and pull.head.repo and pull.head.repo.full_name.lower() == target.name.lower():
                return pull.on(self.site)
        return None
