"""Signed webhooks, sent in order from one thread and never sent again unasked."""

import hmac
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
from msgspec import Struct, field

from tests.fakes.github.state import new_id, stamp
from tests.programs import PLAIN_HTTP


class Event(Struct):
    name: str
    payload: dict
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    def signed(self, secret):
        """The headers and the body."""
        body = json.dumps(self.payload).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {"X-GitHub-Event": self.name, "X-GitHub-Delivery": self.guid, "Content-Type": "application/json"}
        return headers | {"X-Hub-Signature-256": f"sha256={signature}"}, body


class Attempt(Struct):
    event: Event
    hook: tuple
    at: float
    status: int
    id: int = field(default_factory=new_id)

    def shown(self):
        shown = {"id": self.id, "guid": self.event.guid, "event": self.event.name, "delivered_at": stamp(self.at)}
        return shown | {"status_code": self.status, "action": self.event.payload.get("action")}


class Webhooks:
    def __init__(self, now):
        self.attempts, self._now, self._thread = [], now, ThreadPoolExecutor(1)

    def send(self, event, url, secret):
        self._thread.submit(self._deliver, event, url, secret)

    def flush(self):
        self._thread.submit(lambda: None).result()

    def close(self):
        self._thread.shutdown(cancel_futures=True)

    def _deliver(self, event, url, secret):
        headers, body = event.signed(secret)
        try:
            status = httpx2.post(url, headers=headers, content=body, timeout=60, **PLAIN_HTTP).status_code
        except httpx2.TransportError:
            status = 502
        self.attempts.append(Attempt(event, (url, secret), self._now(), status))
