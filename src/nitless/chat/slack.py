"""Slack, through Bolt in Socket Mode."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import aiohttp
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from nitless.chat import slack_text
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
from nitless.net.retry import retry_after

log = logging.getLogger(__name__)

_TEXT_TYPES = (None, "thread_broadcast", "file_share")
_PING_SECONDS, _RECONNECT_SECONDS = 5, 30
_THREAD_AGE_SECONDS = 7 * 86_400  # After a disconnection, an older thread is read only if a session is open in it.
_TRANSIENT = {
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
}
_THREAD_GONE_ERRORS = {"thread_not_found", "cannot_reply_to_message", "restricted_action_thread_locked"}
_NO_READ_ACCESS_ERRORS = {"missing_scope", "not_allowed_token_type", "no_permission", "access_denied"}
_HINTS = {
    **dict.fromkeys(
        ("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired", "not_allowed_token_type"),
        "Check NITLESS_SLACK_BOT_TOKEN and NITLESS_SLACK_APP_TOKEN.",
    ),
    **dict.fromkeys(
        ("channel_not_found", "not_in_channel", "is_archived", "restricted_action"),
        "Check slack_channel, and /invite the app there.",
    ),
    "missing_scope": "Give the app the scope {needed}, and install it again.",
}


@asynccontextmanager
async def signed_in(accounts: ChatAccounts, proxy: str | None) -> AsyncIterator["Slack"]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60)) as http:
        # No retries: by default the client would post again after a lost connection.
        web = AsyncWebClient(accounts.slack_bot_token, accounts.slack_api_url, session=http, retry_handlers=[])
        web.proxy = proxy
        with _as_chat_errors():
            me = await web.auth_test()
        yield Slack(web, me, accounts)


class Slack:
    """The `Chat` implementation for Slack."""

    fits = staticmethod(slack_text.fits)

    def __init__(self, web: AsyncWebClient, me: AsyncSlackResponse, accounts: ChatAccounts) -> None:
        self._web, self._me, self._app_token = web, me, accounts.slack_app_token or ""
        # Slack allows 50 edits a minute in all, and a post a second in each channel with short bursts.
        self.edits = RateLimiter(1.4, burst=6)
        self._posts: dict[str, RateLimiter] = defaultdict(lambda: RateLimiter(1.0, burst=5))
        # Some apps may read only one page a minute, so a list must go on where a rate limit stopped it.
        self._reader = AsyncWebClient(
            web.token, web.base_url, session=web.session, retry_handlers=[AsyncRateLimitErrorRetryHandler(3)]
        )
        self._reader.proxy = web.proxy

    async def listen(self, listener: MessageListener, on_connected: Callable[[], None]) -> None:
        async def authorize() -> AuthorizeResult:
            return AuthorizeResult.from_auth_test_response(bot_token=self._web.token, auth_test_response=self._me)

        # An event is acknowledged once it is stored. Until then Slack keeps it, and sends it again.
        # Bolt resets the level of the logger that has the app's name, so avoid the names of our loggers.
        app = AsyncApp(name="slack_app", client=AsyncWebClient(), authorize=authorize, process_before_response=True)

        @app.event(re.compile(".*"))
        async def on_event(event: dict[str, Any]) -> None:
            if _is_from_a_person(event):
                await listener(self._to_chat_message(event))

        socket = AsyncSocketModeHandler(app, self._app_token, web_client=self._web, ping_interval=_PING_SECONDS).client
        socket.proxy = self._web.proxy
        try:
            # Without a timeout, the library would retry an expired socket URL for ever.
            with _as_chat_errors():
                async with asyncio.timeout(_RECONNECT_SECONDS) as timeout:
                    socket.wss_uri = (await self._web.apps_connections_open(app_token=self._app_token))["url"]
                    await socket.connect()  # type: ignore[no-untyped-call]
                    on_connected()
                    while True:
                        if await socket.is_connected():
                            timeout.reschedule(asyncio.get_running_loop().time() + _RECONNECT_SECONDS)
                        await asyncio.sleep(_PING_SECONDS)
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    async def messages_since(
        self, channels: Collection[str], since: float, threads: Collection[ChatLocation]
    ) -> list[ChatMessage]:
        """Slack does not list active threads. They are found by their first messages, which may be far older."""
        found: dict[tuple[str, str], ChatMessage] = {}  # A reply that was also sent to the channel is listed twice.
        for channel in channels:
            roots = [float(thread.root) - 1 for thread in threads if thread.channel == channel]
            try:
                events = await self._with_new_replies(channel, min([since - _THREAD_AGE_SECONDS, *roots]), since)
            except ChatMisconfigured as error:
                log.warning("a Slack channel cannot be read", extra={"channel": channel, "error": str(error)})
                continue
            for event in filter(_is_from_a_person, events):
                found[channel, event["ts"]] = self._to_chat_message(event | {"channel": channel})
        return sorted((each for each in found.values() if each.sent_at > since), key=lambda each: each.sent_at)

    async def post(self, location: ChatLocation, key: str, text: Text) -> str:
        async with _rate_limited(self._posts[location.channel]):
            posted = await self._web.chat_postMessage(
                channel=location.channel,
                thread_ts=location.root or None,
                unfurl_links=False,
                unfurl_media=False,
                **slack_text.fields(key, text),
            )
        if location.root and "thread_ts" not in posted["message"]:  # With its thread deleted, it went to the channel.
            with suppress(ChatError), _as_chat_errors():
                await self._web.chat_delete(channel=location.channel, ts=posted["ts"])
            raise ThreadGone("The thread was deleted.")
        return str(posted["ts"])

    async def attach(self, location: ChatLocation, key: str, content: str) -> str:
        try:
            async with _rate_limited(self._posts[location.channel]):
                shared = await self._web.files_upload_v2(
                    channel=location.channel, thread_ts=location.root, filename=key, content=content
                )
        except ChatMisconfigured as error:
            raise PostRejected(str(error)) from error
        return str(shared["files"][0]["id"])

    async def edit(self, location: ChatLocation, key: str, message_id: str, text: Text) -> None:
        async with _rate_limited(self.edits):
            await self._web.chat_update(channel=location.channel, ts=message_id, **slack_text.fields(key, text))

    async def find_posts(self, location: ChatLocation, key: str, since: float) -> list[str]:
        found = []
        with _as_chat_errors():
            for message in await self._history(location, since):
                if message.get("user") == self._me["user_id"]:
                    found += [message["ts"] for block in message.get("blocks", ()) if block.get("block_id") == key]
                    found += [file["id"] for file in message.get("files", ()) if file.get("name") == key]
        return found

    async def check(self, channel: str) -> None:
        with _as_chat_errors():
            await self._web.apps_connections_open(app_token=self._app_token)
            for latest in (await self._web.conversations_history(channel=channel, limit=1))["messages"]:
                await self._web.conversations_replies(channel=channel, ts=latest["ts"], limit=1)
        granted = self._me.headers.get("x-oauth-scopes", "").replace(" ", "").split(",")
        if missing := [scope for scope in ("chat:write", "files:write") if scope not in granted]:
            raise ChatMisconfigured(_HINTS["missing_scope"].format(needed=" and ".join(missing)))

    async def _with_new_replies(self, channel: str, oldest: float, since: float) -> list[dict[str, Any]]:
        """The channel's messages from `oldest`, and the replies to them from `since`."""
        with _as_chat_errors():
            messages = await self._history(ChatLocation(channel, ""), oldest)
        for root in [each["ts"] for each in messages if float(each.get("latest_reply", 0)) > since]:
            with suppress(ThreadGone), _as_chat_errors():
                messages += await self._history(ChatLocation(channel, root), since)
        return messages

    async def _history(self, location: ChatLocation, since: float) -> list[dict[str, Any]]:
        """Empty if the app may not read history: a duplicate post is better than a thread that is stuck."""
        window: dict[str, Any] = {"channel": location.channel, "oldest": f"{since:.6f}", "limit": 200}
        try:
            if location.root:
                pages = await self._reader.conversations_replies(ts=location.root, **window)
            else:
                pages = await self._reader.conversations_history(**window)
            return [message async for page in pages for message in page["messages"]]
        except SlackApiError as error:
            if (code := _body_of(error).get("error")) not in _NO_READ_ACCESS_ERRORS:
                raise
            log.warning("Slack does not show earlier messages; see `nitless doctor`", extra={"error": code})
            return []

    def _to_chat_message(self, event: dict[str, Any]) -> ChatMessage:
        text, mentions = re.subn(rf"<@{self._me['user_id']}(?:\|[^<>]*)?>[,:]?[ \xa0]?", "", event.get("text") or "")
        return ChatMessage(
            id=event["ts"],
            thread=ChatLocation(event["channel"], event.get("thread_ts") or event["ts"]),
            user=event.get("user", ""),
            text=slack_text.to_plain_text(text).strip(),
            mentions_us=bool(mentions),
            has_files=bool(event.get("files")),
            sent_at=float(event["ts"]),
        )


