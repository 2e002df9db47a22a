"""A fake Discord: one server with two channels, the REST calls that a bot makes there, and the gateway."""

import itertools
import json
import re
import time
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import WSMsgType, web

from tests.fakes.chat.server import ChatServer, Posted

TOKEN = "canary.discord.token-7f3a"
GUILD, BOT_ROLE = "900000000000000001", "900000000000000002"
EPOCH = 1_420_070_400_000
MESSAGE_CONTENT, GUILD_MESSAGES = 1 << 15, 1 << 9
SUPPRESS_EMBEDS, CONTENT_ALLOWED = 1 << 2, 1 << 19
CALLS_A_WINDOW, WINDOW_SECONDS = 5, 1  # The real window is five seconds. A client learns it from the headers.


def reply(data, status=200, headers=None):
    return web.Response(
        body=json.dumps(data).encode(), status=status, headers={"Content-Type": "application/json", **(headers or {})}
    )


def refusal(status, code, message):
    return reply({"code": code, "message": message}, status)


def now():
    return datetime.now(UTC).isoformat()


@dataclass
class Connection:
    socket: object
    transport: object
    stream: object
    events: list = field(default_factory=list)

    async def send(self, op, data=None, **more):
        frame = json.dumps({"op": op, "d": data, "s": None, "t": None} | more).encode()
        await self.socket.send_bytes(self.stream.compress(frame) + self.stream.flush(zlib.Z_SYNC_FLUSH))


