"""One worker at a time connects to each chat. It queues what it hears, and shows what sessions log."""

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
from nitless.store import chat as ledger
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

POLL_SECONDS = 0.3
_STANDBY_SECONDS = 1
_AFTER_A_REFUSAL = 300  # Discord resets the token of a bot that signs in 1,000 times in a day.
_HOUR = 3600
_AT_ONCE = 16


async def chat_bridge_loop(service: Service) -> None:
    async with asyncio.TaskGroup() as tasks:
        for door in configured_platforms(service.config.values):
            tasks.create_task(ChatBridge(service, door).run())
        await asyncio.Future()


class ChatBridge:
    def __init__(self, service: Service, door: str) -> None:
        self._service, self._door, self._inbox = service, door, ChatInbox(service, door)

    async def run(self) -> None:
        service, door = self._service, self._door
        first_at, failures = await self._take_door(), 0
        while True:
            began = time.monotonic()
            try:
                async with connect(door, accounts_in(service.config.values)) as chat:
                    await _together(
                        chat.listen(self._inbox.hear, self._inbox.on_connected),
                        self._fill_gaps(chat),
                        self._speak(ChatPoster(service, door, chat), first_at),
                    )
            except Exception as error:  # noqa: BLE001
                failures = 1 if time.monotonic() > began + _AFTER_A_REFUSAL else failures + 1
                pause = _AFTER_A_REFUSAL if isinstance(error, ChatMisconfigured) else backoff(min(failures, 10))
                log.error(
                    "chat is not connected",
                    extra={"chat": door, "seconds": round(pause), "error": describe_error(error)},
                )
                await asyncio.sleep(pause)

    async def _take_door(self) -> float:
        """Waits while another worker has it. It is ours until the others give us up, which ends this process."""
        store, worker = self._service.store, self._service.liveness.worker
        while True:
            if first_at := await store.write(ledger.claim_platform, self._door, worker, self._inbox.up_since):
                return first_at
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _fill_gaps(self, chat: Chat) -> None:
        while True:
            await self._inbox.has_gap.wait()
            await self._until_done(functools.partial(self._inbox.fill_gap, chat), nullcontext())

    async def _speak(self, poster: ChatPoster, first_at: float) -> None:
        store, door = self._service.store, self._door
        running: dict[object, asyncio.Task[None]] = {}
        slots = asyncio.Semaphore(_AT_ONCE)
        since, tidied_at = first_at, time.time()
        taken_up: dict[int, int] = {}  # A session with no channel stays among the news, and is looked at once.
        async with asyncio.TaskGroup() as tasks:

            def begin(name: object, attempt: Callable[[], Awaitable[bool]]) -> None:
                running[name] = tasks.create_task(self._until_done(attempt, slots))
                running[name].add_done_callback(lambda _: running.pop(name))

            while True:
                now, busy = time.time(), set(running)
                news = await store.read(ledger.sessions_with_new_entries, door, since, now - DAY)
                for session_id, last in news.items():
                    if session_id not in busy and taken_up.get(session_id) != last:
                        taken_up[session_id] = last
                        begin(session_id, SessionThread(poster, session_id, first_at).catch_up)
                for reply in await store.read(ledger.waiting_replies, door):
                    if reply not in busy:
                        begin(reply, functools.partial(self._send_reply, poster, reply))
                taken_up = {session_id: last for session_id, last in taken_up.items() if session_id in news}
                if not busy:
                    since = max(first_at, now - _HOUR)  # Room for another host's clock.
                if now > tidied_at + _HOUR:
                    await store.write(ledger.forget, now - 7 * DAY)
                    tidied_at = now
                await asyncio.sleep(POLL_SECONDS)

    async def _send_reply(self, poster: ChatPoster, reply: ledger.PendingReply) -> bool:
        with suppress(ThreadGone):
            await poster.say(ChatLocation(reply.channel, reply.root), reply.key, from_markdown(reply.text))
        await self._service.store.write(ledger.drop_reply, reply)
        return True

    async def _until_done(
        self, attempt: Callable[[], Awaitable[bool]], slot: AbstractAsyncContextManager[None]
    ) -> None:
        """An attempt gives False if it has more to do in a moment."""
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
                        "a call to the chat has to wait", extra={"chat": self._door, "error": describe_error(error)}
                    )
            await asyncio.sleep(backoff(min(failures, 10)) if failures else POLL_SECONDS)


async def _together(*loops: Coroutine[None, None, None]) -> None:
    """Raises what the first to fail raised."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for loop in loops:
                tasks.create_task(loop)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
