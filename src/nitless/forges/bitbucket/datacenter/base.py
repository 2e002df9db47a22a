"""Where Bitbucket Data Center's API is, how it pages and refuses, and its repositories and pull requests."""

from collections.abc import AsyncIterator
from urllib.parse import quote, unquote_plus

import httpx2

from nitless.core.errors import Forbidden, ForgeError
from nitless.core.pulls import Pull, PullRef, PullSource, Remote, RepoRef, User
from nitless.forges.api import Api, decode
from nitless.forges.base import new_api
from nitless.forges.bitbucket.datacenter import wire
from nitless.forges.bitbucket.paging import BitbucketPaging
from nitless.forges.http_errors import error_from_response
from nitless.forges.kinds import Connection
from nitless.forges.threaded.base import RepoDetails, ThreadedForge

ACCOUNT_HEADER = "x-ausername"


class DataCenterBase(ThreadedForge):
    """The base of the Bitbucket Data Center adapter's parts."""

    TO_WRITE = "the permission Repository write"

    def __init__(self, connection: Connection) -> None:
        api = new_api(
            connection,
            base=f"{connection.site}/rest/api/latest",
            paging=BitbucketPaging({"limit": 100}),
            headers={"X-Atlassian-Token": "no-check"},
            make_error=_make_error,
        )
        super().__init__(connection.site, api)

    async def remote(self, repo: RepoRef) -> Remote:
        token = await self._api.credentials.token()
        return Remote(f"{self.site}/scm/{quote(repo.name.lower())}.git", f"Bearer {token}" if token else None)

    async def source(self, pull: Pull) -> PullSource:
        """Asks for the changes first, since only that creates or updates the ref. A closed pull request has no ref."""
        remote = await self.remote(pull.ref.repo)
        if not pull.is_open:
            return PullSource(remote, pull.head)
        await self._pull_api(pull.ref).send("GET", "/changes", query={"limit": 1})
        return PullSource(remote, f"refs/pull-requests/{pull.ref.number}/from")

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        return f"{self.site}{wire.path_of(repo)}/browse/{quote(path, errors='surrogateescape')}?at={commit}#{line}"

    async def teams(self) -> list[str]:
        """Only an administrator may list a person's groups."""
        return []

    async def readable(self) -> dict[RepoRef, str]:
        repos = self._api.items("/repos", wire.DataCenterRepository, {"permission": "REPO_READ"})
        return {RepoRef(self.site, repo.name): str(repo.id or "") async for repo in repos}

    def _repo_api(self, repo: RepoRef) -> Api:
        return self._api.under(quote(wire.path_of(repo)))

    def _pull_api(self, ref: PullRef) -> Api:
        return self._repo_api(ref.repo).under(f"/pull-requests/{ref.number}")

    async def _identify(self) -> User:
        """No resource says who is asking, but every reply has it in a header."""
        if not (account := _account(await self._api.send("GET", "/repos", query={"limit": 1}))):
            hint = self._api.credentials.hint
            raise Forbidden(f"{self.site} names no account. The credentials are wrong or have expired: {hint}.")
        return account

    async def _read_repo_details(self, repo: RepoRef) -> RepoDetails:
        return RepoDetails((await self._repo_api(repo).get("/default-branch", wire.DataCenterBranch)).display_id)

    async def _read_pull(self, ref: PullRef) -> Pull:
        response = await self._pull_api(ref).send("GET", "")
        self._me = self._me or _account(response)
        return decode(response, wire.DataCenterPull).to_pull(self.site, await self._repo_details(ref.repo))

    async def _pulls(self, repo: RepoRef, *, only_open: bool, branch: str = "") -> AsyncIterator[tuple[float, Pull]]:
        query = {"state": "OPEN" if only_open else "ALL", "order": "NEWEST"}
        query |= {"direction": "OUTGOING", "at": f"refs/heads/{branch}"} if branch else {}
        async for found in self._repo_api(repo).items("/pull-requests", wire.DataCenterPull, query):
            yield wire.seconds(found.updated_date), found.to_pull(self.site, await self._repo_details(repo))


def _account(response: httpx2.Response) -> User | None:
    name = response.headers.get(ACCOUNT_HEADER)
    return wire.to_user(wire.DataCenterUser(unquote_plus(name))) if name else None


def _make_error(response: httpx2.Response, *, needs: str, hint: str) -> ForgeError:
    """A missing permission is a 401 too, but one that names the account."""
    if response.status_code == 401 and ACCOUNT_HEADER in response.headers:
        response.status_code = 403
    return error_from_response(response, needs=needs, hint=hint)
