"""Hear a forge that cannot reach us: read the bot account's notifications, and take in what they point to."""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from nitless.config.sessions import SessionSettings
from nitless.core import events
from nitless.core.errors import Forbidden, ForgeError, NitlessError, NotFound, RateLimited
from nitless.core.pulls import RepoRef, User
from nitless.forges.kinds import KINDS
from nitless.forges.protocols import Inbox, Notification
from nitless.policy.automations import names_repository
from nitless.policy.triggers import is_me
from nitless.service.config import ForgeConfig
from nitless.service.events.intake import store_delivery
from nitless.service.state import Service

log = logging.getLogger(__name__)

T = TypeVar("T")

USUAL_INTERVAL = 60
_LOOK_FOR_CHANGES_SECONDS = 5
_WRITERS = "everyone with write access"


async def forge_listeners_loop(service: Service) -> None:
    """One listener for each forge. A forge that is set up anew gets a new one."""
    running: dict[str, tuple[ForgeConfig, asyncio.Task[None]]] = {}
    try:
        while True:
            forges = service.config.forges
            for site in [site for site, (config, _) in running.items() if forges.get(site) != config]:
                running.pop(site)[1].cancel()
            for site in forges.keys() - running.keys():
                running[site] = forges[site], asyncio.create_task(_listen(service, forges[site]))
            for _, task in running.values():
                if task.done():
                    task.result()
            await asyncio.sleep(_LOOK_FOR_CHANGES_SECONDS)
    finally:
        for _, task in running.values():
            task.cancel()


async def _listen(service: Service, config: ForgeConfig) -> None:
    """Says who we are on this forge. With no webhook, it then polls for as long as the token lets it."""
    forge, site = service.forge(config.site), config.site
    inbox = None if config.webhook_secret or not service.settings.poll_seconds else forge.inbox
    trouble = "cannot tell whose token this is"
    try:
        account = await _patiently(service, site, inbox.account if inbox else forge.me)
        poller = Poller(service, site, inbox, account) if inbox else None
        await _patiently(service, site, lambda: _introduce(service, config, account, is_polled=poller is not None))
        trouble = "cannot read notifications"
        while poller:
            await _patiently(service, site, poller.poll)
            await asyncio.sleep(poller.interval)
    except (Forbidden, NotFound) as error:
        log.error(f"{trouble}, so not polling" if inbox else trouble, extra={"site": site, "error": str(error)})


async def _patiently(service: Service, site: str, ask: Callable[[], Awaitable[T]]) -> T:
    """Asks again after any failure but a refusal."""
    while True:
        wait: float = service.settings.poll_seconds or USUAL_INTERVAL
        try:
            return await ask()
        except (Forbidden, NotFound):
            raise
        except RateLimited as limit:
            wait = max(wait, limit.retry_after)
        except NitlessError as error:
            log.warning("the forge could not be asked", extra={"site": site, "error": str(error)})
        await asyncio.sleep(wait)


async def _introduce(service: Service, config: ForgeConfig, account: User, *, is_polled: bool) -> None:
    rules = await service.rules(RepoRef(config.site, ""))
    facts, allowed = {"site": config.site, "account": account.login}, rules.settings.allowed_users
    if is_polled or config.webhook_secret:
        how = {"trigger_users": _WRITERS if allowed is None else allowed, "by": "polling" if is_polled else "webhook"}
        log.info(f"listening on {KINDS[config.kind].title}", extra={**facts, **how})
    if rules.policy.sessions and not service.forge(config.site).minter:
        log.warning(
            "sessions use the bot account's own token, which reaches all that the account can; "
            "the broker limits them to reading their repository",
            extra=facts,
        )


class Poller:
    """Nothing that was said before it began is acted on."""

    def __init__(self, service: Service, site: str, inbox: Inbox, account: User) -> None:
        self._service, self._site, self._inbox, self.account = service, site, inbox, account
        self._since = time.time()

    @property
    def interval(self) -> float:
        """A forge that asks for more than the usual is under load, and is obeyed."""
        chosen, asked = self._service.settings.poll_seconds, self._inbox.interval
        return max(chosen, asked) if asked > USUAL_INTERVAL else chosen

    async def poll(self) -> None:
        if not (await self._service.rules(RepoRef(self._site, ""))).policy.has_scope:
            return  # It may be a person's own token, on a first try.
        for notice in await self._inbox.unread():
            try:
                await self._handle(notice)
            except RateLimited:
                raise
            except ForgeError as error:  # It stays unread, and the others get their turn.
                log.warning("a notification could not be handled", extra={"site": self._site, "error": str(error)})

    async def _handle(self, notice: Notification) -> None:
        repo = notice.topic.repo
        rules = await self._service.rules(repo)
        is_wanted = rules.in_scope or any(
            names_repository(each, repo) for each in rules.of(SessionSettings).automations
        )
        if is_wanted:
            await self._take_in(notice)
        await self._inbox.mark_read(notice)
        if is_wanted:  # Marking covers what was said a moment ago, too.
            await self._take_in(notice)

    async def _take_in(self, notice: Notification) -> None:
        service, topic, seen = self._service, notice.topic, Counter[str]()
        me = await service.forge(self._site).me()
        try:
            found = await self._inbox.events(notice, self._since)
        except NotFound:
            return
        for event in found:
            seen[event.kind] += 1
            name = f"poll {self._since} {topic.repo.name} {topic.number} {event.kind} {seen[event.kind]}"
            delivery = events.WebhookDelivery(name, event if is_me(self.account, me) else self._readdressed(event, me))
            await service.store.write(store_delivery, service, self._site, delivery)

    def _readdressed(self, event: events.Event, me: User) -> events.Event:
        """People name the account, while an App beside it does the work."""

        def text(body: str) -> str:
            return re.sub(rf"@{re.escape(self.account.login)}(?![\w-])", f"@{me.login}", body, flags=re.IGNORECASE)

        match event:
            case events.Commented():
                return replace(event, comment=replace(event.comment, body=text(event.comment.body)))
            case events.IssueOpened() | events.PullOpened() | events.ReviewSubmitted():
                return replace(event, body=text(event.body))
            case events.Assigned():
                return replace(event, assignees=tuple(me if is_me(u, self.account) else u for u in event.assignees))
            case events.ReviewRequested() if is_me(event.reviewer, self.account):
                return replace(event, reviewer=me)
        return event
