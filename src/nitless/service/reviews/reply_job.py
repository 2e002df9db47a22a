"""The job that answers a reply under a finding."""

from typing import ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core.pulls import PullRef
from nitless.publish.pull_review import PullReview
from nitless.publish.replies import ReplyAnswerer
from nitless.service.job import Job
from nitless.service.reviews.job import ReviewJob
from nitless.service.reviews.unreviewed_checks import using_cache
from nitless.service.runtime.cancellation import checking
from nitless.service.runtime.metering import SpendMeter, caps_of
from nitless.service.state import Service
from nitless.store import checkpoints, reviews, spend


class AnswerReply(Job, frozen=True, kw_only=True, tag="answer_reply"):
    """Answers one reply under a finding. It shares the reviews' partition, since both edit the status comment."""

    queue: ClassVar[str] = ReviewJob.queue
    ref: PullRef
    comment_id: str

    async def run(self, service: Service) -> None:
        repo_config = await service.repo_config(self.ref.repo)
        caps = caps_of(service.settings, repo_config)
        meter = SpendMeter(service.store, service.vault, service.metrics, self.name, self.ref.repo, caps)
        await meter.resume()
        runtime = replace(service.runtime(repo_config), new_model=meter.new_model)
        spent = await service.store.read(reviews.spent_on, self.ref)
        site = self.ref.repo.site
        forge = checking(service.forge(site), service.heartbeats.confirm)
        review = PullReview(forge, await forge.pull(self.ref), runtime, service.marker_secret(site))
        async with using_cache(service, self.ref.repo):
            await ReplyAnswerer(review, runtime, meter).answer(self.comment_id, spent)
        await service.store.write(self._finish)

    async def give_up(self, service: Service, why: str) -> None:
        await service.store.write(self._finish)

    def _finish(self, db: sa.Connection) -> None:
        spend.settle_lost(db, self.name)
        checkpoints.clear(db, self.name)
