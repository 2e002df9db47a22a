"""Finding where to push, and opening a pull request."""

from abc import abstractmethod
from contextlib import suppress
from urllib.parse import quote

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import Pull, PullRef, PushTarget, RepoRef
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import GitHubLike
from nitless.net.retry import backoff

READY_TRIES = 7


class _Branch(Struct):
    protected: bool


class GitHubLikeContributing(GitHubLike):
    """Pushing, to a fork if need be, on GitHub and Gitea."""

    @abstractmethod
    async def _fork(self, repo: RepoRef) -> wire.RepositoryJson:
        """The account's fork, made if need be."""

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        """Passes: whether a fork can be made is known only by making it."""

    async def push_target(self, repo: RepoRef) -> PushTarget:
        me = await self.me()
        access = await self._access(repo)
        # An installation token is not told its permissions, and cannot fork.
        if me.is_bot or access.push:
            return PushTarget(repo, await self.remote(repo))
        try:
            fork = RepoRef(self.site, (await self._fork(repo)).full_name)
        except (Forbidden, Rejected) as error:
            raise Forbidden(f"{me.login} can neither push to {repo} nor fork it. Give it write access.") from error
        return PushTarget(fork, await self.remote(fork))

    async def set_description(self, ref: PullRef, body: str) -> None:
        await self._repo_api(ref.repo).send("PATCH", f"/pulls/{ref.number}", {"body": body}, needs=self.TO_REVIEW)

    async def is_protected(self, repo: RepoRef, branch: str) -> bool:
        return (await self._repo_api(repo).get(f"/branches/{quote(branch, safe='')}", _Branch)).protected

    async def _create_pull(self, repo: RepoRef, head: str, base: str, title: str, body: str) -> Pull:
        api, details = self._repo_api(repo), {"head": head, "base": base, "title": title, "body": body}
        for failures in range(1, READY_TRIES):
            with suppress(NotFound):  # Gitea takes a moment to see a branch that was just pushed.
                return (await api.post("/pulls", details, wire.PullJson, needs=self.TO_REVIEW)).to_pull(self.site)
            await api.retry_policy.sleep(backoff(failures))
        return (await api.post("/pulls", details, wire.PullJson, needs=self.TO_REVIEW)).to_pull(self.site)

    async def _find_pull(self, repo: RepoRef, target: RepoRef, branch: str) -> Pull | None:
        """Gitea ignores the filter by head."""
        query = {"state": "open", "head": f"{target.name.partition('/')[0]}:{branch}"}
        async for pull in self._repo_api(repo).items("/pulls", wire.PullJson, query):
            if pull.head.ref == branch and pull.head.repo and pull.head.repo.full_name.lower() == target.name.lower():
                return pull.to_pull(self.site)
        return None
