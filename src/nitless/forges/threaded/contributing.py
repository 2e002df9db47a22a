"""Opening a pull request, and testing the token."""

from abc import abstractmethod
from contextlib import suppress

from nitless.core.errors import Forbidden
from nitless.core.pulls import Pull, PullRef, PushTarget, RepoRef, User
from nitless.forges.base import Probes
from nitless.forges.threaded.base import ThreadedForge


class ThreadedContributing(ThreadedForge):
    """Pushing on forges where nitless makes no fork."""

    @abstractmethod
    async def _probe_comment(self, missing_pull: PullRef) -> None: ...

    @abstractmethod
    async def _may_push(self, repo: RepoRef, me: User) -> bool:
        """Raises `Forbidden` where the forge will not say."""

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        me, may_push = await self.me(), True
        with suppress(Forbidden):  # If the forge will not say, try the push.
            may_push = await self._may_push(repo, me)
        if not may_push:
            raise Forbidden(f"{me.login} cannot push to {repo}, and nitless makes no fork there. Give it write access.")

    async def push_target(self, repo: RepoRef) -> PushTarget:
        await self.require_somewhere_to_push(repo)
        return PushTarget(repo, await self.remote(repo))

    def _probes(self, repo: RepoRef, me: User) -> Probes:
        yield "Post comments", self._probe_comment(PullRef(repo, 0))
        yield "Tell who may write", self.can_write(repo, me.login)
        yield "Write to the repository", self.require_somewhere_to_push(repo)

    async def _probe_read(self, repo: RepoRef) -> None:
        for pull in await self.recent_pulls(repo, 1):
            self._last_read.put(pull.ref, pull)

    async def _find_pull(self, repo: RepoRef, target: RepoRef, branch: str) -> Pull | None:
        async for _, pull in self._pulls(repo, only_open=True, branch=branch):
            if pull.head_branch == branch and not pull.from_fork:
                return pull
        return None
