"""One worker at a time connects to each chat. It queues incoming messages, and posts the sessions' logs."""

import asyncio
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from nitless.chat.connect import connect
from nitless.chat.markdown import from_markdown
from nitless.chat.protocol import Chat, ChatLocation, ChatMisconfigured, ThreadGone
from nitless.config.chat import accounts_in, configured_platforms
from nitless.core.errors import describe_error
from nitless.net.retry import backoff
from nitless.service.chat.inbox import ChatInbox
from nitless.service.chat.outgoing import SessionThread
from nitless.service.chat.posting import ChatPoster
from nitless.service.state import Service
from nitless.store import chat as chat_store
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

POLL_SECONDS = 0.3
_STANDBY_SECONDS = 1
_LONG_RETRY_SECONDS = 300  # Discord resets the token of a bot that signs in 1,000 times in a day.
_HOUR = 3600
_MAX_PARALLEL_POSTS = 16


async def chat_bridge_loop(service: Service) -> None:
    async with asyncio.TaskGroup() as tasks:
        for platform in configured_platforms(service.config.values):
            tasks.create_task(ChatBridge(service, platform).run())
        await asyncio.Future()


class ChatBridge:
    """The connection to one chat platform, which reconnects after any failure."""

    def __init__(self, service: Service, platform: str) -> None:
        self._service, self._platform, self._inbox = service, platform, ChatInbox(service, platform)

    async def run(self) -> None:
        service, platform = self._service, self._platform
        enabled_at, failures = await self._claim_platform(), 0
        while True:
            began = time.monotonic()
            try:
                async with connect(platform, accounts_in(service.config.values)) as chat:
                    await _run_until_failure(
                        chat.listen(self._inbox.on_message, self._inbox.on_connected),
                        self._fill_gaps(chat),
                        self._post_updates(ChatPoster(service.store, service.heartbeats, platform, chat), enabled_at),
                    )
            except Exception as error:  # noqa: BLE001
                failures = 1 if time.monotonic() > began + _LONG_RETRY_SECONDS else failures + 1
                pause = _LONG_RETRY_SECONDS if isinstance(error, ChatMisconfigured) else backoff(min(failures, 10))
                log.error(
                    "chat is not connected",
                    extra={"chat": platform, "seconds": round(pause), "error": describe_error(error)},
                )
                await asyncio.sleep(pause)

    async def _claim_platform(self) -> float:
        """Wait until no other live worker holds the platform. Returns when chat was first enabled on it."""
        store, worker = self._service.store, self._service.heartbeats.worker
        while True:
            if enabled_at := await store.write(chat_store.claim_platform, self._platform, worker, self._inbox.up_since):
                return enabled_at
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _fill_gaps(self, chat: Chat) -> None:
        while True:
            await self._inbox.has_gap.wait()
            await self._retry_until_done(functools.partial(self._inbox.fill_gap, chat), nullcontext())

    async def _post_updates(self, poster: ChatPoster, enabled_at: float) -> None:
        store, platform = self._service.store, self._platform
        running: dict[object, asyncio.Task[None]] = {}
        slots = asyncio.Semaphore(_MAX_PARALLEL_POSTS)
        since, pruned_at = enabled_at, time.time()
        handled: dict[int, int] = {}  # The last entry seen, by session, so one with no channel is tried once.
        async with asyncio.TaskGroup() as tasks:

            def begin(name: object, attempt: Callable[[], Awaitable[bool]]) -> None:
                running[name] = tasks.create_task(self._retry_until_done(attempt, slots))
                running[name].add_done_callback(lambda _: running.pop(name))

            while True:
                now, busy = time.time(), set(running)
                updates = await store.read(chat_store.sessions_with_new_entries, platform, since, now - DAY)
                for session_id, last in updates.items():
                    if session_id not in busy and handled.get(session_id) != last:
                        handled[session_id] = last
                        begin(session_id, SessionThread(self._service, poster, session_id, enabled_at).catch_up)
                for reply in await store.read(chat_store.waiting_replies, platform):
                    if reply not in busy:
                        begin(reply, functools.partial(self._send_reply, poster, reply))
                handled = {session_id: last for session_id, last in handled.items() if session_id in updates}
                if not busy:
                    since = max(enabled_at, now - _HOUR)  # Allows for clock skew between hosts.
                if now > pruned_at + _HOUR:
                    await store.write(chat_store.forget, now - 7 * DAY)
                    pruned_at = now
                await asyncio.sleep(POLL_SECONDS)

    async def _send_reply(self, poster: ChatPoster, reply: chat_store.PendingReply) -> bool:
        with suppress(ThreadGone):
            await poster.post_long(ChatLocation(reply.channel, reply.root), reply.key, from_markdown(reply.text))
        await self._service.store.write(chat_store.drop_reply, reply)
        return True

    async def _retry_until_done(
        self, attempt: Callable[[], Awaitable[bool]], slot: AbstractAsyncContextManager[None]
    ) -> None:
        """Repeat `attempt` until it returns True, backing off after errors."""
        failures = 0
        while True:
            try:
                async with slot:
                    if await attempt():
                        return
                failures = 0
            except Exception as error:  # noqa: BLE001
                failures += 1
                if failures.bit_count() == 1:  # The 1st, 2nd, 4th, 8th and so on.
                    log.warning(
                        "a chat call failed; retrying", extra={"chat": self._platform, "error": describe_error(error)}
                    )
            await asyncio.sleep(backoff(min(failures, 10)) if failures else POLL_SECONDS)


async def _run_until_failure(*loops: Coroutine[None, None, None]) -> None:
    """Run the loops together, and raise the first error without an ExceptionGroup around it."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for loop in loops:
                tasks.create_task(loop)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
