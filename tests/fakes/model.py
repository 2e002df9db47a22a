"""A model server on loopback that speaks chat completions, Anthropic's messages and OpenAI's responses.

    model.will(calls("read_file", path="a.py"), findings(finding("a.py", 3, "b = 1/0")))
    model.always(lambda seen: error(429) if "b.py" in seen.text else findings())

A reply is text, one of the helpers below, or a function from the request to either. With no script it finds nothing.
"""

import contextlib
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

from nitless.llm.client import PRICE_CHECK_TEXT
from tests.fakes import model_apis
from tests.fakes.http_server import LoopbackServer
from tests.fakes.model_apis import Refusal

PRICES = ("prompt", "completion")


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()  # Pairs of name and arguments.
    finish: str = "stop"  # Or "length", "refusal".
    cost: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    thinking: str | None = None
    after: threading.Event | None = None  # The answer is held back until this is set.
    breaks: str | None = None  # Before its last events, a stream "ends", "stalls" or "fails".


@dataclass
class Raw:
    body: object  # Bytes, or a value to send as JSON. None hangs up.
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    events: list
    stalls: bool = False


class Hang:
    """Sends blanks for ever, as OpenRouter does while it waits, so that no read timeout fires."""


def finding(file, line, quote, **fields):
    defaults = {"title": f"Defect at {file}:{line}", "category": "correctness", "severity": "high"}
    defaults |= {"confidence": "high", "failure_scenario": "A caller passes zero, and the request crashes."}
    return {"file": file, "line": line, "quote": quote} | defaults | fields


def findings(*found, summary="The change edits the code.", **say):
    return Say(json.dumps({"summary": summary, "findings": list(found)}), **say)


def calls(name, /, **arguments):
    return Say(calls=((name, arguments),))


def cut_off(text=""):
    return Say(text, finish="length")


def error(status, message="Scripted failure", *, retry_after=0, inside_200=False, **fields):
    body = {"error": {"code": status, "message": message} | fields}
    return Raw(body, 200 if inside_200 else status, {} if retry_after is None else {"Retry-After": str(retry_after)})


@dataclass
class Seen:
    """One request. `turns` holds (role, text) pairs, the same in every API."""

    path: str
    headers: dict
    body: dict
    turns: list = field(default_factory=list)
    behind_alias: str | None = None

    @property
    def text(self):
        return "\n".join(text for _, text in self.turns)

    @property
    def model(self):
        return self.body["model"]

    @property
    def served(self):
        """The model whose rules hold."""
        return self.behind_alias or self.model

    @property
    def tools(self):
        """The tools that may be called."""
        if self.body.get("tool_choice") in ("none", {"type": "none"}):
            return []
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def tool_results(self):
        return [text for role, text in self.turns if role == "tool"]

    @property
    def output_limit(self):
        return next((self.body[name] for name in model_apis.LIMITS if name in self.body), None)


