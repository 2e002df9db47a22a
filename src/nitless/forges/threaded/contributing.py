"""Opening a pull request, and testing the token."""

from abc import abstractmethod
from contextlib import suppress
from typing import ClassVar

from nitless.core.errors import Forbidden, Rejected, WriteUnconfirmed
from nitless.core.pulls import ApiAccess, Diagnosis, Dialect, Pull, PullRef, PushTarget, RepoRef, User
from nitless.forges.diagnosis import diagnose_call
from nitless.forges.threaded.base import ThreadedForge


class ThreadedContributing(ThreadedForge):
    DIALECT: ClassVar[Dialect]

    @abstractmethod
    async def _create_pull(self, repo: RepoRef, branch: str, base: str, title: str, body: str) -> Pull: ...

    @abstractmethod
    async def _try_commenting(self, nowhere: PullRef) -> None: ...

    @abstractmethod
    async def _may_push(self, repo: RepoRef, me: User) -> bool:
        """Raises `Forbidden` where the forge will not say."""

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        me, may_push = await self.me(), True
        with suppress(Forbidden):  # The push itself then tells.
            may_push = await self._may_push(repo, me)
        if not may_push:
            raise Forbidden(f"{me.login} cannot push to {repo}, and nitless makes no fork there. Give it write access.")

    async def push_target(self, repo: RepoRef) -> PushTarget:
        await self.require_somewhere_to_push(repo)
        return PushTarget(repo, await self.remote(repo))

    async def open_pull(self, repo: RepoRef, target: RepoRef, *, branch: str, base: str, title: str, body: str) -> Pull:
        if existing := await self._pull_from(repo, branch):
            return existing
        try:
            return await self._create_pull(repo, branch, base, title, body)
        except (Rejected, WriteUnconfirmed):
            if existing := await self._pull_from(repo, branch):
                return existing
            raise

    async def api_access(self, repo: RepoRef) -> ApiAccess:
        token = await self._api.credentials.token()
        return ApiAccess(self._api.base, None, token and f"{self._api.scheme} {token}", self.DIALECT)

    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        # The repository comes first, since some tokens can learn their own account only from one.
        reading = [await diagnose_call(f"Read {repo.name}", self._read_one_pull(repo))] if repo else []
        signing_in = await diagnose_call(f"Sign in to {self.site}", self.me())
        if signing_in.problem:
            return [signing_in]
        me = await self.me()
        found = [Diagnosis(f"{signing_in.what} as {me.login}"), *reading]
        if repo is None or reading[0].problem:
            return found
        return [
            *found,
            await diagnose_call("Post comments", self._try_commenting(PullRef(repo, 0))),
            await diagnose_call("Tell who may write", self.can_write(repo, me.login)),
            await diagnose_call("Write to the repository", self.require_somewhere_to_push(repo)),
        ]

    async def _read_one_pull(self, repo: RepoRef) -> None:
        for pull in await self.recent_pulls(repo, 1):
            self._last_read.keep(pull.ref, pull)

    async def _pull_from(self, repo: RepoRef, branch: str) -> Pull | None:
        async for _, pull in self._pulls(repo, only_open=True, branch=branch):
            if pull.head_branch == branch and not pull.from_fork:
                return pull
        return None
