"""A fake Slack: one workspace with two channels, the Web API methods that a bot calls there, and Socket Mode."""

import html
import inspect
import itertools
import json
import re
import time
from dataclasses import dataclass

from aiohttp import WSMsgType, web
from slack_sdk import WebClient

from tests.fakes.chat.server import ChatServer, Posted

BOT_TOKEN, APP_TOKEN = "xoxb-canary-slack-bot-91c2", "xapp-canary-slack-app-44d0"
TEAM, APP, BOT = "T0000000001", "A0000000001", "B0000000001"
SCOPES = {"chat.": "chat:write", "files.": "files:write", "conversations.": "channels:history"}
PAGE = 15


class SlackError(Exception):
    pass


@dataclass
class Connection:
    socket: object
    transport: object


class FakeSlack(ChatServer):
    platform, channel, other_channel = "slack", "C0000000001", "G0000000002"
    USER_ID = "U000000000"
    POST, EDIT = r"chat\.postMessage", r"chat\.update"

    def __init__(self):
        super().__init__()
        self.scopes, self.unacknowledged = set(SCOPES.values()), {}
        self.may_read_threads = True  # Slack's pages disagree on whether a bot's token may.
        self._tickets, self._uploads, self._counter, self._last = set(), {}, itertools.count(1), 0.0

    def settings(self):
        tokens = {"slack_bot_token": BOT_TOKEN, "slack_app_token": APP_TOKEN}
        return tokens | {"slack_api_url": f"{self.url}/api", "slack_channel": self.channel}

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.post("/upload/{file}", self._upload),
            web.get("/link", self._link),
        ]

    # What people and Slack do

    def typed(self, text):
        return re.sub(r"https?://\S+", r"<\g<0>>", html.escape(text, quote=False))

    async def deliver(self, role, text, channel, root, files=None, as_bot=False):
        wire = {"text": text, **({"bot_id": "B0000000002"} if as_bot else {})}
        if files:
            wire |= {"subtype": "file_share", "files": [{"id": "F0", "name": name} for name in files]}
        message = self._message(role, channel, root, wire)
        await self._dispatch(message)
        if f"<@{self.people['bot']}>" in text:
            await self._dispatch(message, type="app_mention")
        return message

    def repeat(self, message):
        self.run(self._dispatch(message))

    def ask_to_reconnect(self):
        self.run(self.sockets.pop().socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))

    def give_up_on_events(self):
        """As after five minutes with no acknowledgement."""
        self.unacknowledged.clear()

    def delete_thread(self, root):
        self.messages[:] = [each for each in self.messages if root.id not in (each.id, each.root)]

    def limit_rate(self, seconds, call=POST):
        body = {"ok": False, "error": "ratelimited"}
        self.fail(call, lambda: web.json_response(body, status=429, headers={"retry-after": str(seconds)}))

    # Web API

    async def _call(self, request):
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else await request.post()
        given, name = {**request.query, **body}, method.replace(".", "_")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        # Slack's own client is the one current list of each method's arguments.
        known = inspect.signature(getattr(WebClient, name)).parameters
        self.violations += [f"{method} takes no {key}" for key in given if key not in known and key != "token"]
        needed = next((scope for prefix, scope in SCOPES.items() if method.startswith(prefix)), None)
        try:
            if token != (APP_TOKEN if method.startswith("apps.") else BOT_TOKEN):
                raise SlackError("invalid_auth")
            if needed and needed not in self.scopes:
                raise SlackError("missing_scope")
            if given.get("channel", self.channel) not in (self.channel, self.other_channel):
                raise SlackError("channel_not_found")
            answer = {"ok": True, **await getattr(self, name)(given)}
        except SlackError as error:
            answer = {"ok": False, "error": str(error), **({"needed": needed} if "scope" in str(error) else {})}
        self.exchanges.append((method, given, answer))
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    async def auth_test(self, _):
        return {
            "url": self.url,
            "team": "Team",
            "user": "nitless",
            "team_id": TEAM,
            "user_id": self.people["bot"],
            "bot_id": BOT,
        }

    async def apps_connections_open(self, _):
        self._tickets.add(ticket := str(next(self._counter)))
        return {"url": f"ws{self.url[4:]}/link?ticket={ticket}"}

    async def chat_postMessage(self, given):  # noqa: N802
        self.allowance(("post", given["channel"]), 10, 4)  # One a second, with short bursts.
        if given.get("unfurl_links") is not False or given.get("unfurl_media") is not False:
            self.violations.append(f"links are unfurled in {given}")
        if (root := given.get("thread_ts")) and not self._find(given["channel"], root):
            root = None  # Slack reports no error, and posts in the channel.
        text = self._judge(given)
        message = self._message("bot", given["channel"], root, {"text": given["text"], "blocks": given["blocks"]})
        message.text = text
        await self._dispatch(message)
        return {"channel": message.channel, "ts": message.id, "message": message.wire}

    async def chat_update(self, given):
        self.allowance("update", 50, 60)
        if not (message := self._find(given["channel"], given["ts"])):
            raise SlackError("message_not_found")
        message.text, message.edits = self._judge(given), message.edits + 1
        message.wire |= {"text": given["text"], "blocks": given["blocks"]}
        await self._dispatch(message, subtype="message_changed", message=message.wire, hidden=True)
        return {"channel": message.channel, "ts": message.id, "text": given["text"], "message": message.wire}

    async def chat_delete(self, given):
        self.messages.remove(self._find(given["channel"], given["ts"]))
        return {"channel": given["channel"], "ts": given["ts"]}

    async def conversations_history(self, given):
        page = self._page(given, [each for each in self.messages[::-1] if not each.root])
        return page | {"pin_count": 0, "channel_actions_ts": None, "channel_actions_count": 0}

    async def conversations_replies(self, given):
        if not self.may_read_threads:
            raise SlackError("not_allowed_token_type")
        if not self._find(given["channel"], given["ts"]):
            raise SlackError("thread_not_found")
        return self._page(given, [each for each in self.messages if given["ts"] in (each.id, each.root)])

    async def files_getUploadURLExternal(self, given):  # noqa: N802
        self._uploads[file := f"F{next(self._counter):07}"] = dict(given)
        return {"upload_url": f"{self.url}/upload/{file}", "file_id": file}

    async def _upload(self, request):
        upload, data = self._uploads[request.match_info["file"]], await request.read()
        assert len(data) == int(upload["length"])
        upload["content"] = data.decode()
        return web.Response(text=f"OK - {len(data)}")

    async def files_completeUploadExternal(self, given):  # noqa: N802
        [file] = json.loads(given["files"])
        upload = self._uploads.pop(file["id"])
        listed = [{"id": file["id"], "name": upload["filename"], "title": file["title"]}]
        message = self._message("bot", given["channel_id"], given["thread_ts"], {"text": "", "files": listed})
        message.files = {upload["filename"]: upload["content"]}
        await self._dispatch(message, subtype="file_share")
        return {"files": listed}

    def _judge(self, given):
        """Gives what a reader sees."""
        [block] = given["blocks"]
        elements = [element for part in block["elements"] for element in part["elements"]]
        if re.search(r"<|@(here|channel|everyone)", given["text"]) or given.get("link_names"):
            self.violations.append(f"{given['text']!r} may ping")
        self.violations += [f"{each} is not text" for each in elements if each["type"] not in ("text", "link")]
        text = "".join(each.get("text") or each.get("url", "") for each in elements)
        is_whole = all(each.get("text") or each.get("url") for each in elements) and len(block["block_id"]) <= 255
        if block["type"] != "rich_text" or not (is_whole and text.strip()) or max(len(text), len(given["text"])) > 4000:
            self.violations.append(f"invalid blocks: {given}")
            raise SlackError("invalid_blocks")
        return text

    def _page(self, given, messages):
        oldest, start = float(given.get("oldest", 0)), int(given.get("cursor", 0))
        found = [each.wire for each in messages if each.channel == given["channel"] and float(each.id) > oldest]
        end = start + min(int(given.get("limit", PAGE)), PAGE)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(found) else {}
        return {"messages": found[start:end], "has_more": bool(more), **more}

    def _find(self, channel, ts):
        return next((each for each in self.messages if (each.channel, each.id) == (channel, ts)), None)

    def _message(self, role, channel, root, wire):
        self._last = max(time.time(), self._last + 0.00001)
        wire |= {"type": "message", "user": self.people[role], "ts": f"{self._last:.6f}", "team": TEAM}
        wire |= ({"thread_ts": root} if root else {}) | ({"bot_id": BOT} if role == "bot" else {})
        if parent := root and self._find(channel, root):
            parent.wire |= {"thread_ts": root, "latest_reply": wire["ts"]}
        self.messages.append(Posted(wire["ts"], channel, root, role, wire["text"], {}, wire))
        return self.messages[-1]

    # Socket Mode

    async def _dispatch(self, posted, **changes):
        event = posted.wire | {"channel": posted.channel, "channel_type": "channel", "event_ts": posted.id} | changes
        payload = {"type": "event_callback", "token": "unused", "team_id": TEAM, "api_app_id": APP, "event": event}
        payload |= {"event_id": f"Ev{posted.id}{event['type']}{posted.edits}", "event_time": int(float(posted.id))}
        payload["authorizations"] = [{"team_id": TEAM, "user_id": self.people["bot"], "is_bot": True}]
        envelope = {"type": "events_api", "envelope_id": f"e{next(self._counter)}", "payload": payload}
        self.unacknowledged[envelope["envelope_id"]] = envelope | {"accepts_response_payload": False}
        await self._send(envelope["envelope_id"], 0)

    async def _send(self, envelope_id, attempt):
        """To one of the open connections."""
        if self.sockets and not self.sockets[-1].transport.is_closing():
            retry = {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
            await self.sockets[-1].socket.send_json(self.unacknowledged[envelope_id] | retry)

    async def _link(self, request):
        """What was not acknowledged comes again at once. The real wait is one to five minutes."""
        if request.query["ticket"] not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(connection := Connection(socket, request.transport))
        await socket.send_json(
            {"type": "hello", "num_connections": len(self.sockets), "connection_info": {"app_id": APP}}
        )
        for envelope_id in list(self.unacknowledged):
            await self._send(envelope_id, 1)
        self.connections += 1
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    self.unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            self.sockets[:] = [each for each in self.sockets if each is not connection]
        return socket
