"""The interface that the service needs from a chat platform."""

from collections.abc import Awaitable, Callable, Collection
from typing import Protocol

from msgspec import Struct

from nitless.chat.rate_limit import RateLimiter
from nitless.chat.text import Text
from nitless.core.errors import NitlessError


class ChatError(NitlessError):
    """A failed call to the chat platform. A post may or may not have been made."""


class ChatMisconfigured(ChatError):
    """A wrong token, permission or channel, which the operator has to fix."""


class PostRejected(ChatError):
    """A permanent refusal of one post or edit. Retrying will not help."""


class ThreadGone(ChatError):
    """A post to a thread that was deleted or locked."""


class ChatLocation(Struct, frozen=True):
    """A channel, or the thread under its message `root`. The thread gets `title` if it has yet to be made."""

    channel: str
    root: str = ""
    title: str = ""

    @classmethod
    def of(cls, key: str) -> "ChatLocation":
        return cls(*key.split("/"))

    @property
    def key(self) -> str:
        return f"{self.channel}/{self.root}"


class ChatMessage(Struct, frozen=True, kw_only=True):
    """A message that a person sent. The mention of our bot is cut from `text`, and any other reads `<@ID>`.

    `thread` is the one that it is in, or else the one that it would start.
    """

    id: str
    thread: ChatLocation
    user: str
    text: str
    mentions_us: bool
    has_files: bool
    sent_at: float


MessageListener = Callable[[ChatMessage], Awaitable[None]]


class Chat(Protocol):
    """A connection to a chat platform.

    A `key` identifies one post within its location. No post or edit pings anyone, and no link is unfurled.
    """

    edits: RateLimiter

    async def listen(self, listener: MessageListener, on_connected: Callable[[], None]) -> None:
        """Pass each new message to `listener`. Reconnects by itself, and ends only by raising.

        It calls `on_connected` for each new connection, before which messages may have been missed.
        """

    async def messages_since(
        self, channels: Collection[str], since: float, threads: Collection[ChatLocation]
    ) -> list[ChatMessage]:
        """What people said in these channels and their threads, oldest first. `threads` are those of open sessions."""

    def fits(self, text: Text) -> bool:
        """Whether the text is short enough for one message."""

    async def post(self, location: ChatLocation, key: str, text: Text) -> str:
        """Returns the new message's id."""

    async def attach(self, location: ChatLocation, key: str, content: str) -> str:
        """Post a text file whose name is the key, and return its id."""

    async def edit(self, location: ChatLocation, key: str, message_id: str, text: Text) -> None: ...

    async def find_posts(self, location: ChatLocation, key: str, since: float) -> list[str]:
        """The ids of our posts since then that may have this key."""

    async def check(self, channel: str) -> None:
        """Raises ChatError if the bot cannot work in the channel. Posts nothing."""
