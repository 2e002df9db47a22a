"""Keep the web app's figures up to date."""

import asyncio
from contextlib import suppress
from typing import ClassVar

from nitless.core.errors import Forbidden, NotFound
from nitless.core.events import PullClosed
from nitless.core.pulls import PullRef
from nitless.policy.triggers import RepoConfig
from nitless.publish.pull_reader import PullReader
from nitless.service.job import Job
from nitless.service.state import Service
from nitless.store import findings, sign_ins, stats
from nitless.store.event_log import StoredEvent

AGGREGATE_SECONDS = 600


class ReadFindings(Job, frozen=True, kw_only=True, tag="read_findings"):
    """Reads the state of a pull request's findings, where no new status comment will report it.

    It shares the reviews' partition, so that it cannot overwrite what a review has just recorded.
    """

    queue: ClassVar[str] = "reviews"
    ref: PullRef

    async def run(self, service: Service) -> None:
        site, repo_config = self.ref.repo.site, await service.repo_config(self.ref.repo)
        if repo_config.in_scope and repo_config.policy.post:
            with suppress(Forbidden, NotFound):
                forge, runtime = service.forge(site), service.runtime(repo_config)
                reader = PullReader(forge, await forge.pull(self.ref), runtime, service.marker_secret(site))
                await service.store.write(findings.note_posted, self.ref, (await reader.record()).history.posted)


async def read_findings_later(service: Service, ref: PullRef, cause: str) -> None:
    records = await service.store.read(findings.of_pull, ref)
    if records:
        await service.enqueue(ReadFindings(name=f"{cause}-findings", lane=str(ref), ref=ref))


async def read_findings_at_close(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> None:
    """Some dismissals, such as a thumbs-down, send no event."""
    if isinstance(stored.event, PullClosed):
        await read_findings_later(service, stored.event.topic.pull, f"event-{stored.id}")


async def aggregate_stats_loop(service: Service) -> None:
    """Every `AGGREGATE_SECONDS`, updates the figures and also deletes expired sign-ins."""
    while True:
        await service.store.write(stats.aggregate, service.settings.retention_days)
        await service.store.write(sign_ins.forget_expired)
        await asyncio.sleep(AGGREGATE_SECONDS)
