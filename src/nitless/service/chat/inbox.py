"""Queue what is said in a chat, in order, and with what was said while no worker was connected."""

import asyncio
import logging
import time

import sqlalchemy as sa

from nitless.chat.protocol import Chat, ChatLocation, ChatMessage, ChatMisconfigured, PostRejected
from nitless.config.chat import channel_of, logins_of
from nitless.service.chat.incoming import HandleChatMessage
from nitless.service.state import Service
from nitless.store import chat as ledger
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

_LONGEST_GAP = 3 * DAY  # As for a comment on the forge.


class ChatInbox:
    """`up_since` is when the service last came up. What was said before that is never acted on."""

    def __init__(self, service: Service, door: str) -> None:
        self._service, self._door = service, door
        self.up_since = time.time()
        self.has_gap, self._is_caught_up = asyncio.Event(), asyncio.Event()
        self._in_order = asyncio.Lock()

    def on_connected(self) -> None:
        log.info("listening in chat", extra={"chat": self._door})
        self._is_caught_up.clear()
        self.has_gap.set()

    async def hear(self, message: ChatMessage) -> None:
        """It waits for the gap to be filled, or a `!stop` could overtake the prompt that it is meant for."""
        async with self._in_order:
            await self._is_caught_up.wait()
            await self._take(message)

    async def fill_gap(self, chat: Chat) -> bool:
        """False if the connection was lost again meanwhile."""
        self.has_gap.clear()
        known = await self._service.store.read(ledger.read_position, self._door)
        self.up_since = min(self.up_since, known.up_since)
        since = max(self.up_since, known.heard_until, time.time() - _LONGEST_GAP)
        keys = await self._service.store.read(ledger.open_threads, self._door)
        try:
            missed = await chat.said_since(self._channels(), since, [ChatLocation.of(key) for key in keys])
        except (
            ChatMisconfigured,
            PostRejected,
        ) as error:  # Another try would end alike, and nothing new would be heard meanwhile.
            log.warning("earlier messages cannot be read", extra={"chat": self._door, "error": str(error)})
            missed = []
        for message in missed:
            if message.sent_at > since:
                await self._take(message)
        if self.has_gap.is_set():
            return False
        self._is_caught_up.set()
        return True

    def _channels(self) -> set[str]:
        return set(filter(None, (channel_of(self._door, layer) for layer in self._service.config.every_layer())))

    async def _take(self, message: ChatMessage) -> None:
        """Only what may be for us is stored. The job decides, by the rules of the repository."""
        is_in_thread = message.id != message.thread.root
        if message.thread.channel not in self._channels() or not (is_in_thread or message.mentions_us):
            return
        is_listed = any(message.user in logins_of(self._door, layer) for layer in self._service.config.every_layer())
        if not (is_listed or message.mentions_us):
            return
        is_heard = is_listed and message.sent_at >= self.up_since

        def write(db: sa.Connection) -> None:
            if is_heard:
                self._service.queue.put(db, HandleChatMessage.of(self._door, message))
            ledger.advance_read_position(db, self._door, message.sent_at)

        await self._service.store.write(write)
        if not is_heard:
            reason = "sent_while_down" if is_listed else "user_not_listed"
            log.info("heard in chat", extra={"chat": self._door, "user": message.user, "reason": reason})
