"""Commit statuses, which GitLab keeps as jobs of a pipeline."""

from contextlib import suppress
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Rejected
from nitless.core.pulls import CheckOutcome, RepoRef
from nitless.forges.base import CHECK_NAME, status_line
from nitless.forges.gitlab.base import GitLabBase

# A status cannot share its name with a job of the pipeline. Our CI job is `nitless`.
STATUS_NAME = f"{CHECK_NAME}/review"


class _Status(Struct):
    pipeline_id: int | None = None


class Statuses(GitLabBase):
    """`Checks` on GitLab."""

    STATUS_STATES: ClassVar = {"success": "success", "neutral": "skipped", "failure": "failed"}

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        """The handle names the pipeline, since GitLab would otherwise close the status in the newest one."""
        pull = self._pull_at(repo, commit)
        pipeline = self._head_pipelines.get(pull.ref) if pull else None
        if pipeline and pipeline.is_on_merged_result:
            commit = pipeline.sha  # A status on the head would start another pipeline, which hides this one.
        number = pipeline.id if pipeline and pipeline.sha == commit else None
        if str(number) == self._own_pipeline:
            # Set no pending status: our CI job already holds up this pipeline, and if the job were killed, the status
            # would hold it up for good.
            return f"{commit}:{number}"
        with suppress(Rejected):  # It is pending already.
            number = (await self._set_status(repo, f"{commit}:{number or ''}", "pending", "Reviewing")).pipeline_id
        return f"{commit}:{number or ''}"

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        state = self._status_state(outcome)
        try:
            await self._set_status(repo, handle, state, outcome.title)
        except Rejected:
            if state != "skipped":  # An older GitLab has no such state.
                raise
            await self._set_status(repo, handle, "canceled", outcome.title)

    async def _set_status(self, repo: RepoRef, handle: str, state: str, title: str) -> _Status:
        commit, _, pipeline = handle.partition(":")
        status: dict[str, object] = {"state": state, "name": STATUS_NAME, "description": status_line(title)}
        status |= {"pipeline_id": int(pipeline)} if pipeline else {}
        api = replace(self._repo_api(repo), retry_statuses=(408, 409))  # Another status of the commit is being set.
        return await api.post(f"/statuses/{commit}", status, _Status, needs=self.TO_WRITE, repeatable=True)
