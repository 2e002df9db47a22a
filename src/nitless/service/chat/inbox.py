"""Queue incoming chat messages in order, including those sent while no worker was connected."""

import asyncio
import logging
import time

import sqlalchemy as sa

from nitless.chat.protocol import Chat, ChatLocation, ChatMessage, ChatMisconfigured, PostRejected
from nitless.config.chat import all_channels, logins_of
from nitless.service.chat.incoming import HandleChatMessage
from nitless.service.state import Service
from nitless.store import chat as chat_store
from nitless.store.spend import DAY

log = logging.getLogger(__name__)

_MAX_CATCH_UP_SECONDS = 3 * DAY  # The same limit as for a missed comment on the forge.


class ChatInbox:
    """One platform's incoming messages. Those from before `up_since`, when the service last started, are ignored."""

    def __init__(self, service: Service, platform: str) -> None:
        self._service, self._platform = service, platform
        self.up_since = time.time()
        self.has_gap, self._is_caught_up = asyncio.Event(), asyncio.Event()
        self._in_order = asyncio.Lock()
        # Messages fetched by `fill_gap`. One sent just after connecting also arrives live.
        self._read_back: set[ChatMessage] = set()

    def on_connected(self) -> None:
        log.info("listening in chat", extra={"chat": self._platform})
        self._is_caught_up.clear()
        self.has_gap.set()

    async def on_message(self, message: ChatMessage) -> None:
        """Waits until missed messages are queued, or a `!stop` could overtake the prompt that it is meant for."""
        async with self._in_order:
            await self._is_caught_up.wait()
            if message not in self._read_back:
                await self._enqueue(message)

    async def fill_gap(self, chat: Chat) -> bool:
        """Queue the messages that were missed while disconnected. False if the connection was lost again meanwhile."""
        self.has_gap.clear()
        position = await self._service.store.read(chat_store.read_position, self._platform)
        self.up_since = min(self.up_since, position.up_since)
        since = max(self.up_since, position.heard_until, time.time() - _MAX_CATCH_UP_SECONDS)
        keys = await self._service.store.read(chat_store.open_threads, self._platform)
        channels = all_channels(self._platform, self._service.config.every_layer())
        try:
            missed = await chat.messages_since(channels, since, [ChatLocation.of(key) for key in keys])
        except (ChatMisconfigured, PostRejected) as error:  # A retry would fail too, and hold up new messages.
            log.warning("earlier messages cannot be read", extra={"chat": self._platform, "error": str(error)})
            missed = []
        missed = [message for message in missed if message.sent_at > since]
        for message in missed:
            await self._enqueue(message)
        self._read_back = set(missed)
        if self.has_gap.is_set():
            return False
        self._is_caught_up.set()
        return True

    async def _enqueue(self, message: ChatMessage) -> None:
        """Queue a message that may be meant for us. The job decides, by the repository's settings."""
        layers, thread = self._service.config.every_layer(), message.thread
        is_reply = message.id != thread.root
        if thread.channel not in all_channels(self._platform, layers) or not (is_reply or message.mentions_us):
            return
        is_listed = any(message.user in logins_of(self._platform, layer) for layer in layers)
        if not (is_listed or message.mentions_us):
            return
        is_accepted = is_listed and message.sent_at >= self.up_since

        def write(db: sa.Connection) -> None:
            if is_accepted:
                self._service.queue.put(db, HandleChatMessage.of(self._platform, message))
            chat_store.advance_read_position(db, self._platform, message.sent_at)

        await self._service.store.write(write)
        if not is_accepted:
            reason = "sent_while_down" if is_listed else "user_not_listed"
            log.info("chat message received", extra={"chat": self._platform, "user": message.user, "reason": reason})
