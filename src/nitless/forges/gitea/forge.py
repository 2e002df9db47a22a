"""Gitea as a `Forge`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar
from urllib.parse import quote

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import Capabilities, RepoRef, User
from nitless.forges.base import BaseForge, Probes
from nitless.forges.gitea.access import GiteaAccess
from nitless.forges.gitea.contributing import GiteaContributing
from nitless.forges.gitea.inbox import GiteaInbox
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Inbox


class _Organisation(Struct):
    username: str


class _Team(Struct):
    name: str
    organization: _Organisation


class Gitea(GiteaInbox, GiteaAccess, GiteaContributing):
    """The adapter for Gitea and Forgejo."""

    capabilities = Capabilities(
        max_body=65_536,
        html=True,
        mermaid=True,
        ranges=False,
        suggestions=None,
        resolves_threads=False,
        verdicts_apart=True,
        names_threads=False,
        groups_comments=True,
        lists_whole_pulls=True,
    )
    STATUS_STATES: ClassVar = {"pending": "pending", "success": "success", "neutral": "warning", "failure": "failure"}

    @property
    def inbox(self) -> Inbox | None:
        return self

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        source = "?display=source" if path.lower().endswith((".md", ".markdown", ".csv")) else ""
        return f"{self.site}/{repo.name}/src/commit/{commit}/{quote(path, errors='surrogateescape')}{source}#L{line}"

    async def teams(self) -> list[str]:
        return [f"{team.organization.username}/{team.name}" async for team in self._api.items("/user/teams", _Team)]

    async def also_readable(self, repos: Sequence[RepoRef]) -> dict[RepoRef, str]:
        """Gitea does not list a public repository for a collaborator who only reads it."""
        login, found, slots = quote((await self.me()).login, safe=""), {}, asyncio.Semaphore(8)

        async def ask(repo: RepoRef) -> None:
            async with slots:
                with suppress(Forbidden, NotFound, Rejected):
                    await self._repo_api(repo).send("GET", f"/collaborators/{login}")
                    if (details := await self._repo_api(repo).get("", wire.RepositoryJson)).access.pull:
                        found[RepoRef(self.site, details.full_name)] = str(details.id)

        await asyncio.gather(*map(ask, repos))
        return found

    def _probes(self, repo: RepoRef, me: User) -> Probes:
        yield "Post comments", self._repo_api(repo).probe_write("/issues/0/comments", {}, self.TO_COMMENT)
        yield "Post reviews", self._repo_api(repo).probe_write("/pulls/0/reviews", {}, self.TO_REVIEW)
        yield "Set commit statuses", self._require_push(repo)
        yield "Tell who may write", self._require_known_writers(repo)

    async def _require_push(self, repo: RepoRef) -> None:
        if not (await self._access(repo)).push:
            raise Forbidden(f"Give {(await self.me()).login} write access to {repo.name}.")


connect: Callable[[Connection], BaseForge] = Gitea
