"""Carry out the commands that need no model and no session, such as `/nitless:pause` and `/nitless:remember`."""

import zlib
from typing import ClassVar

from nitless.core import events
from nitless.core.errors import UsageError
from nitless.learn.remembered import remembered_rule
from nitless.policy.commands import PULL_COMMANDS, Command
from nitless.policy.triggers import RepoConfig
from nitless.publish.commands import ALL_OR_ONE, HELP, SESSION_HELP, run_command
from nitless.publish.markdown import blocks
from nitless.publish.pull_reader import marker_keys
from nitless.publish.sanitise import line, prose
from nitless.publish.writes import post_answer
from nitless.service.job import Job, partition_of
from nitless.service.notices import PostNotice
from nitless.service.requests import acknowledge, answer, parse_request, why_request_ignored
from nitless.service.reviews.admission import queue_review
from nitless.service.reviews.job import ReviewJob
from nitless.service.reviews.unreviewed_checks import pull_review_of, using_cache, why_refused
from nitless.service.sessions.review_threads import find_thread
from nitless.service.state import Service
from nitless.store import audit, remembered
from nitless.store.event_log import Decision, StoredEvent

NAMES = ("accept", "pause", "resume", "resolve", "describe", "remember", "help")
_AUDITED = {
    "accept": ("accepted", "the unread code of"),
    "pause": ("paused", "the reviews of"),
    "resume": ("resumed", "the reviews of"),
    "resolve": ("resolved", "the findings of"),
}


async def consider_command(service: Service, stored: StoredEvent, repo_config: RepoConfig) -> Decision | None:
    """An edited comment never counts, since someone else may have edited it."""
    event, forge = stored.event, service.forge(stored.site)
    if isinstance(event, events.Commented) and event.action == "created":
        comment, text, url = event.comment, event.comment.body, event.comment.url
    elif isinstance(event, events.ReviewSubmitted):
        comment, text, url = None, event.body, event.url
    else:
        return None
    me = await forge.me()
    command = await parse_request(text, me.login)
    if not (isinstance(command, Command) and command.name in NAMES):
        return None
    if command.name in PULL_COMMANDS and not event.topic.is_pull:
        return None
    if ignored := await why_request_ignored(service, stored.id, event, repo_config, me):
        return ignored
    if not repo_config.policy.post:
        return Decision("not_posting", "`post` is off for this repository.", is_request=True)
    if command.name == "resolve" and isinstance(event, events.Commented) and await find_thread(forge, event):
        # In a thread, they may mean only that finding.
        await answer(service, stored.id, event, repo_config, ALL_OR_ONE)
        return Decision("misplaced_command", ALL_OR_ONE, is_request=True)
    job = RunCommand(
        name=f"{command.name}-{stored.id:012}",
        lane=partition_of(event.topic),
        topic=event.topic,
        login=event.actor.login,
        commit=command.commit,
        asked_at=stored.received_at,
        command=command,
        event_id=stored.id,
        url=url or event.topic.url,
    )
    await service.enqueue(job)
    if comment:
        await acknowledge(service, event, comment, repo_config)
    return Decision(f"{command.name}_queued", acted=True, is_request=True)


class RunCommand(Job, frozen=True, kw_only=True, tag="accept_unread"):
    """Carries out one command. It shares the reviews' partition, since both edit the status comment."""

    queue: ClassVar[str] = ReviewJob.queue
    topic: events.Topic
    login: str
    commit: str
    asked_at: float
    command: Command | None = None  # None in a job that an earlier release queued, which is always `accept`.
    event_id: int = 0
    url: str = ""

    async def run(self, service: Service) -> None:
        repo, command = self.topic.repo, self.command or Command("accept", self.commit)
        repo_config = await service.repo_config(repo)
        if command.name == "help":
            text = blocks(HELP, SESSION_HELP if repo_config.policy.sessions else "")
        elif command.name == "remember":
            text = await self._remember(service, repo_config, command.argument)
        else:
            text = await self._run_on_pull(service, repo_config, command)
        if text:
            keys = marker_keys(service.runtime(repo_config), service.marker_secret(repo.site))
            name = f"{self.name} {zlib.crc32(str(self.asked_at).encode()):x}"  # A restored database reuses job names.
            await post_answer(service.forge(repo.site), self.topic, text, name=name, keys=keys)

    async def give_up(self, service: Service, why: str) -> None:
        text = f"`/nitless:{self.command.name if self.command else 'accept'}` failed. {why}"
        await service.enqueue(
            PostNotice(name=f"{self.name}-refused", lane=partition_of(self.topic), topic=self.topic, text=text)
        )

    async def _run_on_pull(self, service: Service, repo_config: RepoConfig, command: Command) -> str:
        repo = self.topic.repo
        pull = await service.forge(repo.site).pull(self.topic.pull)
        async with using_cache(service, repo):
            result = await run_command(pull_review_of(service, repo_config, pull), command, self.login, self.asked_at)
        if command.name in _AUDITED and not result.is_refused:
            action, what = _AUDITED[command.name]
            detail = f"{what} #{self.topic.number} at {pull.head[:10]}"
            await service.store.write(audit.note, self.login, action, detail, repo)
        if result.needs_review:
            if skip := await why_refused(service, repo_config, pull):
                done = "Resumed" if command.name == "resume" else "Resolved"
                return prose(f"{done}, but no review was started. {skip.message}")
            await service.store.write(
                queue_review, service.queue, service.metrics, self.event_id, pull, self.login, again=True
            )
        return result.answer

    async def _remember(self, service: Service, repo_config: RepoConfig, text: str) -> str:
        try:
            rule = remembered_rule(text, repo_config.settings)
        except UsageError as error:
            return prose(f"Nothing was remembered. {error}")
        if not await service.store.write(remembered.add, self.topic.repo, rule, self.login, self.url):
            return (
                f"Nothing was remembered, since this repository has {remembered.MAX_PER_REPOSITORY} such rules. "
                "Move them to `.nitless.toml` with `nitless learn`, and delete them in the web app."
            )
        await service.store.write(audit.note, self.login, "added", f"the rule {rule.name}", self.topic.repo)
        return (
            f"Remembered for this repository, from the next review on:\n\n> {line(rule.text)}\n\n"
            "The web app lists it under Rules, where it can be deleted."
        )
