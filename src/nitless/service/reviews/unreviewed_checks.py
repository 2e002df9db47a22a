"""Set the check where no review runs: for a filtered pull request, a merge queue, or a head no longer shared."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import ClassVar

from nitless.core import events
from nitless.core.errors import NotFound
from nitless.core.finding import Severity
from nitless.core.pulls import Pull, PullRef, RepoRef
from nitless.core.reason import Reason
from nitless.policy import triggers
from nitless.policy.triggers import OUT_OF_SCOPE, RepoConfig, same_commit
from nitless.publish.merge_queue import queue_outcome
from nitless.publish.pull_review import PullReview
from nitless.publish.shared_head import siblings_of
from nitless.service.job import Job
from nitless.service.notices import SetCheck
from nitless.service.reviews.job import ReviewJob
from nitless.service.reviews.stats import read_findings_later
from nitless.service.state import Service
from nitless.store import reviews
from nitless.store.event_log import Decision, StoredEvent
from nitless.store.schema import of_repo

DONE = ("complete", "partial", "skipped")  # The states of a review that posted its result.


class ShowSkip(Job, frozen=True, kw_only=True, tag="show_skip"):
    """Sets the check of a pull request that gets no review. It edits the status comment, as a review does."""

    queue: ClassVar[str] = ReviewJob.queue
    ref: PullRef
    head: str
    reason: str

    async def run(self, service: Service) -> None:
        repo, row = self.ref.repo, reviews.reviews.c
        forge = service.forge(repo.site)
        pull = await forge.pull(self.ref)
        if not (pull.is_open and same_commit(pull.head, self.head)):
            return
        # Another pull request's review of the same change counts, unless this one can merge without its check.
        where = of_repo(reviews.reviews, repo) if forge.capabilities.awaits_checks else reviews.of_pull(self.ref)
        same_change = (where, row.head == pull.head, row.base_branch == pull.base_branch)
        if not await service.store.read(reviews.latest, *same_change):
            async with using_cache(service, repo):
                review, reason = (
                    pull_review_of(service, await service.repo_config(repo), pull),
                    Reason.parse(self.reason),
                )
                if reason.code in triggers.FILTERED or (not pull.is_draft and await review.fail_on()):
                    await review.skip(reason)


class RefreshCheck(Job, frozen=True, kw_only=True, tag="refresh_check"):
    """Shows a pull request's result again: after a dismissal, or when another one with its head has closed."""

    queue: ClassVar[str] = ReviewJob.queue
    ref: PullRef

    async def run(self, service: Service) -> None:
        pull = await service.forge(self.ref.repo.site).pull(self.ref)
        last = await service.store.read(reviews.latest, reviews.of_pull(self.ref))
        # A review that is under way, failed or was cancelled has set the check, but not the status comment.
        is_unsettled = last and same_commit(last.head, pull.head) and last.state not in DONE
        if pull.is_open and not is_unsettled:
            async with using_cache(service, self.ref.repo):
                if await pull_review_of(service, await service.repo_config(self.ref.repo), pull).refresh():
                    return
        await read_findings_later(service, self.ref, self.name)


async def on_pull_closed(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, forge = stored.event, service.forge(stored.site)
    if not (isinstance(event, events.PullClosed) and repo_config.in_scope and repo_config.policy.post):
        return None
    siblings = []
    with suppress(NotFound):
        siblings = await siblings_of(forge, await forge.pull(event.topic.pull))
    for other in siblings:
        name = f"refresh-{stored.id}-{other.ref.number}"
        await service.enqueue(RefreshCheck(name=name, lane=str(other.ref), ref=other.ref))
    return Decision("check_refreshed", "Another pull request has the same head.", acted=True) if siblings else None


async def on_merge_queued(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, forge = stored.event, service.forge(stored.site)
    if not isinstance(event, events.MergeQueued):
        return None
    if not repo_config.in_scope:
        return Decision(OUT_OF_SCOPE.code, OUT_OF_SCOPE.message)
    if not repo_config.policy.post:
        return Decision("not_posting", "`post` is off for this repository.")
    review_of = partial(pull_review_of, service, repo_config)
    async with using_cache(service, event.repo):
        outcome = await queue_outcome(forge, event.repo, event.number, repo_config.settings.fail_on, review_of)
    name = f"merge-queue-{stored.id}"
    await service.enqueue(
        SetCheck(
            name=name, lane=name, repo=event.repo, commit=event.commit, outcome=outcome, base_branch=event.base_branch
        )
    )
    return Decision("merge_queue", "The commit gets its pull request's check, with no review.", acted=True)


async def why_refused(service: Service, repo_config: RepoConfig, pull: Pull) -> Reason | None:
    """Under `fail_on` a request overrides every filter, since a filtered pull request fails its check."""
    skip = triggers.why_refused(pull, repo_config.policy)
    return None if skip and skip.code in triggers.FILTERED and await fail_on_of(service, repo_config, pull) else skip


async def fail_on_of(service: Service, repo_config: RepoConfig, pull: Pull) -> Severity | None:
    async with using_cache(service, pull.ref.repo):
        return await pull_review_of(service, repo_config, pull).fail_on()


def pull_review_of(service: Service, repo_config: RepoConfig, pull: Pull) -> PullReview:
    site = pull.ref.repo.site
    return PullReview(service.forge(site), pull, service.runtime(repo_config), service.marker_secret(site))


@asynccontextmanager
async def using_cache(service: Service, repo: RepoRef) -> AsyncIterator[None]:
    """Reading `fail_on` from the default branch fetches the repository."""
    try:
        with service.caches.using(repo):
            yield
    finally:
        if not service.settings.retain_code:
            await asyncio.to_thread(service.caches.drop, repo)
