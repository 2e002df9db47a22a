"""Poll a forge that cannot send webhooks: read the bot account's notifications, and store their events."""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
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
from nitless.service.events.reused_repo_names import note_all_ids
from nitless.service.state import Service

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_INTERVAL = 60
_CONFIG_CHECK_SECONDS = 5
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
            await asyncio.sleep(_CONFIG_CHECK_SECONDS)
    finally:
        for _, task in running.values():
            task.cancel()


async def _listen(service: Service, config: ForgeConfig) -> None:
    """Log the bot's identity on this forge. With no webhook secret, then poll until the token is refused."""
    forge, site = service.forge(config.site), config.site
    inbox = None if config.webhook_secret or not service.settings.poll_seconds else forge.inbox
    problem = "cannot tell whose token this is"
    try:
        account = await _with_retries(service, site, inbox.account if inbox else forge.me)
        poller = Poller(service, site, inbox, account) if inbox else None
        await _with_retries(
            service, site, lambda: _log_identity(service, config, account, is_polled=poller is not None)
        )
        if poller:
            with suppress(NitlessError):  # Optional: notifications and sweeps record the ids too.
                await note_all_ids(service, site)
        problem = "cannot read notifications"
        while poller:
            await _with_retries(service, site, poller.poll)
            await asyncio.sleep(poller.interval)
    except (Forbidden, NotFound) as error:
        log.error(f"{problem}, so not polling" if inbox else problem, extra={"site": site, "error": str(error)})


async def _with_retries(service: Service, site: str, call: Callable[[], Awaitable[T]]) -> T:
    """Retry after any failure except Forbidden and NotFound."""
    while True:
        wait: float = service.settings.poll_seconds or DEFAULT_INTERVAL
        try:
            return await call()
        except (Forbidden, NotFound):
            raise
        except RateLimited as limit:
            wait = max(wait, limit.retry_after)
        except NitlessError as error:
            log.warning("a forge request failed; retrying", extra={"site": site, "error": str(error)})
        await asyncio.sleep(wait)


async def _log_identity(service: Service, config: ForgeConfig, account: User, *, is_polled: bool) -> None:
    repo_config = await service.repo_config(RepoRef(config.site, ""))
    fields, allowed = {"site": config.site, "account": account.login}, repo_config.settings.allowed_users
    if is_polled or config.webhook_secret:
        how = {"trigger_users": _WRITERS if allowed is None else allowed, "by": "polling" if is_polled else "webhook"}
        log.info(f"listening on {KINDS[config.kind].title}", extra={**fields, **how})
    if repo_config.policy.sessions and not service.forge(config.site).token_issuer:
        log.warning(
            "sessions use the bot account's own token, which reaches all that the account can; "
            "the broker limits them to reading their repository",
            extra=fields,
        )


class Poller:
    """A reader of one forge's notifications. It ignores whatever happened before it was created."""

    def __init__(self, service: Service, site: str, inbox: Inbox, account: User) -> None:
        self._service, self._site, self._inbox, self.account = service, site, inbox, account
        self._since = time.time()

    @property
    def interval(self) -> float:
        """The configured interval, unless the forge is under load and asks for a longer one than usual."""
        configured, requested = self._service.settings.poll_seconds, self._inbox.interval
        return max(configured, requested) if requested > DEFAULT_INTERVAL else configured

    async def poll(self) -> None:
        if not (await self._service.repo_config(RepoRef(self._site, ""))).policy.has_scope:
            return  # The token may be a person's own, so leave their notifications unread.
        for notification in await self._inbox.unread():
            try:
                await self._handle(notification)
            except RateLimited:
                raise
            except ForgeError as error:  # It stays unread, and the others get their turn.
                log.warning("a notification could not be handled", extra={"site": self._site, "error": str(error)})

    async def _handle(self, notification: Notification) -> None:
        repo = notification.topic.repo
        repo_config = await self._service.repo_config(repo)
        is_wanted = repo_config.in_scope or any(
            names_repository(each, repo) for each in repo_config.of(SessionSettings).automations
        )
        if is_wanted:
            await self._store_events(notification)
        await self._inbox.mark_read(notification)
        if is_wanted:  # Read it again, since marking it read also covers comments made a moment ago.
            await self._store_events(notification)

    async def _store_events(self, notification: Notification) -> None:
        service, topic, seen = self._service, notification.topic, Counter[str]()
        me = await service.forge(self._site).me()
        try:
            found = await self._inbox.events(notification, self._since)
        except NotFound:
            return
        for event in found:
            seen[event.kind] += 1
            name = f"poll {self._since} {topic.repo.name} {topic.number} {event.kind} {seen[event.kind]}"
            addressed = event if is_me(self.account, me) else self._address_to_app(event, me)
            delivery = events.WebhookDelivery(name, addressed, repo_id=notification.repo_id)
            await service.store.write(store_delivery, service, self._site, delivery)

    def _address_to_app(self, event: events.Event, me: User) -> events.Event:
        """Rewrite mentions of the polled account to name the App, which does the work."""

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
