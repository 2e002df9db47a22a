"""Check runs, which only an App or Actions may make, and commit statuses for other tokens."""

import secrets
from contextlib import suppress
from typing import ClassVar

from msgspec import Struct

from nitless.core.errors import Forbidden, WriteUnconfirmed
from nitless.core.pulls import CheckOutcome, RepoRef
from nitless.core.text import clip
from nitless.forges.base import CHECK_NAME
from nitless.forges.github.base import FULL_PAGES, GitHubBase

MAX_SUMMARY_BYTES = 65_535


class _Run(Struct):
    id: int
    external_id: str | None = None


class _Runs(Struct):
    check_runs: list[_Run]


class GitHubChecks(GitHubBase):
    """`Checks` on GitHub."""

    # A commit status has no neutral state, and unread code must not look as if it passed.
    STATUS_STATES: ClassVar = {"pending": "pending", "success": "success", "neutral": "error", "failure": "failure"}

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        if (await self.me()).is_bot:
            with suppress(Forbidden):
                return f"run:{await self._start_run(repo, commit)}"
        return f"status:{await super().open_check(repo, commit)}"

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        kind, _, key = handle.partition(":")
        if kind == "status":
            await super().close_check(repo, key, outcome)
            return
        summary = (outcome.details or outcome.title).encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore")
        result = {"conclusion": outcome.conclusion, "output": {"title": clip(outcome.title, 255), "summary": summary}}
        await self._repo_api(repo).send("PATCH", f"/check-runs/{key}", result, needs="`checks: write`")

    async def _start_run(self, repo: RepoRef, commit: str) -> int:
        api, tag = self._repo_api(repo), secrets.token_hex(8)
        run = {"name": CHECK_NAME, "head_sha": commit, "status": "in_progress", "external_id": tag}
        with suppress(WriteUnconfirmed):
            return (await api.post("/check-runs", run, _Run, needs="`checks: write`")).id
        # The run may have been created. Find it, or it would stay in progress for ever.
        query: dict[str, str | int] = {"check_name": CHECK_NAME, "filter": "all", **FULL_PAGES}
        for made in (await api.get(f"/commits/{commit}/check-runs", _Runs, query)).check_runs:
            if made.external_id == tag:
                return made.id
        return (await api.post("/check-runs", run, _Run, needs="`checks: write`")).id
