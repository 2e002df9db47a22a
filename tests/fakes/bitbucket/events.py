"""A webhook, as either edition signs it."""

import hmac
import json
import uuid

from msgspec import Struct, field


class Event(Struct):
    name: str
    payload: dict
    id_header: str
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    def signed(self, secret):
        body = json.dumps(self.payload).encode()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {"X-Event-Key": self.name, self.id_header: self.guid, "Content-Type": "application/json"}
        return headers | {"X-Hub-Signature": f"sha256={signature}"}, body
