"""Where GitLab's API is, how it pages, and its projects and merge requests."""

from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx2

from nitless.core.pulls import Pull, PullRef, PullSource, Remote, RepoRef, User
from nitless.forges.api import Api, Paging, Query
from nitless.forges.base import new_api
from nitless.forges.credentials import basic
from nitless.forges.gitlab import wire
from nitless.forges.kinds import Connection
from nitless.forges.threaded.base import RepoDetails, ThreadedForge
from nitless.forges.threaded.lru import LruDict


class _Paging(Paging, frozen=True):
    def next_query(self, response: httpx2.Response, first: Query, pages_read: int, items_read: int) -> Query | None:
        return {**first, "page": number} if (number := response.headers.get("x-next-page")) else None


class GitLabBase(ThreadedForge):
    """The base of the GitLab adapter's parts."""

    TO_WRITE = "the scope api, and the role Developer"

    def __init__(self, connection: Connection) -> None:
        api = new_api(connection, f"{connection.site}/api/v4", paging=_Paging({"per_page": 100}))
        super().__init__(connection.site, api)
        self._last_diff_refs: LruDict[PullRef, wire.DiffRefs | None] = LruDict()
        self._head_pipelines: LruDict[PullRef, wire.GitLabPipeline | None] = LruDict()
        self._own_pipeline = connection.env.get("CI_PIPELINE_ID")  # Set if we run as a CI job.

    async def remote(self, repo: RepoRef) -> Remote:
        token = await self._api.credentials.token()
        return Remote(f"{self.site}/{quote(repo.name)}.git", f"Basic {basic('oauth2', token)}" if token else None)

    async def source(self, pull: Pull) -> PullSource:
        # Two weeks after it closes, a merge request loses its ref, but not its commits.
        head = f"refs/merge-requests/{pull.ref.number}/head" if pull.is_open or not pull.head else pull.head
        return PullSource(await self.remote(pull.ref.repo), head)

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        return f"{repo}/-/blob/{commit}/{quote(path, errors='surrogateescape')}?plain=1#L{line}"

    async def repositories(self) -> dict[RepoRef, str]:
        query = {"membership": "true", "archived": "false", "simple": "true"}
        projects = self._api.items("/projects", wire.GitLabProject, query)
        return {RepoRef(self.site, project.path_with_namespace): str(project.id or "") async for project in projects}

    def _repo_api(self, repo: RepoRef) -> Api:
        return self._api.under(f"/projects/{quote(repo.name, safe='')}")

    def _pull_api(self, ref: PullRef, collection: str = "merge_requests") -> Api:
        return self._repo_api(ref.repo).under(f"/{collection}/{ref.number}")

    async def _identify(self) -> User:
        return wire.to_user(await self._api.get("/user", wire.GitLabUser, needs=self.TO_WRITE))

    async def _read_repo_details(self, repo: RepoRef) -> RepoDetails:
        project = await self._repo_api(repo).get("", wire.GitLabProject, needs="the scope api or read_api")
        visibility = project.visibility or ("private" if await self._api.credentials.token() else "public")
        resolves = bool(project.resolve_outdated_diff_discussions)
        hides_issues = visibility != "private" and project.issues_access_level == "private"
        return RepoDetails(project.default_branch or "", visibility != "public", resolves, hides_issues)

    async def _read_pull(self, ref: PullRef) -> Pull:
        repo_details, found = await self._repo_details(ref.repo), await self._pull_api(ref).get("", wire.MergeRequest)
        pull = found.to_pull(ref.repo, repo_details)
        self._last_diff_refs.put(pull.ref, found.diff_refs)
        self._head_pipelines.put(pull.ref, found.head_pipeline)
        return pull

    async def _pulls(self, repo: RepoRef, *, only_open: bool, branch: str = "") -> AsyncIterator[tuple[float, Pull]]:
        query = {"state": "opened" if only_open else "all", "order_by": "updated_at", "sort": "desc"}
        query |= {"source_branch": branch} if branch else {}
        async for found in self._repo_api(repo).items("/merge_requests", wire.MergeRequest, query):
            yield found.updated_at.timestamp(), found.to_pull(repo, await self._repo_details(repo))