class FakeDiscord(ChatServer):
    platform, channel, other_channel = "discord", "800000000000000001", "800000000000000002"
    USER_ID = "70000000000000000"
    POST, EDIT = r"POST .*/messages$", r"PATCH "

    def __init__(self):
        super().__init__()
        self.threads, self.may_read_content, self.may_attach, self.banned_word = {}, True, True, None
        self._sessions, self._counter = {}, itertools.count()

    def settings(self):
        return {"discord_token": TOKEN, "discord_api_url": f"{self.url}/api/v10", "discord_channel": self.channel}

    def routes(self):
        messages = "/channels/{channel_id}/messages"
        calls = {
            ("GET", "/users/@me"): lambda *_: reply(self._user("bot") | {"mfa_enabled": False, "locale": "en-US"}),
            ("GET", "/oauth2/applications/@me"): self._application,
            ("GET", "/gateway/bot"): self._gateway_address,
            ("GET", "/channels/{channel_id}"): lambda request, *_: reply(self._place(request.match_info["channel_id"])),
            ("GET", "/guilds/{guild_id}/threads/active"): self._active_threads,
            ("GET", "/guilds/{guild_id}/roles"): lambda *_: reply([self._role()]),
            ("GET", messages): self._history,
            ("POST", messages): self._create,
            ("PATCH", messages + "/{message_id}"): self._edit,
            ("POST", messages + "/{message_id}/threads"): self._start_thread,
        }
        rest = [
            web.route(method, f"/api/v10{path}", self._rest(method, path, do)) for (method, path), do in calls.items()
        ]
        return [*rest, web.get("/gateway", self._gateway)]

    # What people and Discord do

    async def deliver(self, role, text, channel, root, files=None, as_bot=False):
        if root and root not in self.threads:
            await self._add_thread(channel, root, "A thread")
        message = self._message(role, text, channel, root, files or {})
        message.wire["author"]["bot"] = as_bot
        await self._dispatch("MESSAGE_CREATE", message.wire | {"guild_id": GUILD})
        return message

    def repeat(self, message):
        self.run(self._dispatch("MESSAGE_CREATE", message.wire | {"guild_id": GUILD}))

    def ask_to_reconnect(self):
        self.run(self.sockets.pop().send(7))

    def end_session(self):
        """It cannot be resumed, so the client must start afresh."""
        self.run(self.sockets.pop().send(9, False))

    def delete_thread(self, root):
        del self.threads[root.id]
        self.messages[:] = [each for each in self.messages if root.id not in (each.id, each.root)]

    def limit_rate(self, seconds):
        body = {"message": "You are being rate limited.", "retry_after": seconds, "global": False, "code": 0}
        self.fail(self.POST, lambda: reply(body, 429, {"Via": "1.1 google", "Retry-After": str(seconds)}))

    # REST

    def _rest(self, method, path, do):
        async def handle(request):
            if request.headers.get("Authorization") != f"Bot {TOKEN}":
                return refusal(401, 0, "401: Unauthorized")
            target = request.match_info.get("channel_id")
            if target and not self._place(target):
                return refusal(404, 10003, "Unknown Channel")
            body, files = await self._body(request)
            left, reset = self.allowance((method, path, target), CALLS_A_WINDOW, WINDOW_SECONDS)
            response = do(request, body, files)
            response = response if isinstance(response, web.Response) else await response
            limits = {"Bucket": f"{method}{len(path)}", "Limit": CALLS_A_WINDOW, "Remaining": max(left, 0)}
            limits |= {"Reset": time.time() + reset, "Reset-After": f"{reset + 0.001:.3f}"}
            response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in limits.items()})
            self.exchanges.append((method, path, dict(request.query), body, response.status, json.loads(response.body)))
            return response

        return handle

    async def _body(self, request):
        if request.content_type != "multipart/form-data":
            return (await request.json() if request.can_read_body else None), {}
        form = dict(await request.post())
        body = json.loads(form.pop("payload_json"))
        return body, {each.filename: each.file.read().decode() for each in form.values()}

    def _application(self, *_):
        flags = CONTENT_ALLOWED * self.may_read_content
        blanks = "icon", "type", "interactions_endpoint_url", "role_connections_verification_url", "team"
        counts = [f"approximate_{name}_count" for name in ("guild", "user_install", "user_authorization")]
        return reply(
            {"id": self.people["bot"], "name": "nitless", "description": "", "verify_key": "", "flags": flags}
            | {"flags_new": str(flags), "owner": self._user("maintainer"), "explicit_content_filter": 0}
            | {"bot_public": False, "bot_require_code_grant": False, "redirect_uris": [], "eligible_oauth2_scopes": []}
            | dict.fromkeys(blanks)
            | dict.fromkeys(counts, 0)
        )

    def _gateway_address(self, *_):
        limit = {"total": 1000, "remaining": 1000, "reset_after": 0, "max_concurrency": 1}
        return reply({"url": f"ws{self.url[4:]}/gateway", "shards": 1, "session_start_limit": limit})

    def _active_threads(self, *_):
        return reply({"threads": list(map(self._place, self.threads)), "members": [], "has_more": False})

    def _history(self, request, *_):
        target, after = request.match_info["channel_id"], int(request.query["after"])
        found = [each.wire for each in self.messages if each.wire["channel_id"] == target and int(each.id) > after]
        return reply(found[: int(request.query["limit"])][::-1])

    async def _create(self, request, body, files):
        target, content = request.match_info["channel_id"], body.get("content") or ""
        if body.get("enforce_nonce") and (earlier := self._nonces.get(body["nonce"])):
            return reply(earlier.wire)
        if files and not self.may_attach:
            return refusal(403, 50013, "Missing Permissions")
        if self.banned_word and self.banned_word in content:
            return refusal(400, 200000, "Message was blocked by automatic moderation")
        if refused := self._judge(body, files, body.get("flags", 0)):
            return refused
        thread = self.threads.get(target)
        if thread and thread["thread_metadata"]["locked"]:
            return refusal(403, 160005, "Thread is locked")
        place = (thread["parent_id"], target) if thread else (target, None)
        message = self._nonces[body.get("nonce")] = self._message("bot", content, *place, files)
        message.wire["flags"] = body.get("flags", 0)
        await self._dispatch("MESSAGE_CREATE", message.wire | {"guild_id": GUILD})
        return reply(message.wire)

    def _edit(self, request, body, files):
        if not (message := self._find(request)):
            return refusal(404, 10008, "Unknown Message")
        if refused := self._judge(body, files, body.get("flags", message.wire["flags"])):
            return refused
        message.wire |= {"content": body["content"], "edited_timestamp": now()}
        message.text, message.edits = shown(body["content"]), message.edits + 1
        return reply(message.wire)

    async def _start_thread(self, request, body, _):
        if not (message := self._find(request)):
            return refusal(404, 10008, "Unknown Message")
        if message.id in self.threads:
            return refusal(400, 160004, "A thread has already been created for this message")
        if not 1 <= len(body["name"]) <= 100:
            self.violations.append(f"a thread named {body['name']!r}")
        return reply(await self._add_thread(message.channel, message.id, body["name"]), 201)

    def _judge(self, body, files, flags):
        content = body.get("content") or ""
        if body.get("allowed_mentions") != {"parse": []}:
            self.violations.append(f"mentions are allowed in {content!r}")
        if "://" in content and not flags & SUPPRESS_EMBEDS:
            self.violations.append(f"a link is unfurled in {content!r}")
        if len(content) > 2000 or not (content.strip() or files) or len(body.get("nonce", "")) > 25:
            self.violations.append(f"an invalid message: {body}")
            return refusal(400, 50035, "Invalid Form Body")
        return None

    # State

    def _find(self, request):
        wanted = request.match_info["channel_id"], request.match_info["message_id"]
        return next((each for each in self.messages if (each.wire["channel_id"], each.id) == wanted), None)

    def _user(self, role):
        blanks = dict.fromkeys(("avatar", "global_name", "primary_guild")) | {"public_flags": 0, "flags": 0}
        return {"id": self.people[role], "username": role, "discriminator": "0", "bot": role == "bot"} | blanks

    def _role(self):
        role = {"id": BOT_ROLE, "name": "nitless", "managed": True, "tags": {"bot_id": self.people["bot"]}}
        role |= {"permissions": "0", "position": 1, "color": 0, "hoist": False, "mentionable": False, "flags": 0}
        colors = {"primary_color": 0, "secondary_color": None, "tertiary_color": None}
        return role | {"colors": colors} | dict.fromkeys(("description", "icon", "unicode_emoji"))

    def _place(self, target):
        ids = [each.id for each in self.messages if each.wire["channel_id"] == target]
        latest = {"last_message_id": ids[-1] if ids else None}
        if target in (self.channel, self.other_channel):
            return {"id": target, "type": 0, "flags": 0, "guild_id": GUILD, "name": "agents", "position": 0} | latest
        return self.threads[target] | latest if target in self.threads else None

    def _message(self, role, content, channel, root, files, kind=0):
        new_id = str((int(time.time() * 1000) - EPOCH << 22) + next(self._counter))
        address = {"url": f"{self.url}/file", "proxy_url": f"{self.url}/file"}
        wire = {
            "id": new_id,
            "type": kind,
            "channel_id": root or channel,
            "author": self._user(role),
            "content": content,
        }
        wire |= {
            "timestamp": now(),
            "edited_timestamp": None,
            "flags": 0,
            "mentions": [],
            "embeds": [],
            "components": [],
        }
        wire |= dict.fromkeys(("pinned", "mention_everyone", "tts"), False)
        wire["mention_roles"] = re.findall(r"<@&(\d+)>", content)
        wire["attachments"] = [{"id": new_id, "filename": name, "size": len(files[name])} | address for name in files]
        self.messages.append(Posted(new_id, channel, root, "discord" if kind else role, shown(content), files, wire))
        return self.messages[-1]

    async def _add_thread(self, channel, root, name):
        state = {"archived": False, "archive_timestamp": now(), "auto_archive_duration": 1440, "locked": False}
        thread = {"id": root, "type": 11, "flags": 0, "guild_id": GUILD, "parent_id": channel, "name": name}
        thread |= {"owner_id": self.people["bot"], "thread_metadata": state, "rate_limit_per_user": 0}
        self.threads[root] = thread | dict.fromkeys(("message_count", "member_count", "total_message_sent"), 0)
        self._message("bot", "", channel, root, {}, kind=21)  # Discord's own pointer to the first message.
        await self._dispatch("THREAD_CREATE", self.threads[root] | {"newly_created": True})
        return self.threads[root]

    # Gateway

    async def _dispatch(self, name, data, only=None):
        """A session that is not connected keeps its events, for a resume. A new session gets none of them."""
        for events in [only] if only is not None else self._sessions.values():
            events.append({"t": name, "data": data, "s": len(events) + 1})
            for connection in self.sockets:
                if connection.events is events and not connection.transport.is_closing():
                    await connection.send(0, **events[-1])

    async def _gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        assert dict(request.query) == {"v": "10", "encoding": "json", "compress": "zlib-stream"}
        connection = Connection(socket, request.transport, zlib.compressobj())
        await connection.send(10, {"heartbeat_interval": 41_250})
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    await self._command(connection, **frame.json())
        finally:
            self.sockets[:] = [each for each in self.sockets if each is not connection]
        return socket

    async def _command(self, connection, op, d):
        if op == 1:
            await connection.send(11)
        elif d["token"] != TOKEN:
            await connection.socket.close(code=4004)
        elif op == 2 and d["intents"] & MESSAGE_CONTENT and not self.may_read_content:
            await connection.socket.close(code=4014)
        elif op == 2:
            assert d["intents"] == 1 | GUILD_MESSAGES | MESSAGE_CONTENT
            await self._identify(connection)
        elif op == 6:
            connection.events = self._sessions[d["session_id"]]
            for event in connection.events[d["seq"] :]:
                await connection.send(0, **event)
            self.sockets.append(connection)
            await self._dispatch("RESUMED", {}, connection.events)
            self.connections += 1

    async def _identify(self, connection):
        session_id = f"session{len(self._sessions)}"
        self._sessions[session_id] = connection.events
        self.sockets.append(connection)
        ready = {"v": 10, "user": self._user("bot"), "guilds": [{"id": GUILD, "unavailable": True}]}
        ready |= {"session_id": session_id, "resume_gateway_url": f"ws{self.url[4:]}/gateway"}
        guild = {"id": GUILD, "name": "Team", "unavailable": False, "roles": [self._role()], "threads": []}
        guild["channels"] = [self._place(self.channel), self._place(self.other_channel)]
        await self._dispatch("READY", ready, connection.events)
        await self._dispatch("GUILD_CREATE", guild, connection.events)
        self.connections += 1


def shown(content):
    """Roughly what a reader sees: code as it is, and elsewhere no escapes and no bold."""
    pattern = r"\\(\W|_)|```\n(.*?)\n```|`` (.*?) ``|`([^`]+)`|<(https?://[^>]+)>|\*\*"
    return re.sub(pattern, lambda found: "".join(found.groups("")), content, flags=re.DOTALL).replace("\u200b", "")
