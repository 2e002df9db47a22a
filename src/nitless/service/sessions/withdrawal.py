"""Close a finding that a session's agent has withdrawn."""

import asyncio
from typing import ClassVar

from nitless.core.pulls import PullRef
from nitless.publish.pull_review import PullReview
from nitless.publish.replies import withdraw
from nitless.service.job import Job
from nitless.service.state import Service


class WithdrawFinding(Job, frozen=True, kw_only=True, tag="withdraw_finding"):
    """Closes the finding that begins `thread`, which the agent withdrew when `login` disputed it."""

    queue: ClassVar[str] = "reviews"  # It edits the status comment, so it must not run beside a review.
    ref: PullRef
    thread: str
    login: str

    async def run(self, service: Service) -> None:
        repo, forge = self.ref.repo, service.forge(self.ref.repo.site)
        runtime = service.runtime(await service.repo_config(repo))
        review = PullReview(forge, await forge.pull(self.ref), runtime, service.marker_secret(repo.site))
        placed = await forge.inline_comments(self.ref)
        in_thread = {comment.id for comment, place in placed if place.first_comment_id == self.thread}
        for entry in (await review.record()).entries:
            if entry.thread and entry.thread.first.id in in_thread:
                await withdraw(review, entry, self.login, "The agent withdrew it.")
                with service.caches.using(repo):
                    await review.refresh()
        if not service.settings.retain_code:
            await asyncio.to_thread(service.caches.drop, repo)
