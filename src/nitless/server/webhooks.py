"""Verify and store webhook deliveries, for jobs to handle later. None gets a 2xx unless it is stored."""

import asyncio
import logging
import time

from msgspec.structs import replace
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from nitless.core.errors import Rejected
from nitless.core.events import Assigned, Commented, Event, IssueOpened, PullOpened, ReviewSubmitted, WebhookDelivery
from nitless.service.config import ForgeConfig
from nitless.service.events.intake import store_delivery
from nitless.service.state import Service
from nitless.store import deliveries
from nitless.store.database import StoreError

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 25 * 2**20  # The most that any forge sends.
MAX_BUFFERED_BYTES = 4 * MAX_BODY_BYTES  # Across requests. A body is buffered before it can be verified.
MAX_TEXT_CHARS = 1_000_000  # Of a comment or description. Storing and loading one takes several copies.
READ_SECONDS = 10
NOTE_SECONDS = 60
STORE_SECONDS = 4  # Some forges hang up after five.


class _Refused(Exception):
    def __init__(self, status: int, result: str, message: str) -> None:
        super().__init__(message)
        self.status, self.result = status, result


class WebhookHandler:
    """The webhook endpoint. `missed` has, by site, when a delivery first could not be stored."""

    def __init__(self, service: Service) -> None:
        self.missed: dict[str, float] = {}
        self._service = service
        self._buffered_bytes = 0
        self._noted: dict[str, tuple[bool, float]] = {}

    @property
    def routes(self) -> list[BaseRoute]:
        # A forge follows no redirect, so a final slash has its own route.
        return [Route(path, self.receive, methods=["POST"]) for path in ("/webhooks/{forge}", "/webhooks/{forge}/")]

    async def receive(self, request: Request) -> Response:
        forge = next((f for f in self._service.config.forges.values() if f.name == request.path_params["forge"]), None)
        if not forge or not forge.webhook_secret:
            return PlainTextResponse("This endpoint is off. Set the forge's token and NITLESS_WEBHOOK_SECRET.\n", 404)
        try:
            delivery = self._parse(forge, request, await self._read(request))  # Frees the body before storing.
            is_new = await self._store(forge, delivery)
            status, result, message = (202, "stored", "Stored.") if is_new else (200, "repeated", "Stored before.")
        except _Refused as refused:
            status, result, message = refused.status, refused.result, str(refused)
            log.warning("delivery refused", extra={"forge": forge.name, "result": result, "detail": message})
        self._service.metrics.deliveries.labels(forge.name, result).inc()
        return PlainTextResponse(f"{message}\n", status, background=self._note(forge, status < 400, message))

    def _note(self, forge: ForgeConfig, is_accepted: bool, message: str) -> BackgroundTask | None:
        """Stores the result after the reply, for the web app. Anyone can cause a refusal, so repeats are left out."""
        webhook, now = deliveries.webhook_id(forge.site, forge.webhook_secret), time.time()
        was_accepted, at = self._noted.get(webhook, (None, 0.0))
        if is_accepted == was_accepted and now - at < NOTE_SECONDS:
            return None
        self._noted[webhook] = is_accepted, now
        return BackgroundTask(self._service.store.write, deliveries.note, webhook, is_accepted, now, message)

    async def _read(self, request: Request) -> bytes:
        too_large = _Refused(413, "too_large", f"A delivery may have {MAX_BODY_BYTES // 2**20} MB at most.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._buffered_bytes += len(chunk)
                    if len(body) > MAX_BODY_BYTES:
                        raise too_large
                    if self._buffered_bytes > MAX_BUFFERED_BYTES and len(body) > 2**20:
                        raise _Refused(503, "busy", "Too many large deliveries at once. Send it again.")
        except (TimeoutError, ClientDisconnect):
            raise _Refused(408, "cut_short", f"The body did not arrive within {READ_SECONDS} s.") from None
        finally:
            self._buffered_bytes -= len(body)
        return bytes(body)

    def _parse(self, forge: ForgeConfig, request: Request, body: bytes) -> WebhookDelivery:
        hooks = self._service.sites[forge.site].hooks
        if not hooks.verify(request.headers, body, forge.webhook_secret or ""):
            raise _Refused(401, "bad_signature", "The signature is wrong. Give the webhook and nitless one secret.")
        try:
            delivery = hooks.parse(request.headers, body)
        except Rejected as error:
            raise _Refused(400, "malformed", str(error)) from error
        return replace(delivery, event=_truncated(delivery.event), more=tuple(map(_truncated, delivery.more)))

    async def _store(self, forge: ForgeConfig, delivery: WebhookDelivery) -> bool:
        try:
            async with asyncio.timeout(STORE_SECONDS):
                return await self._service.quick_store.write(store_delivery, self._service, forge.site, delivery)
        except (StoreError, TimeoutError) as error:
            self.missed.setdefault(forge.site, time.time())
            log.error("a delivery could not be stored", extra={"error": str(error) or "The database is too slow."})
            raise _Refused(503, "not_stored", "The delivery could not be stored. Send it again.") from error


def _truncated(event: Event) -> Event:
    if isinstance(event, Commented):
        return replace(event, comment=replace(event.comment, body=event.comment.body[:MAX_TEXT_CHARS]))
    if isinstance(event, PullOpened | IssueOpened | Assigned | ReviewSubmitted):
        return replace(event, body=event.body[:MAX_TEXT_CHARS])
    return event
