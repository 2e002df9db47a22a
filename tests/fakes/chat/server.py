"""What the two fakes share: a server on its own thread, one record of messages, and ways to go wrong."""

import asyncio
import re
import socket
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests.sites import eventually


@dataclass
class Posted:
    """`root` is None for a message in the channel itself. `wire` is the message as the API gives it."""

    id: str
    channel: str
    root: str | None
    author: str
    text: str
    files: dict = field(default_factory=dict)
    wire: dict = field(default_factory=dict, repr=False)
    edits: int = 0


@dataclass
class Fault:
    pattern: str
    reply: object
    after: bool
    times: float


ROLES = ("bot", "author", "maintainer", "stranger", "guest")


class ChatServer:
    """A subclass gives `platform`, `USER_ID`, `channel`, `other_channel`, `routes` and `deliver`.

    `violations` lists what the real service would refuse or do harm with: a ping, an unfurled link, too many calls.
    """

    def __init__(self):
        self.messages, self.violations, self.exchanges, self.calls = [], [], [], []
        self.people = {role: f"{self.USER_ID}{number}" for number, role in enumerate(ROLES)}
        self.sockets, self.connections, self.is_down = [], 0, False
        self._faults, self._recent, self._nonces = [], defaultdict(list), {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        app = web.Application(middlewares=[self._misbehave], client_max_size=2**25)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True, access_log=None)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._runner.setup())
        self.run(web.SockSite(self._runner, self._listener).start())
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not self.violations, self.violations

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def users(self, *roles):
        return ",".join(f"{self.people[role]} => {role}" for role in roles)

    def say(self, role, text, thread=None, channel=None, **more):
        """`@bot` and `@role` become mentions, as when they are picked from the list."""
        text = re.sub(rf"@({'|'.join(self.people)})\b", lambda at: f"<@{self.people[at[1]]}>", self.typed(text))
        place = (thread.channel, thread.id) if thread else (channel or self.channel, None)
        return self.run(self.deliver(role, text, *place, **more))

    def typed(self, text):
        return text

    def posts(self, thread=None, channel=None):
        """The bot's, in that thread or else in the channel itself."""
        place = (thread.channel, thread.id) if thread else (channel or self.channel, None)
        return [each for each in self.messages if (each.channel, each.root) == place and each.author == "bot"]

    def texts(self, thread):
        return [each.text or f"[{', '.join(each.files)}]" for each in self.posts(thread)]

    def shows(self, words, thread=None, times=1, channel=None):
        """Waits for a post with those words, and gives it."""

        def matching():
            return [each for each in self.posts(thread, channel) if words in each.text]

        try:
            eventually(lambda: len(matching()) >= times)
        except AssertionError:
            raise AssertionError(f"No {words!r} in {self.messages}") from None
        return matching()[times - 1]

    def connects(self, times=1):
        eventually(lambda: self.connections >= times and self.sockets)

    def cut(self):
        """The connection breaks with no goodbye."""

        async def abort():
            while self.sockets:
                self.sockets.pop().transport.abort()

        self.run(abort())

    def fail(self, pattern, reply=503, *, after=False, times=1):
        """`reply` is a status, a function that gives the response, "cut", or an event to set before hanging.

        None lets a call through, so that a later fault meets the next one. With `after`, the call takes effect first.
        """
        self._faults.append(Fault(pattern, reply, after, times))

    def let_minutes_pass(self):
        self._nonces.clear()
        self._recent.clear()

    def allowance(self, bucket, limit, seconds):
        """Counts a call. Gives how many are left, or -1 if this was one too many, and when the window ends."""
        now, calls = time.monotonic(), self._recent[bucket]
        if calls and now >= calls[0] + seconds:
            calls.clear()
        calls.append(now)
        if len(calls) > limit:
            self.violations.append(f"too many calls to {bucket}")
        return max(limit - len(calls), -1), calls[0] + seconds - now

    @web.middleware
    async def _misbehave(self, request, handler):
        call = f"{request.method} {request.path}"
        self.calls.append(call)
        if self.is_down:
            return web.Response(status=503, text="<html>Unavailable</html>", content_type="text/html")
        fault = next((each for each in self._faults if each.times and re.search(each.pattern, call)), None)
        if not fault:
            return await handler(request)
        fault.times -= 1
        if fault.reply is None:
            return await handler(request)
        if fault.after:
            await handler(request)
        if isinstance(fault.reply, threading.Event):
            fault.reply.set()
            await asyncio.Future()
        if fault.reply == "cut":
            request.transport.abort()
            return web.Response()
        return fault.reply() if callable(fault.reply) else web.Response(status=fault.reply, text="Failed")