def _is_from_a_person(event: dict[str, Any]) -> bool:
    return event["type"] == "message" and event.get("subtype") in _TEXT_TYPES and "bot_id" not in event


@asynccontextmanager
async def _rate_limited(limiter: RateLimiter) -> AsyncIterator[None]:
    await limiter.wait()
    with _as_chat_errors(limiter):
        yield


@contextmanager
def _as_chat_errors(limiter: RateLimiter | None = None) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        reply, data = error.response, _body_of(error)
        code = data.get("error")
        cause = f"Slack answered {code or 'with an error page'}."
        if limiter and (seconds := retry_after({k.lower(): v for k, v in reply.headers.items()}, time.time())):
            limiter.hold(seconds)
        if code in _HINTS:
            raise ChatMisconfigured(f"{cause} {_HINTS[code].format(needed=data.get('needed'))}") from error
        if code in _THREAD_GONE_ERRORS:
            raise ThreadGone(cause) from error
        if code and code not in _TRANSIENT and reply.status_code == 200:
            raise PostRejected(cause) from error
        raise ChatError(cause) from error
    except (SlackClientError, aiohttp.ClientError, OSError) as error:
        raise ChatError(f"Slack cannot be reached: {str(error) or 'no answer in time'}.") from error


def _body_of(error: SlackApiError) -> dict[str, Any]:
    """Empty where the reply was no JSON, such as a proxy's error page."""
    reply = error.response
    return reply.data if isinstance(reply, AsyncSlackResponse) and isinstance(reply.data, dict) else {}
