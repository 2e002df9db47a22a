"""Contributing on GitHub, as the App where it may and as the account where it may not."""

from contextlib import suppress
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import ApiAccess, Identity, Pull, PushTarget, RepoRef
from nitless.forges.github.base import GitHubBase
from nitless.forges.githublike import wire
from nitless.forges.githublike.contributing import READY_TRIES, GitHubLikeContributing
from nitless.net.retry import backoff


class GitHubContributing(GitHubBase, GitHubLikeContributing):
    """`Contributing` on GitHub."""

    _account: "GitHubContributing | None"

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        if self.token_issuer and not self._account:  # An App cannot fork.
            await self.push_target(repo)

    async def push_target(self, repo: RepoRef) -> PushTarget:
        if not self.token_issuer:
            return await super().push_target(repo)
        if (await self.token_issuer.installation(repo)).permissions.get("contents") == "write":
            return PushTarget(repo, await self.remote(repo))
        if not self._account:
            raise Forbidden(f"The App cannot push to {repo}. Grant it `contents: write`, or set GITHUB_TOKEN as well.")
        return await self._account.push_target(repo)

    async def open_pull(self, repo: RepoRef, target: RepoRef, *, branch: str, base: str, title: str, body: str) -> Pull:
        if self.token_issuer and self._account and target != repo:  # The App cannot see the account's fork.
            return await self._account.open_pull(repo, target, branch=branch, base=base, title=title, body=body)
        return await super().open_pull(repo, target, branch=branch, base=base, title=title, body=body)

    async def identity(self, repo: RepoRef, login: str) -> Identity:
        user = await self._api_for(repo).get(f"/users/{quote(login, safe='')}", wire.UserJson)
        return Identity(user.login, f"{user.id}+{user.login}@users.noreply.{urlsplit(self.site).hostname}")

    async def api_access(self, repo: RepoRef) -> ApiAccess:
        return replace(await super().api_access(repo), graphql_url=self._graphql.base)

    async def _fork(self, repo: RepoRef) -> wire.RepositoryJson:
        """GitHub gives the fork that exists, or makes one in the background."""
        fork = await self._repo_api(repo).post(
            "/forks", {}, wire.RepositoryJson, needs="the scope repo", repeatable=True
        )
        for failures in range(1, READY_TRIES):
            with suppress(NotFound, Rejected):
                if await self._repo_api(RepoRef(self.site, fork.full_name)).get("/branches", list[object]):
                    break
            await self._api.retry_policy.sleep(backoff(failures))
        return fork
