"""`/healthz` and `/metrics`. Neither needs a sign-in, so neither names a repository to a stranger."""

import asyncio
import hmac
import time
from contextlib import suppress

import sqlalchemy as sa
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from nitless.service.runtime.metering import deployment_cap
from nitless.service.state import Service
from nitless.store import event_log, findings, reviews, sessions, spend
from nitless.store.database import StoreError

_DATABASE_TIMEOUT = 3
_PROBE_SECONDS = 1
_FINDING_DAYS = 30


class _WriteProbe:
    """Tests that the database takes writes. Requests share one test, so that they cannot crowd out deliveries."""

    def __init__(self, service: Service) -> None:
        self._service, self._lock = service, asyncio.Lock()
        self._passed, self._expires = False, 0.0

    async def passes(self) -> bool:
        async with self._lock:
            if time.monotonic() >= self._expires:
                try:
                    async with asyncio.timeout(_DATABASE_TIMEOUT):
                        await self._service.quick_store.write(event_log.probe)
                    self._passed = True
                except (StoreError, TimeoutError):
                    self._passed = False
                self._expires = time.monotonic() + _PROBE_SECONDS
            return self._passed


def routes(service: Service) -> list[BaseRoute]:
    probe = _WriteProbe(service)

    async def health(_: Request) -> Response:
        if not await probe.passes():
            return JSONResponse({"status": "the database cannot be written"}, 503)
        return JSONResponse({"status": "ok"})

    async def metrics(request: Request) -> Response:
        token, given = service.settings.metrics_token, request.headers.get("authorization", "")
        is_operator = bool(token) and hmac.compare_digest(given.encode(), f"Bearer {token}".encode())
        with suppress(StoreError, TimeoutError):  # The counters matter most when the database is down.
            async with asyncio.timeout(_DATABASE_TIMEOUT):
                await service.quick_store.read(read_gauges)
        return Response(service.metrics.text(by_repository=is_operator), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def read_gauges(db: sa.Connection) -> None:
        for state, number in reviews.count_active(db).items():
            service.metrics.active.labels(state).set(number)
        for state, number in sessions.count_by_state(db).items():
            service.metrics.sessions.labels(state).set(number)
        counts = findings.count_since(db, int(time.time() // spend.DAY) - _FINDING_DAYS + 1)
        service.metrics.findings.clear()
        for (model, state), total in counts.items():
            service.metrics.findings.labels(model, state).set(total)
        service.metrics.spent_today.set(spend.total_today(db))
        service.metrics.daily_cap.set(deployment_cap(db, service.config))

    return [Route("/healthz", health), Route("/metrics", metrics)]
