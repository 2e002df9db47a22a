"""Whether a GitHub token or App may do what reviews need."""

import secrets

from nitless.core.errors import Forbidden
from nitless.core.pulls import Diagnosis, RepoRef
from nitless.forges.diagnosis import diagnose_call, probe_write_permission
from nitless.forges.github.base import GitHubBase

NO_COMMIT = "0" * 40


class GitHubDoctor(GitHubBase):
    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        found = await self._diagnose_access(repo)
        if repo is None or any(each.problem for each in found):
            return found
        # GitHub shows nobody the permissions of a fine-grained token, so every kind is tried instead.
        api, nowhere = self._at(repo), secrets.token_hex(16)
        no_pull = {"title": "nitless doctor", "head": nowhere, "base": nowhere}
        found.append(
            await diagnose_call(
                "Post reviews and comments", probe_write_permission(api, "/pulls", no_pull, self.TO_REVIEW)
            )
        )
        if (await self.me()).is_bot:
            checking = probe_write_permission(
                api, "/check-runs", {"name": "nitless", "head_sha": NO_COMMIT}, "`checks: write`"
            )
        else:
            checking = probe_write_permission(api, f"/statuses/{NO_COMMIT}", {"state": "pending"}, "`statuses: write`")
        found.append(await diagnose_call("Show a check", checking))
        found.append(await diagnose_call("Tell who may write", self.can_write(repo, (await self.me()).login)))
        if self.minter:
            found.append(await diagnose_call("Hear of pull requests and comments", self._require_events(repo)))
        return found

    async def _require_events(self, repo: RepoRef) -> None:
        assert self.minter
        events = (await self.minter.installation(repo)).events
        if missing := [name for name in ("pull_request", "issue_comment") if name not in events]:
            raise Forbidden(f"Subscribe to {' and '.join(missing)} under Permissions & events in the App's settings.")