class FakeModel(LoopbackServer):
    """Serves while inside `with`. A token is four characters."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.key = "canary-model-key-5b1e"  # None takes any.
        self.models = None  # The names that it knows. None takes any.
        self.cost = None  # USD that each reply reports.
        self.price = None  # USD per million tokens, in and out. What they come to is added to `billed`.
        self.tells_price = False  # Whether a reply reports that sum.
        self.billed = 0
        self.price_checks = []  # They are answered apart from the script, and refused unless there is a `price`.
        self.tier = None  # The `service_tier` that each reply reports.
        self.serves = None  # The model behind every name, as with Azure's deployments.
        self.window = None  # A longer request is refused.
        self.silent_window = None  # A longer prompt is cut, as Ollama does.
        self.refuses = {}  # The complaint for each request field that it does not take.
        self.most_at_once = 0
        self.arrived = threading.Semaphore(0)  # Released once for each request.
        self.streams = True  # False ignores `stream`, and answers in plain JSON.
        self.reply_headers = {}
        self.cache = set()
        self.closing = threading.Event()
        self._script, self._default = deque(), findings()
        self._lock, self._running = threading.Lock(), 0

    def will(self, *replies):
        self._script.extend(replies)

    def always(self, reply):
        self._default = reply

    def env(self, model="fake-model"):
        return {"NITLESS_BASE_URL": self.url, "NITLESS_API_KEY": self.key or "", "NITLESS_MODEL": model}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.stop()

    def answer(self, seen, api):
        if PRICE_CHECK_TEXT in str((seen.body.get("messages") or seen.body.get("input") or "")[:1]):
            return self._answer_price_check(seen, api)
        with self._lock:
            self.requests.append(seen)
            self._running += 1
            self.most_at_once = max(self.most_at_once, self._running)
        try:
            try:
                self._check(seen, api)
                with self._lock:
                    reply = self._script.popleft() if self._script else self._default
            finally:
                self.arrived.release()
            reply = reply(seen) if callable(reply) else reply
            reply = Say(reply) if isinstance(reply, str) else reply
            return self._spoken(seen, api, reply) if isinstance(reply, Say) else reply
        except Refusal as refusal:
            return Raw(api.refusal(refusal), refusal.status)
        finally:
            with self._lock:
                self._running -= 1

    def _answer_price_check(self, seen, api):
        self.price_checks.append(seen)
        try:
            if not self.price:
                raise Refusal("The output limit was reached before any answer")
            self._check(seen, api)
        except Refusal as refusal:
            return Raw(api.refusal(refusal), refusal.status)
        return self._spoken(seen, api, Say("one one", finish="length", completion_tokens=seen.output_limit))

    def _check(self, seen, api):
        if self.key and (sent := api.key(seen.headers)) != self.key:
            raise Refusal(f"Incorrect API key provided: {sent}", 401)
        seen.behind_alias = self.serves
        seen.turns = api.check(seen)
        if self.models is not None and seen.model not in self.models:
            raise Refusal(f"The model `{seen.model}` does not exist", 404)
        for name, complaint in self.refuses.items():
            if name in seen.body:
                raise Refusal(complaint)
        ceiling = seen.body.get("provider", {}).get("max_price")  # OpenRouter's.
        if self.price and ceiling and any(float(ceiling[k]) < p for k, p in zip(PRICES, self.price, strict=True)):
            raise Refusal("No endpoints found that satisfy the max price for this request", 404)
        if self.window and (asked := len(seen.text) // 4 + (seen.output_limit or 0)) > self.window:
            raise Refusal(api.OVERFLOW.format(window=self.window, asked=asked))

    def _spoken(self, seen, api, say):
        while say.after and not say.after.wait(0.02) and not self.closing.is_set():
            pass
        prompt = min(len(seen.text) // 4, self.silent_window or 10**9)
        completion = (len(say.text) + len(json.dumps(say.calls))) // 4
        usage = model_apis.Usage(
            prompt if say.prompt_tokens is None else say.prompt_tokens,
            completion if say.completion_tokens is None else say.completion_tokens,
            self.cost if say.cost is None else say.cost,
        )
        if self.price:
            usd = (usage.prompt * self.price[0] + usage.completion * self.price[1]) / 1e6
            usage = usage._replace(cost=usd if self.tells_price else None)
            with self._lock:
                self.billed += usd
        body = api.reply(seen, say, usage, self.cache) | {"model": self.serves or seen.model}
        body |= {"service_tier": self.tier} if self.tier else {}
        if not (seen.body.get("stream") and self.streams):
            return Raw(body)
        events = list(api.events(seen, body))
        if say.breaks:
            events = events[: api.last_events(events)] + [api.STREAM_ERROR] * (say.breaks == "fails")
        return Stream([model_apis.encoded(event) for event in events], stalls=say.breaks == "stalls")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # The client may hang up.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        api = model_apis.ROUTES.get(urlsplit(self.path).path)
        reply = self.server.answer(seen, api) if api else Raw(b"404 page not found", 404)
        if isinstance(reply, Stream):
            self._stream(reply)
        else:
            self._drip() if isinstance(reply, Hang) else self._send(reply)

    def _stream(self, stream):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        for name, value in ({"Transfer-Encoding": "chunked"} | self.server.reply_headers).items():
            self.send_header(name, value)
        self.end_headers()
        content = "".join(stream.events).encode()
        for chunk in (content[: len(content) // 2], content[len(content) // 2 :]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if stream.stalls:
            self.server.closing.wait()
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, reply):
        if reply.body is None:
            self.close_connection = True
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | self.server.reply_headers | reply.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _drip(self):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        while not self.server.closing.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server
