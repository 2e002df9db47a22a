"""Bitbucket Data Center as a `Forge`."""

from fnmatch import fnmatchcase
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.pulls import Capabilities, Identity, Pull, PullRef, RepoRef, User
from nitless.forges.base import CHECK_NAME, status_line
from nitless.forges.bitbucket.datacenter import wire
from nitless.forges.bitbucket.datacenter.comments import DataCenterComments
from nitless.forges.threaded.contributing import ThreadedContributing


class _MatcherType(Struct):
    id: str


class _Matcher(Struct):
    id: str
    type: _MatcherType

    def may_cover(self, branch: str) -> bool:
        """A pattern may match the end of a ref. A rule for a type of branch does not say which have that type."""
        if self.type.id == "BRANCH":
            return self.id.removeprefix("refs/heads/") == branch
        pattern = self.id.replace("[", "[[]").replace("**/", "*") + ("*" if self.id.endswith("/") else "")
        return self.type.id != "PATTERN" or fnmatchcase(f"refs/heads/{branch}", f"*{pattern}")


class _Restriction(Struct):
    matcher: _Matcher


class BitbucketDataCenter(DataCenterComments, ThreadedContributing):
    """The Bitbucket Data Center adapter."""

    DIALECT = "bitbucket_datacenter"
    STATUS_STATES: ClassVar = {
        "pending": "INPROGRESS",
        "success": "SUCCESSFUL",
        "neutral": "UNKNOWN",
        "failure": "FAILED",
    }
    # A fix replaces just the line that its comment is on, so there are no ranges.
    capabilities = Capabilities(
        max_body=32_000,
        html=False,
        mermaid=False,
        ranges=False,
        suggestions="plain",
        resolves_threads=True,
        names_threads=False,
    )

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        """Any account may search for the users that have a permission, wherever they have it from."""
        await self._repo_details(repo)  # The search refuses a missing repository as a bad filter.
        key, _, slug = repo.name.partition("/")
        writers = {"permission": "REPO_WRITE", "permission.projectKey": key, "permission.repositorySlug": slug}
        user = await self._user(login, writers)
        return user is not None and user.active

    async def identity(self, repo: RepoRef, login: str) -> Identity:
        """There are no no-reply addresses. We use our real one, which a server may demand of whoever pushes."""
        is_ours = login == (await self.me()).login
        user = await (self._own_profile() if is_ours else self._user(login, {})) or wire.DataCenterUser(
            login, slug="unknown"
        )
        unlinked = f"{user.slug}@noreply.{urlsplit(self.site).hostname}"
        return Identity(user.display_name or login, (is_ours and user.email_address) or unlinked)

    async def set_description(self, ref: PullRef, body: str) -> None:
        """An update that leaves out the reviewers removes them, so they are sent back."""
        api = self._pull_api(ref)
        now = await api.get("", dict[str, Any])
        kept = {name: now[name] for name in ("version", "title", "reviewers", "draft") if name in now}
        await api.send("PUT", "", kept | {"description": body}, needs=self.TO_WRITE)

    async def is_protected(self, repo: RepoRef, branch: str) -> bool:
        api = replace(self._api, base=f"{self.site}/rest/branch-permissions/latest{quote(wire.path_of(repo))}")
        rules = await api.get_all("/restrictions", _Restriction, needs="the permission Repository admin")
        return any(rule.matcher.may_cover(branch) for rule in rules)

    async def _may_push(self, repo: RepoRef, me: User) -> bool:
        """A project's or a repository's token has an account that no search finds, so for it just try the push."""
        return me.is_bot or await self.can_write(repo, me.login)

    async def _set_status(self, repo: RepoRef, commit: str, state: str, title: str) -> None:
        pull = self._pull_at(repo, commit)
        url = pull.url if pull else f"{self.site}{wire.path_of(repo)}/commits/{commit}"
        # A required build is named by its `parent`.
        names = dict.fromkeys(("key", "name", "parent"), CHECK_NAME)
        status = {**names, "state": state, "url": url, "description": status_line(title)}
        await self._repo_api(repo).send(
            "POST", f"/commits/{commit}/builds", status, needs=self.TO_WRITE, repeatable=True
        )

    async def _create_pull(self, repo: RepoRef, head: str, base: str, title: str, body: str) -> Pull:
        key, _, slug = repo.name.partition("/")
        ends = {
            end: {"id": f"refs/heads/{name}", "repository": {"slug": slug, "project": {"key": key}}}
            for end, name in (("fromRef", head), ("toRef", base))
        }
        details = {"title": title, "description": body, **ends}
        made = await self._repo_api(repo).post("/pull-requests", details, wire.DataCenterPull, needs=self.TO_WRITE)
        return made.to_pull(self.site, await self._repo_details(repo))

    async def _probe_comment(self, missing_pull: PullRef) -> None:
        await self._pull_api(missing_pull).probe_write("/comments", {"text": "-"}, self.TO_WRITE)
