"""Gitea as a `Forge`."""

from urllib.parse import quote

from nitless.core.errors import Forbidden
from nitless.core.pulls import Capabilities, CheckOutcome, Diagnosis, RepoRef
from nitless.forges.conclusions import conclusion_of
from nitless.forges.diagnosis import diagnose_call, probe_write_permission
from nitless.forges.gitea.access import GiteaAccess
from nitless.forges.gitea.contributing import GiteaContributing
from nitless.forges.gitea.inbox import GiteaInbox
from nitless.forges.githublike import wire
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge, Inbox

STATES = {"success": "success", "neutral": "warning", "failure": "failure"}


class Gitea(GiteaInbox, GiteaAccess, GiteaContributing):
    abilities = Capabilities(
        max_body=65_536,
        html=True,
        mermaid=True,
        ranges=False,
        suggestions=None,
        resolves_threads=False,
        verdicts_apart=True,
        names_threads=False,
        groups_comments=True,
    )
    minter = None

    @property
    def inbox(self) -> Inbox | None:
        return self

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str:
        # A rendered page has no line anchors.
        source = "?display=source" if path.lower().endswith((".md", ".markdown", ".csv")) else ""
        return f"{self.site}/{repo.name}/src/commit/{commit}/{quote(path, errors='surrogateescape')}{source}#L{line}"

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        await self._set_status(repo, commit, "pending", "Reviewing")
        return commit

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        await self._set_status(repo, handle, STATES[conclusion_of(outcome)], outcome.title)

    async def redeliver_failed(self, since: float) -> int | None:
        return None

    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        found = await self._diagnose_access(repo)
        if repo is None or any(each.problem for each in found):
            return found
        api = self._at(repo)
        return [
            *found,
            await diagnose_call(
                "Post comments", probe_write_permission(api, "/issues/0/comments", {}, self.TO_COMMENT)
            ),
            await diagnose_call("Post reviews", probe_write_permission(api, "/pulls/0/reviews", {}, self.TO_REVIEW)),
            await diagnose_call("Set commit statuses", self._require_push(repo)),
            await diagnose_call("Tell who may write", self._require_known_writers(repo)),
        ]

    async def _require_push(self, repo: RepoRef) -> None:
        permissions = (await self._at(repo).get("", wire.RepositoryJson)).permissions
        if not (permissions and permissions.push):
            raise Forbidden(f"Give {(await self.me()).login} write access to {repo.name}.")


def connect(connection: Connection) -> Forge:
    return Gitea(connection)
