"""The HTTP side of a forge under test: it counts API calls and fails the ones that a test asks it to."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from tests.fakes.http_server import LoopbackServer


class Request(Struct):
    """Header names are in lower case."""

    method: str
    target: str
    headers: dict
    body: bytes = b""

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Reply(Struct):
    status: int
    body: bytes = b""
    headers: list = []

    @classmethod
    def of(cls, status, value, headers=None):
        body = b"" if status in (204, 205, 304) else json.dumps(value).encode()
        return cls(status, body, [("Content-Type", "application/json"), *(headers or {}).items()])


class Fault(Struct):
    method: str
    path: str
    reply: Reply | None
    after: bool
    times: int
    wait: object = None


class Front:
    def __init__(self, answer, tls=None):
        self.calls, self.faults = [], []
        self._answer, self._lock = answer, threading.Lock()
        self._server = LoopbackServer(_Handler)
        self._server.front = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._server.start()

    def close(self):
        self._server.stop()

    def fail(self, method, path, status=502, *, after=False, times=1, headers=None, message="Server Error"):
        """Fail requests whose path has this pattern, `after` doing them or instead. A status of None hangs up."""
        reply = status and Reply.of(status, {"message": message}, headers)
        self.faults.append(Fault(method, path, reply, after, times))

    @contextmanager
    def pausing(self, method, path, *, after=False):
        """Hold the next such request until the block ends, then hang up. Yields an event for its arrival."""
        reached, released = threading.Event(), threading.Event()
        self.faults.append(Fault(method, path, None, after, 1, lambda: (reached.set(), released.wait())))
        try:
            yield reached
        finally:
            released.set()

    def handle(self, request):
        with self._lock:
            if re.search(r"/(?:api|rest|2\.0)/", request.path):
                self.calls.append(f"{request.method} {request.path}")
            due = (f for f in self.faults if f.times and f.method == request.method and re.search(f.path, request.path))
            if fault := next(due, None):
                fault.times -= 1
        reply = self._answer(request) if not fault or fault.after else None
        if fault and fault.wait:
            fault.wait()
        return fault.reply if fault else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # Tests kill their clients.
            self.close_connection = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.front.handle(Request(self.command, self.path, headers, self._body()))
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise ConnectionResetError("the client ended in the middle of its request")
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)
