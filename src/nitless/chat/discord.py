"""Discord, through discord.py. The library keeps to the rate limits that Discord's replies announce."""

import hashlib
import io
import logging
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from nitless.chat import discord_text
from nitless.chat.protocol import (
    ChatError,
    ChatLocation,
    ChatMessage,
    ChatMisconfigured,
    MessageListener,
    PostRejected,
    ThreadGone,
)
from nitless.chat.rate_limit import RateLimiter
from nitless.chat.text import Text
from nitless.config.chat import ChatAccounts
from nitless.core.text import clip, printable, squeeze

log = logging.getLogger(__name__)

_MAX_HISTORY = 1000
_UNKNOWN_CHANNEL, _UNKNOWN_MESSAGE, _THREAD_EXISTS = 10003, 10008, 160004
_THREAD_ARCHIVED, _THREAD_LOCKED = 50083, 160005  # A post reopens an archived thread, unless it is locked too.
_TEXT_TYPES = (discord.MessageType.default, discord.MessageType.reply)
_PERMISSIONS = "View Channel, Send Messages, Create Public Threads, Send Messages in Threads and Read Message History"
_NO_INTENT = "Discord withholds the text of messages. Turn on Message Content Intent on the application's Bot page."


@asynccontextmanager
async def signed_in(accounts: ChatAccounts, proxy: str | None) -> AsyncIterator["Discord"]:
    Route.BASE = accounts.discord_api_url.rstrip("/")
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    client = discord.Client(
        intents=discord.Intents(guilds=True, guild_messages=True, message_content=True),
        allowed_mentions=discord.AllowedMentions.none(),
        max_messages=None,
        proxy=proxy,
    )
    async with client:
        with _as_chat_errors():
            await client.login(accounts.discord_token or "")
        yield Discord(client)


