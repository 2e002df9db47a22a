"""GitLab keeps a status in one pipeline, and a merge depends only on the newest. So each new one gets the check."""

from contextlib import suppress
from typing import ClassVar

import sqlalchemy as sa

from nitless.core.errors import NotFound
from nitless.core.events import CiStarted
from nitless.core.pulls import PullRef
from nitless.policy.triggers import RepoConfig, same_commit
from nitless.publish.check import stopped_outcome
from nitless.publish.pull_review import PullReview
from nitless.service.job import Job
from nitless.service.reviews.early_checks import note_opened, open_early
from nitless.service.reviews.job import ReviewJob
from nitless.service.reviews.unreviewed_checks import pull_review_of, using_cache
from nitless.service.state import Service
from nitless.store import reviews
from nitless.store.event_log import Decision, StoredEvent, events
from nitless.store.schema import of_repo


class RepeatCheck(Job, frozen=True, kw_only=True, tag="repeat_check"):
    """Sets a pull request's check as it stands. It shares the reviews' partition, so it waits for one under way."""

    queue: ClassVar[str] = ReviewJob.queue
    ref: PullRef

    async def run(self, service: Service) -> None:
        pull = await service.forge(self.ref.repo.site).pull(self.ref)
        last = await service.store.read(reviews.latest, reviews.of_pull(self.ref))
        state = last.state if last and same_commit(last.head, pull.head) else None
        if not pull.is_open or state in ("queued", "running"):  # That review will set the check.
            return
        review = pull_review_of(service, await service.repo_config(self.ref.repo), pull)
        async with using_cache(service, self.ref.repo):
            is_unfinished = state in ("waiting", "failed", "cancelled") and not await _is_accepted(review)
            is_shown = not is_unfinished and await review.refresh() is not None
            if state and not is_shown:  # `_hold` made the check pending, so it must be closed even with no result.
                fail_on = await review.fail_on()
                stopped = await review.keep_broken_check(stopped_outcome("The last review did not finish", fail_on))
                await review.close_shared_check(await review.open_check(), stopped, fail_on)


async def on_ci_started(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    event, policy = stored.event, repo_config.policy
    if not (isinstance(event, CiStarted) and repo_config.in_scope and policy.post and policy.mode != "off"):
        return None
    numbers = event.pulls or await service.store.read(_pulls_at, event)
    for ref in (PullRef(event.repo, number) for number in numbers):
        await _hold(service, ref)
        await service.enqueue(RepeatCheck(name=f"repeat-check-{stored.id}-{ref.number}", lane=str(ref), ref=ref))
    return Decision("check_refreshed", "A new pipeline started.", acted=True) if numbers else None


async def _hold(service: Service, ref: PullRef) -> None:
    """The pipeline must not pass while `RepeatCheck` waits for a review to end, or for a free worker."""
    if last := await service.store.read(reviews.latest, reviews.of_pull(ref)):
        forge = service.forge(ref.repo.site)
        with suppress(NotFound):
            if (pull := await forge.pull(ref)).is_open and same_commit(last.head, pull.head):
                await open_early(forge, pull)
                await service.store.write(note_opened, ref)


async def _is_accepted(review: PullReview) -> bool:
    checked = (await review.record()).state.checked
    return bool(checked and checked.covers(review.pull) and checked.accepted_by)


def _pulls_at(db: sa.Connection, event: CiStarted) -> tuple[int, ...]:
    """A branch's pipeline may name no merge request."""
    found = (
        sa.select(table.c.number).where(of_repo(table, event.repo), table.c.head == event.commit)
        for table in (reviews.reviews, events)
    )
    return tuple(db.scalars(sa.union(*found)))
