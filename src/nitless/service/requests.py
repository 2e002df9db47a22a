"""Steps shared by commands and mentions: parse the comment, check access and the hourly limit, and reply."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from nitless.core.errors import ForgeError
from nitless.core.events import TopicEvent
from nitless.core.pulls import Comment, User
from nitless.policy.commands import Command, Mention, parse_comment
from nitless.policy.triggers import OUT_OF_SCOPE, RepoConfig, is_me
from nitless.service.job import partition_of
from nitless.service.notices import PostNotice
from nitless.service.state import Service
from nitless.store import event_log
from nitless.store.event_log import Decision

log = logging.getLogger(__name__)

HOUR = 3600
TOO_MANY = "too_many_requests"
_PARSER = ThreadPoolExecutor(1)  # More threads would be no faster, and would crowd out the event loop.


async def parse_request(text: str, bot_login: str) -> Command | Mention | None:
    """Anyone can write a comment that takes a second to parse, so that is done off the event loop."""
    return await asyncio.get_running_loop().run_in_executor(_PARSER, parse_comment, text, bot_login)


async def why_request_ignored(
    service: Service, event_id: int, event: TopicEvent, repo_config: RepoConfig, me: User
) -> Decision | None:
    """Why a request is ignored, or None if the actor may ask now. Strangers and bots get no answer of any kind."""
    repo, login = event.topic.repo, event.actor.login
    if not repo_config.in_scope:
        return Decision(OUT_OF_SCOPE.code, OUT_OF_SCOPE.message)
    if event.actor.is_bot or is_me(event.actor, me):
        return Decision("bot_request", "Bots cannot make requests.")
    if not await service.access(repo, repo_config).is_trigger_user(login):
        by_list = repo_config.settings.allowed_users is not None
        lacks = "is not in `allowed_users`" if by_list else "cannot write to the repository"
        return Decision("user_not_allowed", f"{login} {lacks}.")
    counts = await service.store.read(event_log.requests_since, repo.site, login, time.time() - HOUR)
    was_warned, limit = counts.pop(TOO_MANY, 0), repo_config.policy.commands_per_hour
    if sum(counts.values()) < limit:
        return None
    detail = f"{login} has reached the limit of `commands_per_hour`, which is {limit}. Ask again later."
    if not was_warned:
        await answer(service, event_id, event, repo_config, detail)
    return Decision(TOO_MANY, detail, is_request=True)


async def answer(service: Service, event_id: int, event: TopicEvent, repo_config: RepoConfig, text: str) -> None:
    if repo_config.policy.post:
        await service.enqueue(
            PostNotice(name=f"answer-{event_id}", lane=partition_of(event.topic), topic=event.topic, text=text)
        )


async def acknowledge(service: Service, event: TopicEvent, comment: Comment | None, repo_config: RepoConfig) -> None:
    try:
        if repo_config.policy.post:
            await service.forge(event.topic.repo.site).react(event.topic, comment)
    except ForgeError as error:  # A lost reaction must not stop the work.
        log.warning("reaction failed", extra={"topic": event.topic.url, "error": str(error)})
