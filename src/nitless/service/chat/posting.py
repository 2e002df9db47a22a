"""Make each post once, whatever fails and whichever worker tried before."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from nitless.chat.protocol import Chat, ChatError, ChatLocation, PostRejected
from nitless.chat.text import Text, split, text_of
from nitless.service.state import Service
from nitless.store import chat as ledger

log = logging.getLogger(__name__)

MAX_MESSAGES = 3
MAX_FILE_CHARACTERS = 2_000_000  # At four bytes each, still under Discord's 10 MB.
_CLOCK_SKEW = 300


class ChatPoster:
    """Posts in one place go one at a time, so a message of ours that no record claims is the one in doubt."""

    def __init__(self, service: Service, door: str, chat: Chat) -> None:
        self.service, self.door, self.chat = service, door, chat
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def post(self, place: ChatLocation, key: str, text: Text) -> str | None:
        """Gives the message's id, or None if the chat will not have it."""
        return await self._once(place, key, lambda: self.chat.post(place, key, text))

    async def attach(self, place: ChatLocation, name: str, content: str) -> str | None:
        if len(content) > MAX_FILE_CHARACTERS:
            content = f"{content[:MAX_FILE_CHARACTERS]}\n(Cut here. The web app has the rest.)\n"
        return await self._once(place, name, lambda: self.chat.attach(place, name, content))

    async def say(self, place: ChatLocation, key: str, text: Text, source: str | None = None) -> None:
        """Text of any length. If it takes more than a few messages, its start is posted and `source` attached."""
        messages: list[Text] = list(itertools.islice(split(text, self.chat.fits), MAX_MESSAGES + 1))
        is_long = len(messages) > MAX_MESSAGES
        for number, message in enumerate(messages[:1] if is_long else messages):
            if not await self.post(place, f"{key}.{number}", message):
                await self._own_up(place, f"{key}.{number}", "The chat refused a message.")
        if is_long and not await self.attach(place, f"{key}.md", source or "".join(span.text for span in text)):
            await self._own_up(place, key, "The rest could not be attached.")

    async def _own_up(self, place: ChatLocation, key: str, what: str) -> None:
        """If even this is refused, the words were not at fault, and they get another try."""
        if not await self.post(place, f"{key}.missing", text_of(f"({what} The web app has it.)")):
            raise ChatError("The chat refuses every post. The lines before this one say why.")

    async def _once(self, place: ChatLocation, key: str, send: Callable[[], Awaitable[str]]) -> str | None:
        store, where = self.service.store, (self.door, place.key)
        async with self._locks.setdefault(place.key, asyncio.Lock()):
            for doubtful, begun_at in (await store.read(ledger.unconfirmed_posts, *where)).items():
                found = await self.chat.look_for(place, doubtful, begun_at - _CLOCK_SKEW)
                await store.write(ledger.confirm_post, *where, doubtful, found)
            if message_id := await store.read(ledger.posted, *where, key):
                return message_id
            await store.write(ledger.begin_post, *where, key)
            await self.service.liveness.confirm()
            try:
                message_id = await send()
            except PostRejected as error:
                log.warning("chat refused a post", extra={"chat": self.door, "post": key, "error": str(error)})
            await store.write(ledger.confirm_post, *where, key, [message_id] if message_id else [])
            return message_id