class Discord:
    """The `Chat` implementation for Discord."""

    fits = staticmethod(discord_text.fits)

    def __init__(self, client: discord.Client) -> None:
        self._client, self._me = client, client.user and client.user.id
        self.edits = RateLimiter(0.1, burst=10)  # A fifth of the limit on all of a bot's calls.

    async def listen(self, listener: MessageListener, on_connected: Callable[[], None]) -> None:
        @self._client.event
        async def on_connect() -> None:
            on_connected()

        @self._client.event
        async def on_message(message: discord.Message) -> None:
            if _is_from_a_person(message):
                await listener(await self._to_chat_message(message))

        with _as_chat_errors():
            _, address, _ = await self._client.http.get_bot_gateway()
            DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(address)
            try:
                await self._client.connect()
            except AttributeError as error:  # discord.py tries to resume a first connection that never opened.
                raise ChatError("Discord's gateway cannot be reached. Check the firewall and proxy.") from error
        raise ChatError("Discord closed the connection.")

    async def messages_since(
        self, channels: Collection[str], since: float, threads: Collection[ChatLocation]
    ) -> list[ChatMessage]:
        after = datetime.fromtimestamp(since, UTC)
        found: list[discord.Message] = []
        with _as_chat_errors():
            for channel in channels:
                for location in await self._active_channels(int(channel), after):
                    with suppress(discord.Forbidden, discord.NotFound):  # A thread may be private, or just deleted.
                        found += [each async for each in location.history(limit=None, after=after)]
            found.sort(key=lambda message: message.id)
            return [await self._to_chat_message(message) for message in found if _is_from_a_person(message)]

    async def post(self, location: ChatLocation, key: str, text: Text) -> str:
        with _as_chat_errors():
            return await self._send(location, key, discord_text.content(text), None)

    async def attach(self, location: ChatLocation, key: str, content: str) -> str:
        try:
            with _as_chat_errors():
                return await self._send(location, key, None, content.encode())
        except ChatMisconfigured as error:
            raise PostRejected("Discord refused a file. Give the bot Attach Files in the channel.") from error

    async def edit(self, location: ChatLocation, key: str, message_id: str, text: Text) -> None:
        await self.edits.wait()
        message = self._target(location).get_partial_message(int(message_id))
        try:
            with _as_chat_errors():
                await message.edit(content=discord_text.content(text), allowed_mentions=discord.AllowedMentions.none())
        except (ChatMisconfigured, ThreadGone) as error:  # The next post finds out whether the thread is really lost.
            raise PostRejected(str(error)) from error

    async def find_posts(self, location: ChatLocation, key: str, since: float) -> list[str]:
        """Discord does not store the nonce, so every message of ours is a candidate."""
        history = self._target(location).history(limit=_MAX_HISTORY, after=datetime.fromtimestamp(since, UTC))
        with _as_chat_errors(), suppress(discord.NotFound):
            return [str(each.id) async for each in history if each.author.id == self._me and each.type in _TEXT_TYPES]
        return []

    async def check(self, channel: str) -> None:
        flags = self._client.application_flags
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            raise ChatMisconfigured(_NO_INTENT)
        with _as_chat_errors():
            if not isinstance(await self._client.fetch_channel(int(channel)), discord.TextChannel):
                raise ChatMisconfigured(f"{channel} is not a text channel. Set discord_channel to one that is.")

    async def _active_channels(self, channel_id: int, after: datetime) -> list[discord.abc.Messageable]:
        """The channel and its threads, if they have a message since then. A message reopens an archived thread."""
        try:
            channel = await self._client.fetch_channel(channel_id)
            if not isinstance(channel, discord.TextChannel):
                return []
            threads = [thread for thread in await channel.guild.active_threads() if thread.parent_id == channel_id]
        except (discord.Forbidden, discord.NotFound):
            log.warning("a Discord channel cannot be read; see `nitless doctor`", extra={"channel": channel_id})
            return []
        first_id = discord.utils.time_snowflake(after)
        candidates: list[discord.TextChannel | discord.Thread] = [channel, *threads]
        return [location for location in candidates if (location.last_message_id or 0) >= first_id]

    def _target(self, location: ChatLocation) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(int(location.root or location.channel))

    async def _send(self, location: ChatLocation, key: str, content: str | None, data: bytes | None) -> str:
        # The library repeats a call after a server error. The nonce makes Discord take it once.
        nonce = hashlib.sha256(f"{location.key} {key}".encode()).hexdigest()[:25]

        async def send() -> str:
            files = [] if data is None else [discord.File(io.BytesIO(data), key)]
            return str((await self._target(location).send(content, files=files, nonce=nonce, suppress_embeds=True)).id)

        try:
            return await send()
        except discord.NotFound:
            if not location.root:
                raise
        await self._open_thread(location)
        return await send()

    async def _open_thread(self, location: ChatLocation) -> None:
        # A name may have 100 characters, and an emoji may count as two.
        name = clip(squeeze(printable(location.title)), 50) or "nitless"
        try:
            await self._client.http.start_thread_with_message(
                location.channel, location.root, name=name, auto_archive_duration=1440
            )
        except discord.HTTPException as error:
            if error.code == _THREAD_EXISTS:
                return
            if error.code == _UNKNOWN_MESSAGE:
                raise ThreadGone("The thread was deleted.") from error
            if error.status != 400 or not location.title:
                raise
            # A server may filter the words in a name, so try without the title.
            await self._open_thread(ChatLocation(location.channel, location.root))

    async def _to_chat_message(self, message: discord.Message) -> ChatMessage:
        channel: object = message.channel
        if isinstance(channel, discord.PartialMessageable):
            channel = await self._client.fetch_channel(channel.id)
        if isinstance(channel, discord.Thread):
            thread = ChatLocation(str(channel.parent_id), str(channel.id))
        else:
            thread = ChatLocation(str(message.channel.id), str(message.id))
        us = "|".join((str(self._me), *await self._own_roles(message)))
        text, mentions = re.subn(rf"<@(?:{us})>[,:]? ?", "", message.content.replace("<@!", "<@"))
        return ChatMessage(
            id=str(message.id),
            thread=thread,
            user=str(message.author.id),
            text=text.strip(),
            mentions_us=bool(mentions),
            has_files=bool(message.attachments),
            sent_at=message.created_at.timestamp(),
        )

    async def _own_roles(self, message: discord.Message) -> list[str]:
        """The mentioned roles that are the bot's own.

        A bot has a role of its name, which people often mention instead.
        """
        if not (message.guild and message.raw_role_mentions):
            return []
        roles = message.guild.roles or await message.guild.fetch_roles()  # A fresh connection knows none yet.
        return [f"&{role.id}" for role in roles if role.tags and role.tags.bot_id == self._me]


def _is_from_a_person(message: discord.Message) -> bool:
    return bool(message.guild) and message.type in _TEXT_TYPES and not (message.author.bot or message.webhook_id)


@contextmanager
def _as_chat_errors() -> Iterator[None]:
    try:
        yield
    except discord.LoginFailure as error:
        raise ChatMisconfigured(
            "Discord refused the token. Reset it on the Bot page and set NITLESS_DISCORD_TOKEN."
        ) from error
    except discord.PrivilegedIntentsRequired as error:
        raise ChatMisconfigured(_NO_INTENT) from error
    except discord.ConnectionClosed as error:
        raise ChatMisconfigured(
            f"Discord closed the connection with code {error.code}. Check the bot's token."
        ) from error
    except discord.HTTPException as error:
        cause = f"Discord answered {error.status} ({clip(squeeze(error.text), 200)})."
        if error.code in (_THREAD_ARCHIVED, _THREAD_LOCKED):
            raise ThreadGone("The thread was locked.") from error
        if error.status in (401, 403) or error.code == _UNKNOWN_CHANNEL:
            raise ChatMisconfigured(
                f"{cause} Check discord_channel, and that the bot has {_PERMISSIONS} there."
            ) from error
        if error.status in (400, 404, 413):
            raise PostRejected(cause) from error
        raise ChatError(cause) from error
    except (discord.DiscordException, aiohttp.ClientError, OSError) as error:
        raise ChatError(f"Discord cannot be reached: {str(error) or 'no answer in time'}.") from error
