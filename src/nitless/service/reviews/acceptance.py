"""`/nitless:accept`: a trigger user lets one head pass the check although some of its code went unread."""

from typing import ClassVar

from nitless.core import events
from nitless.policy.commands import Command
from nitless.policy.triggers import RepoConfig
from nitless.publish.pull_review import PullReview
from nitless.service.job import Job, partition_of
from nitless.service.notices import PostNotice
from nitless.service.requests import acknowledge, parse_request, why_request_ignored
from nitless.service.reviews.job import ReviewJob
from nitless.service.state import Service
from nitless.store import audit
from nitless.store.event_log import Decision, StoredEvent


async def consider_acceptance(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    """An edited comment never counts, since someone else may have edited it."""
    event = stored.event
    if not (isinstance(event, events.Commented) and event.action == "created" and event.topic.is_pull):
        return None
    me = await service.forge(stored.site).me()
    command = await parse_request(event.comment.body, me.login)
    if not (isinstance(command, Command) and command.name == "accept"):
        return None
    if ignored := await why_request_ignored(service, stored.id, event, repo_config, me):
        return ignored
    if not repo_config.policy.post:
        return Decision("not_posting", "`post` is off for this repository.", is_request=True)
    job = AcceptUnread(
        name=f"accept-{stored.id}",
        lane=partition_of(event.topic),
        topic=event.topic,
        login=event.actor.login,
        commit=command.commit,
        asked_at=stored.received_at,
    )
    await service.enqueue(job)
    await acknowledge(service, event, event.comment, repo_config)
    return Decision("accept_queued", acted=True, is_request=True)


class AcceptUnread(Job, frozen=True, kw_only=True, tag="accept_unread"):
    """Carries out `/nitless:accept`. It shares the reviews' partition, since both edit the status comment."""

    queue: ClassVar[str] = ReviewJob.queue
    topic: events.Topic
    login: str
    commit: str
    asked_at: float

    async def run(self, service: Service) -> None:
        repo, forge = self.topic.repo, service.forge(self.topic.repo.site)
        pull, runtime = await forge.pull(self.topic.pull), service.runtime(await service.repo_config(repo))
        pull_review = PullReview(forge, pull, runtime, service.marker_secret(repo.site))
        if why := await pull_review.accept(self.login, self.commit, self.asked_at):
            await self.give_up(service, why)
            return
        what = f"the unread code of #{self.topic.number} at {pull.head[:10]}"
        await service.store.write(audit.note, self.login, "accepted", what, repo)

    async def give_up(self, service: Service, why: str) -> None:
        text = f"Nothing was accepted. {why}"
        await service.enqueue(
            PostNotice(name=f"{self.name}-refused", lane=partition_of(self.topic), topic=self.topic, text=text)
        )
