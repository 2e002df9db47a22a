"""Make each post once, whatever fails and whichever worker tried before."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from nitless.chat.protocol import Chat, ChatError, ChatLocation, PostRejected
from nitless.chat.text import Text, split, text_of
from nitless.service.runtime.heartbeats import Heartbeats
from nitless.store import chat as chat_store
from nitless.store.database import Store

log = logging.getLogger(__name__)

MAX_MESSAGES = 3
MAX_FILE_CHARACTERS = 2_000_000  # At four bytes each, still under Discord's 10 MB.
_CLOCK_SKEW = 300


class ChatPoster:
    """A sender that records each post before and after it is sent, so that a retry makes no duplicate.

    Posts to one location go one at a time. A message of ours that has no record must then be the unconfirmed one.
    """

    def __init__(self, store: Store, heartbeats: Heartbeats, platform: str, chat: Chat) -> None:
        self._store, self._heartbeats, self.platform, self.chat = store, heartbeats, platform, chat
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def post(self, location: ChatLocation, key: str, text: Text) -> str | None:
        """Returns the message's id, or None if the platform rejects it."""
        return await self._post_once(location, key, lambda: self.chat.post(location, key, text))

    async def attach(self, location: ChatLocation, name: str, content: str) -> str | None:
        if len(content) > MAX_FILE_CHARACTERS:
            content = f"{content[:MAX_FILE_CHARACTERS]}\n(Cut here. The web app has the rest.)\n"
        return await self._post_once(location, name, lambda: self.chat.attach(location, name, content))

    async def post_long(self, location: ChatLocation, key: str, text: Text, source: str | None = None) -> None:
        """Post text of any length. If it takes more than a few messages, its start is posted and `source` attached."""
        messages: list[Text] = list(itertools.islice(split(text, self.chat.fits), MAX_MESSAGES + 1))
        is_long = len(messages) > MAX_MESSAGES
        for number, message in enumerate(messages[:1] if is_long else messages):
            if not await self.post(location, f"{key}.{number}", message):
                await self._post_failure_notice(location, f"{key}.{number}", "The chat refused a message.")
        if is_long and not await self.attach(location, f"{key}.md", source or "".join(span.text for span in text)):
            await self._post_failure_notice(location, key, "The rest could not be attached.")

    async def _post_failure_notice(self, location: ChatLocation, key: str, what: str) -> None:
        """Says that a post was rejected. If this is rejected too, the content was not the cause, so raise and retry."""
        if not await self.post(location, f"{key}.missing", text_of(f"({what} The web app has it.)")):
            raise ChatError("The chat refuses every post. The lines before this one say why.")

    async def _post_once(self, location: ChatLocation, key: str, send: Callable[[], Awaitable[str]]) -> str | None:
        store, where = self._store, (self.platform, location.key)
        async with self._locks.setdefault(location.key, asyncio.Lock()):
            for unconfirmed_key, started_at in (await store.read(chat_store.unconfirmed_posts, *where)).items():
                found = await self.chat.find_posts(location, unconfirmed_key, started_at - _CLOCK_SKEW)
                await store.write(chat_store.confirm_post, *where, unconfirmed_key, found)
            if message_id := await store.read(chat_store.posted, *where, key):
                return message_id
            await store.write(chat_store.begin_post, *where, key)
            await self._heartbeats.confirm()
            try:
                message_id = await send()
            except PostRejected as error:
                log.warning("chat refused a post", extra={"chat": self.platform, "post": key, "error": str(error)})
            await store.write(chat_store.confirm_post, *where, key, [message_id] if message_id else [])
            return message_id
