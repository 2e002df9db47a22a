"""Slicer's REST API on loopback. Each "VM" is a bubblewrap sandbox, so commands really run."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import re
from urllib.parse import parse_qs, urlsplit

import h11

from nitless.broker.exchange import Exchange, next_event
from nitless.config.settings import Settings
from nitless.sandbox.base import SandboxError, discard
from nitless.sandbox.bubblewrap import Bubblewrap

GIB = 2**30


class FakeSlicer:
    """Serves while inside `async with`."""

    def __init__(self, socket_path=None):
        self.token = "canary-slicer-token-77c2"
        self.groups = {"sbox": {"ram_bytes": GIB, "mode": "isolated"}}
        self.nodes = {}  # By host name: the launch request.
        self.launches = []
        self.secrets = []
        self.typed_frames = self.describes_vms = True
        self._socket_path = socket_path
        self._machines, self._numbers, self._serving = {}, itertools.count(1), set()

    async def __aenter__(self):
        if self._socket_path:
            self._server = await asyncio.start_unix_server(self._accept, self._socket_path)
            self.url = str(self._socket_path)
        else:
            self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
            self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
        await self.restart()

    async def restart(self):
        """A restart of the daemon drops every VM."""
        for name in list(self.nodes):
            await self._drop(name)

    def settings(self):
        return {"sandbox": "slicer", "slicer_url": self.url, "slicer_token": self.token}

    async def _drop(self, name):
        del self.nodes[name]
        if machine := self._machines.pop(name, None):
            await machine.__aexit__()

    def _accept(self, reader, writer):
        self._serving.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader, writer):
        http = h11.Connection(h11.SERVER)
        with contextlib.closing(writer), contextlib.suppress(OSError, h11.ProtocolError, SandboxError):
            if isinstance(request := await next_event(http, reader), h11.Request):
                exchange = Exchange(http, request, reader, writer)
                status, reply = await self._route(exchange)
                content = reply if hasattr(reply, "__aiter__") else json.dumps(reply).encode()
                await exchange.answer(status, {"connection": "close"}, content)

    async def _route(self, exchange):
        url = urlsplit(exchange.target)
        query, call = parse_qs(url.query, keep_blank_values=True), f"{exchange.method} {url.path}"
        if exchange.headers.get("authorization") != f"Bearer {self.token}":
            return 401, {"error": "unauthorized"}
        if call == "GET /hostgroup":
            return 200, [{"name": name, "ram_bytes": group["ram_bytes"]} for name, group in self.groups.items()]
        if call == "GET /secrets":
            return 200, [{"name": name} for name in self.secrets] or None
        if re.fullmatch(r"GET /hostgroup/\w+/nodes", call):
            nodes = [{"hostname": name, "tags": node["tags"]} for name, node in self.nodes.items()]
            return 200, [node for node in nodes if set(query.get("tag", ())) <= set(node["tags"])] or None
        if found := re.fullmatch(r"POST /hostgroup/(\w+)/nodes", call):
            return await self._launch(found[1], json.loads(await exchange.body(2**20)), query)
        found = re.fullmatch(r"(\w+) /(?:vm|hostgroup/\w+/nodes)/([\w-]+)(/\w+)?", call)
        if not found or found[2] not in self.nodes:
            return 404, {"error": "not found"}
        name, node = found[2], self.nodes[found[2]]
        match found[1], found[3]:
            case "DELETE", None:
                await self._drop(name)
                return 200, {"message": "Node deleted"}
            case "GET", None if self.describes_vms:
                network = {"mode": self.groups[node["group"]]["mode"], "effective": node.get("network", {})}
                return 200, {"hostname": name, "network": network}
            case "POST", "/cp" if exchange.headers["content-type"] == "application/octet-stream":
                failed = await self._machines[name].execute(["dd", f"of={query['path'][0]}"], _body(exchange), discard)
                return (500, {"error": "copy failed"}) if failed else (200, {})
            case "POST", "/exec":
                return 200, self._frames(self._machines[name], query, _body(exchange) if "stdin" in query else None)
        return 404, {"error": "not found"}

    async def _launch(self, group, request, query):
        if request.get("ram_bytes", 0) > self.groups[group]["ram_bytes"]:
            return 400, {"error": "ram_bytes exceeds the host group's"}
        assert query["wait"] == ["agent"], "without it, the agent would not be up yet"
        name = f"{group}-{next(self._numbers)}"
        self.launches.append(request)
        self.nodes[name] = request | {"group": group}
        size = Settings(sandbox_memory_mb=request["ram_bytes"] // 2**20, sandbox_processes=200)
        self._machines[name] = await Bubblewrap(size, os.environ).__aenter__()
        return 201, {"hostname": name}

    async def _frames(self, machine, query, stdin):
        assert (query["stdio"], query["stdout"], query["shell"]) == (["base64"], ["true"], [""])
        output = asyncio.Queue(4)

        async def run():
            try:
                status = await machine.execute([*query["cmd"], *query.get("args", ())], stdin, output.put)
            except (SandboxError, h11.ProtocolError):
                status = None
            await output.put(status)

        running = asyncio.create_task(run())
        try:
            if self.typed_frames:
                yield _line(type="started", pid=1)
            while isinstance(chunk := await output.get(), bytes):
                text = base64.b64encode(chunk).decode()
                yield _line(
                    encoding="base64", **({"type": "stdout", "data": text} if self.typed_frames else {"stdout": text})
                )
            if chunk is not None:
                failure = {"error": f"exit status {chunk}"} if chunk else {}
                yield _line(exit_code=chunk, **failure, **({"type": "exit"} if self.typed_frames else {}))
        finally:
            running.cancel()


def _line(**fields):
    return json.dumps({"exit_code": 0} | fields).encode() + b"\n"


async def _body(exchange):
    while isinstance(event := await next_event(exchange.http, exchange.reader), h11.Data):
        yield bytes(event.data)
