"""Bitbucket Cloud as a `Forge`."""

import re
import zlib
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound
from nitless.core.pulls import Capabilities, Identity, Pull, PullRef, RepoRef, User
from nitless.forges.base import CHECK_NAME, status_line
from nitless.forges.bitbucket.cloud import wire
from nitless.forges.bitbucket.cloud.comments import CloudComments
from nitless.forges.bitbucket.paging import Page
from nitless.forges.threaded.contributing import ThreadedContributing

WRITING = {"write", "admin"}
ACCOUNT_ID = re.compile(r"\{([\w:-]+)\}", re.ASCII)


class _Permission(Struct):
    permission: str
    user: wire.CloudUser


class _OwnPermission(Struct):
    permission: str
    repository: wire.CloudRepository


class _Restriction(Struct):
    branch_match_kind: str = "glob"
    pattern: str = "*"

    def may_cover(self, branch: str) -> bool:
        """A rule for a type of branch does not say which branches have that type."""
        return self.branch_match_kind != "glob" or fnmatchcase(branch, self.pattern.replace("[", "[[]"))


class BitbucketCloud(CloudComments, ThreadedContributing):
    """The Bitbucket Cloud adapter."""

    DIALECT = "bitbucket_cloud"
    STATUS_STATES: ClassVar = {
        "pending": "INPROGRESS",
        "success": "SUCCESSFUL",
        "neutral": "STOPPED",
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
        awaits_checks=False,
    )

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        if not (account := ACCOUNT_ID.fullmatch(login.lower())):
            return False
        workspace, _, slug = quote(repo.name).partition("/")
        found = await self._api.get(
            f"/workspaces/{workspace}/permissions/repositories/{slug}",
            Page[_Permission],
            {"q": f'user.account_id="{account[1]}"'},
            needs="an account with admin rights on the repository. Nobody else is told who may write, and no access"
            " token is; or set allowed_users",
        )
        granted = {row.permission for row in found.values if wire.to_user(row.user).login.lower() == login.lower()}
        return bool(granted & WRITING)

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        """A status shows on a pull request only if it names the branch, so the handle keeps that."""
        pull = self._pull_at(repo, commit)
        handle = f"{commit}:{pull.ref.number}:{pull.head_branch}" if pull else f"{commit}::"
        return await super().open_check(repo, handle)

    async def identity(self, repo: RepoRef, login: str) -> Identity:
        """Bitbucket has no no-reply addresses, so this one is linked to no account."""
        account, name = login.strip("{}"), None
        with suppress(Forbidden, NotFound):
            name = (await self._api.get(f"/users/{quote(account, safe='')}", wire.CloudUser)).display_name
        return Identity(name or account, f"{account.replace(':', '-')}@noreply.{urlsplit(self.site).hostname}")

    async def set_description(self, ref: PullRef, body: str) -> None:
        """Bitbucket resets the fields that an update leaves out, so they are sent back."""
        api = self._pull_api(ref)
        now = await api.get("", dict[str, Any])
        kept = {name: now[name] for name in ("title", "reviewers", "close_source_branch", "draft") if name in now}
        await api.send("PUT", "", kept | {"description": body}, needs=self.TO_WRITE)

    async def is_protected(self, repo: RepoRef, branch: str) -> bool:
        needs = "the scope repository:admin"
        rules = await self._repo_api(repo).get_all("/branch-restrictions", _Restriction, needs=needs)
        return any(rule.may_cover(branch) for rule in rules)

    async def _may_push(self, repo: RepoRef, me: User) -> bool:
        """Reads our own permissions, which an access token may not. If the repository is not listed, try the push."""
        path = f"/user/workspaces/{quote(repo.name.partition('/')[0])}/permissions/repositories"
        async for granted in self._api.items(path, _OwnPermission, {"q": 'permission="read"'}):
            if granted.repository.full_name.lower() == repo.name.lower():
                return granted.permission in WRITING
        return True

    async def _set_status(self, repo: RepoRef, handle: str, state: str, title: str) -> None:
        commit, number, branch = handle.split(":", 2)
        # A commit has one status for each key, so a shared key would let one branch replace another's status.
        key = f"{CHECK_NAME}-{zlib.crc32(branch.encode(errors='replace')):08x}" if branch else CHECK_NAME
        status = {"key": key, "name": CHECK_NAME, "state": state, "description": status_line(title)}
        status |= (
            {"url": wire.pull_page_url(PullRef(repo, int(number))), "refname": branch} if number else {"url": str(repo)}
        )
        path = f"/commit/{commit}/statuses/build"
        await self._repo_api(repo).send("POST", path, status, needs="write access to the repository", repeatable=True)

    async def _create_pull(self, repo: RepoRef, head: str, base: str, title: str, body: str) -> Pull:
        ends = {"source": {"branch": {"name": head}}, "destination": {"branch": {"name": base}}}
        details = {"title": title, "description": body, **ends}
        made = await self._repo_api(repo).post("/pullrequests", details, wire.CloudPull, needs=self.TO_WRITE)
        return made.to_pull(repo, await self._repo_details(repo))

    async def _probe_comment(self, missing_pull: PullRef) -> None:
        await self._pull_api(missing_pull).probe_write("/comments", {"content": {"raw": "-"}}, self.TO_WRITE)
