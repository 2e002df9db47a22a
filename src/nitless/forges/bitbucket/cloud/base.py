"""Where Bitbucket Cloud's API is, how it pages, and its repositories and pull requests."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, UsageError
from nitless.core.pulls import Pull, PullRef, PullSource, Remote, RepoRef
from nitless.forges.api import Api, Query
from nitless.forges.base import new_api
from nitless.forges.bitbucket.cloud import wire
from nitless.forges.bitbucket.paging import BitbucketPaging
from nitless.forges.credentials import FixedToken, basic
from nitless.forges.kinds import Connection
from nitless.forges.threaded.base import RepoDetails, ThreadedForge

API_TOKEN_PREFIX, ACCESS_TOKEN_PREFIX, APP_PASSWORD_PREFIX = "ATATT", "ATCTT", "ATBB"
STATES = ("OPEN", "MERGED", "DECLINED", "SUPERSEDED")


class _Workspace(Struct):
    slug: str


class _Membership(Struct):
    workspace: _Workspace


class CloudBase(ThreadedForge):
    """The base of the Bitbucket Cloud adapter's parts."""

    TO_WRITE = "the scope pullrequest:write (for an API token, write:pullrequest:bitbucket)"

    def __init__(self, connection: Connection) -> None:
        """An API token goes with its account's e-mail address. An access token, or one from OAuth, goes alone."""
        site, token, env = connection.site, connection.token or "", connection.env
        if token.startswith(APP_PASSWORD_PREFIX):
            raise UsageError(
                "BITBUCKET_TOKEN is an app password, and Bitbucket no longer takes those. "
                "Use an API token with BITBUCKET_EMAIL, or an access token."
            )
        takes_email = "BITBUCKET_TOKEN" in env and token and not token.startswith(ACCESS_TOKEN_PREFIX)
        email = env.get("BITBUCKET_EMAIL", "").strip() if takes_email else ""
        hint = f"{connection.hint}, and for an API token, BITBUCKET_EMAIL to its account's address"
        api = new_api(
            connection,
            base="https://api.bitbucket.org/2.0" if site == "https://bitbucket.org" else f"{site}/2.0",
            credentials=FixedToken(basic(email, token) if email else connection.token, hint),
            paging=BitbucketPaging({"pagelen": 100}),
            scheme="Basic" if email else "Bearer",
        )
        super().__init__(site, api)
        self._may_be_access_token = "BITBUCKET_TOKEN" in env and not email  # An OAuth token is not in `env`.
        user = "x-bitbucket-api-token-auth" if email or token.startswith(API_TOKEN_PREFIX) else "x-token-auth"
        self._git_authorization = f"Basic {basic(user, token)}" if token else None

    async def remote(self, repo: RepoRef) -> Remote:
        return Remote(f"{self.site}/{quote(repo.name)}.git", self._git_authorization)

    async def source(self, pull: Pull) -> PullSource:
        """There is no ref for a pull request, so the head comes from its branch, in a fork if need be."""
        head = f"refs/heads/{pull.head_branch}" if pull.is_open else pull.head
        remote, fork = await self.remote(pull.ref.repo), None
        if pull.from_fork:
            found = await self._pull_api(pull.ref).get("", wire.CloudPull)
            if found.source.repository:
                fork = await self.remote(RepoRef(self.site, found.source.repository.full_name))
        return PullSource(remote, head, fork)

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        return f"{repo}/src/{commit}/{quote(path, errors='surrogateescape')}#lines-{line}"

    async def readable(self) -> dict[RepoRef, str]:
        return {
            RepoRef(self.site, repo.full_name): repo.uuid
            for slug in await self.teams()
            async for repo in self._api.items(f"/repositories/{quote(slug)}", wire.CloudRepository, {"role": "member"})
        }

    async def teams(self) -> list[str]:
        """Only an administrator may list groups, so a workspace stands for a team."""
        return [member.workspace.slug async for member in self._api.items("/user/workspaces", _Membership)]

    def _repo_api(self, repo: RepoRef) -> Api:
        return self._api.under(f"/repositories/{quote(repo.name)}")

    def _pull_api(self, ref: PullRef) -> Api:
        return self._repo_api(ref.repo).under(f"/pullrequests/{ref.number}")

    async def _read_repo_details(self, repo: RepoRef) -> RepoDetails:
        found = await self._repo_api(repo).get("", wire.CloudRepository, needs="the scope repository")
        return RepoDetails(found.mainbranch.name if found.mainbranch else "", found.is_private)

    async def _read_pull(self, ref: PullRef) -> Pull:
        repo_details = await self._repo_details(ref.repo)
        found = await self._pull_api(ref).get("", wire.CloudPull, needs="the scope pullrequest")
        pull = found.to_pull(ref.repo, repo_details)
        if pull.is_open:
            return pull
        # A closed pull request's commits may be on no branch, and git fetches a commit only by its full id.
        fork = RepoRef(self.site, found.source.repository.full_name) if found.source.repository else pull.ref.repo
        base = pull.base and await self._full_commit_id(pull.ref.repo, pull.base)
        return replace(pull, head=await self._full_commit_id(fork, pull.head), base=base)

    async def _full_commit_id(self, repo: RepoRef, commit: str) -> str:
        if commit:
            with suppress(NotFound, Forbidden):
                return (await self._repo_api(repo).get(f"/commit/{commit}", wire.Hash)).hash
        return commit

    async def _pulls(self, repo: RepoRef, *, only_open: bool, branch: str = "") -> AsyncIterator[tuple[float, Pull]]:
        query: Query = {"state": "OPEN" if only_open else STATES, "sort": "-updated_on", "pagelen": 50}
        if branch:  # A filter replaces `state`.
            query = {**query, "q": f'state="OPEN" AND source.branch.name={json.dumps(branch, ensure_ascii=False)}'}
        async for found in self._repo_api(repo).items("/pullrequests", wire.CloudPull, query):
            yield found.updated_on.timestamp(), found.to_pull(repo, await self._repo_details(repo))
