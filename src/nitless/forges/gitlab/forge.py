"""GitLab as a `Forge`."""

from collections.abc import Callable
from urllib.parse import quote, urlsplit

from msgspec import Struct

from nitless.core.errors import NotFound
from nitless.core.pulls import Capabilities, Identity, Pull, PullRef, RepoRef, User
from nitless.forges.base import BaseForge
from nitless.forges.gitlab import wire
from nitless.forges.gitlab.quick_actions import escape_quick_actions
from nitless.forges.gitlab.reviews import GitLabReviews
from nitless.forges.gitlab.statuses import Statuses
from nitless.forges.kinds import Connection
from nitless.forges.threaded.contributing import ThreadedContributing

GUEST, REPORTER, DEVELOPER = 10, 20, 30


class _Group(Struct):
    full_path: str


class _Member(Struct):
    access_level: int
    state: str = "active"
    membership_state: str = "active"


class _Branch(Struct):
    protected: bool


class _Label(Struct):
    name: str


class _LabelEvent(Struct):
    action: str
    user: wire.GitLabUser | None = None
    label: _Label | None = None


class GitLab(GitLabReviews, Statuses, ThreadedContributing):
    """The GitLab adapter."""

    DIALECT = "gitlab"
    capabilities = Capabilities(
        max_body=65_536,
        html=True,
        mermaid=True,
        ranges=True,
        suggestions="offsets",
        resolves_threads=True,
        awaits_checks=False,
    )

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        """The role may come from the project, a group above it, or a group that it is shared with."""
        await self._repo_details(repo)  # Below, a missing project would look like a missing member.
        if (user := await self._user(login)) is None:
            return False
        try:
            member = await self._repo_api(repo).get(f"/members/all/{user.id}", _Member, needs=self.TO_WRITE)
        except NotFound:
            return False
        return member.access_level >= DEVELOPER and member.state == member.membership_state == "active"

    async def teams(self) -> list[str]:
        return [group.full_path async for group in self._api.items("/groups", _Group, {"min_access_level": GUEST})]

    async def readable(self) -> dict[RepoRef, str]:
        projects = self._api.items("/projects", wire.GitLabProject, {"min_access_level": REPORTER, "simple": "true"})
        return {RepoRef(self.site, project.path_with_namespace): str(project.id or "") async for project in projects}

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        adder = None
        async for event in self._pull_api(ref).items("/resource_label_events", _LabelEvent):
            if event.label and event.label.name.lower() == label.lower():
                adder = wire.to_user(event.user) if event.action == "add" else None
        return adder

    async def identity(self, repo: RepoRef, login: str) -> Identity:
        user = await self._user(login) or wire.GitLabUser(login)
        return Identity(user.username, f"{user.id}-{user.username}@users.noreply.{urlsplit(self.site).hostname}")

    async def set_description(self, ref: PullRef, body: str) -> None:
        await self._pull_api(ref).send("PUT", "", {"description": escape_quick_actions(body)}, needs=self.TO_WRITE)

    async def is_protected(self, repo: RepoRef, branch: str) -> bool:
        return (await self._repo_api(repo).get(f"/repository/branches/{quote(branch, safe='')}", _Branch)).protected

    async def _may_push(self, repo: RepoRef, me: User) -> bool:
        return await self.can_write(repo, me.login)

    async def _user(self, login: str) -> wire.GitLabUser | None:
        users = await self._api.get("/users", list[wire.GitLabUser], {"username": login}, needs=self.TO_WRITE)
        return next((user for user in users if user.username.lower() == login.lower()), None)

    async def _create_pull(self, repo: RepoRef, head: str, base: str, title: str, body: str) -> Pull:
        details = {
            "source_branch": head,
            "target_branch": base,
            "title": title,
            "description": escape_quick_actions(body),
        }
        made = await self._repo_api(repo).post("/merge_requests", details, wire.MergeRequest, needs=self.TO_WRITE)
        return made.to_pull(repo, await self._repo_details(repo))

    async def _probe_comment(self, missing_pull: PullRef) -> None:
        await self._pull_api(missing_pull).probe_write("/notes", {"body": "-"}, self.TO_WRITE)


connect: Callable[[Connection], BaseForge] = GitLab
