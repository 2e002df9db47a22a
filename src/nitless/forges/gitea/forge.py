"""Gitea as a `Forge`."""

from urllib.parse import quote

from msgspec import Struct

from nitless.core.errors import Forbidden
from nitless.core.pulls import Abilities, CheckOutcome, Comment, Diagnosis, PullRef, RepoRef, User
from nitless.forges.diagnosis import may_write, tested
from nitless.forges.gitea.access import GiteaAccess
from nitless.forges.gitea.reviews import GiteaReviews
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge

STATES = {"success": "success", "neutral": "warning", "failure": "failure"}


class _TimelineEntry(Struct):
    type: str
    body: str = ""
    user: wire.User | None = None
    label: wire.Label | None = None


class Gitea(GiteaReviews, GiteaAccess):
    abilities = Abilities(
        max_body=65_536, html=True, mermaid=True, ranges=False, suggestions=None, resolves_threads=False
    )
    minter = None

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        source = "?display=source" if path.lower().endswith((".md", ".markdown", ".csv")) else ""
        return f"{self.site}/{repo.name}/src/commit/{commit}/{quote(path, errors='surrogateescape')}{source}#L{line}"

    async def comments(self, ref: PullRef) -> list[Comment]:
        """This list has no pages."""
        return [c.plain() for c in await self._at(ref.repo).get(f"/issues/{ref.number}/comments", list[wire.Comment])]

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        await self._set_status(repo, commit, "pending", "Reviewing")
        return commit

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        await self._set_status(repo, handle, STATES[outcome.conclusion], outcome.title)

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        adder = None
        # The timeline's total is only that of the page.
        path = f"/issues/{ref.number}/timeline"
        async for entry in self._each(self._at(ref.repo), path, list[_TimelineEntry], counted=False):
            if entry.type == "label" and entry.label and entry.label.name.lower() == label.lower():
                adder = wire.person(entry.user) if entry.body == "1" else None
        return adder

    async def redeliver_failed(self, since: float) -> int | None:
        return None

    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        found = await self._diagnose_access(repo)
        if repo is None or any(each.problem for each in found):
            return found
        api = self._at(repo)
        return [
            *found,
            await tested("Post comments", may_write(api, "/issues/0/comments", {}, self.TO_COMMENT)),
            await tested("Post reviews", may_write(api, "/pulls/0/reviews", {}, self.TO_REVIEW)),
            await tested("Set commit statuses", self._require_push(repo)),
            await tested("Tell who may write", self._require_known_writers(repo)),
        ]

    async def _require_push(self, repo: RepoRef) -> None:
        permissions = (await self._at(repo).get("", wire.Repository)).permissions
        if not (permissions and permissions.push):
            raise Forbidden(f"Give {(await self.me()).login} write access to {repo.name}.")


def connect(connection: Connection) -> Forge:
    return Gitea(connection)
