"""What the service needs of a chat."""

from collections.abc import Awaitable, Callable, Collection
from typing import Protocol

from msgspec import Struct

from nitless.chat.rate_limit import RateLimiter
from nitless.chat.text import Text
from nitless.core.errors import NitlessError


class ChatError(NitlessError):
    """The chat service is away or busy. A post may or may not have been made."""


class ChatMisconfigured(ChatError):
    """A token, permission or channel is wrong, and the operator has to mend it."""


class PostRejected(ChatError):
    """This one post or edit will never be taken."""


class ThreadGone(ChatError):
    """Someone deleted or locked the thread."""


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
    """From a person. Our own mention is cut from `text`, and any other reads `<@ID>`.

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
    """A `key` names one post within its place. No post or edit pings anyone, and no link in one is unfurled."""

    edits: RateLimiter

    async def listen(self, hear: MessageListener, on_connected: Callable[[], None]) -> None:
        """Mends a dropped connection by itself, and ends only by raising.

        It calls `on_connected` whenever it starts afresh, and so may have missed something.
        """

    async def said_since(
        self, channels: Collection[str], since: float, threads: Collection[ChatLocation]
    ) -> list[ChatMessage]:
        """What people said in these channels and their threads, oldest first. `threads` are those of open sessions."""

    def fits(self, text: Text) -> bool: ...

    async def post(self, place: ChatLocation, key: str, text: Text) -> str:
        """Gives the new message's id."""

    async def attach(self, place: ChatLocation, key: str, content: str) -> str:
        """A text file whose name is the key."""

    async def edit(self, place: ChatLocation, key: str, message_id: str, text: Text) -> None: ...

    async def look_for(self, place: ChatLocation, key: str, since: float) -> list[str]:
        """Our posts since then that may be the one with this key."""

    async def check(self, channel: str) -> None:
        """Raises if we could not work there. Posts nothing."""
