"""A job's model calls: each is first held against the daily caps, and every reply is saved, to be paid for once."""

import asyncio
import hashlib
import logging
import re
import secrets
from collections.abc import Callable
from typing import TypeVar

import httpx2
import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.pulls import RepoRef
from nitless.core.report import Attempt
from nitless.core.secrets import redacted_json
from nitless.llm.budget import Budget, Reservation
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.llm.messages import ModelReply, ModelRequest
from nitless.policy.triggers import RepoConfig
from nitless.review.runtime import Runtime
from nitless.service.runtime import metrics
from nitless.service.state import Service
from nitless.store import checkpoints, spend
from nitless.store.database import after_commit, lock

log = logging.getLogger(__name__)

T = TypeVar("T")

WARN_AT = 0.8
_NONCE = re.compile(rb"(?<=<<<)[0-9a-f]{8,}")


class DailyCapReached(Exception):
    """The next call could pass a daily cap. It comes out of `Stops.guard`."""

    def __init__(self, tally: spend.DailySpend, needs_usd: float) -> None:
        super().__init__(tally.setting)
        self.tally, self.needs_usd = tally, needs_usd


class SpendMeter:
    """Run the work under `service.stops.guard(job, ...)` with `meter.host`, and `flush` when it ends."""

    def __init__(
        self,
        service: Service,
        job: str,
        repo: RepoRef,
        rules: RepoConfig,
        saved: dict[str, bytes],
        earlier: list[Attempt],
    ) -> None:
        self.on_first_call: Callable[[], None] = lambda: None  # From then on, the job mostly waits.
        self.host: Runtime = replace(service.host(rules), new_budget=self._new_budget, new_model=self._new_model)
        self.saved, self._earlier = saved, earlier
        self._service, self._job, self._repo, self._caps = service, job, repo, caps_of(service, rules)
        self._open: dict[Reservation, str] = {}
        self._closed: dict[str, Attempt | None] = {}
        self._unsaved: dict[str, bytes] = {}
        self._quiet = asyncio.Event()
        self._quiet.set()

    @classmethod
    async def resume(cls, service: Service, job: str, repo: RepoRef, rules: RepoConfig) -> "SpendMeter":
        saved, earlier = await service.store.write(lambda db: (checkpoints.saved(db, job), spend.settle_lost(db, job)))
        return cls(service, job, repo, rules, saved, earlier)

    def count_earlier(self, budget: Budget) -> None:
        """Not before the first call: the work is planned by what is left, and must be planned as it was before."""
        budget.attempts += self._earlier
        self._earlier = []

    async def hold(self, reservation: Reservation) -> None:
        charge = self._open[reservation] = secrets.token_hex(16)
        self._quiet.clear()
        worst = Attempt(reservation.purpose, reservation.model, "error", charged=reservation.usd)
        try:
            full = await self._service.store.write(spend.reserve, charge, self._job, self._repo, self._caps, worst)
        except asyncio.CancelledError:
            reservation.release()
            raise
        if full:
            reservation.release()
            await self._quiet.wait()  # The calls in flight are paid for, so let them end.
            self._service.stops.interrupt(self._job, DailyCapReached(full, reservation.usd))
            await asyncio.Future()  # Until the guard cancels us.

    def close(self, reservation: Reservation, attempt: Attempt | None) -> None:
        if charge := self._open.pop(reservation, None):
            self._closed[charge] = attempt
        if not self._open:
            self._quiet.set()

    def keep(self, name: str, data: bytes) -> None:
        self._unsaved[name] = data

    async def flush(self) -> None:
        """Writes down the calls that have ended, and their replies."""
        closed, unsaved = self._closed, self._unsaved
        self._closed, self._unsaved = {}, {}
        if closed or unsaved:
            writing = asyncio.ensure_future(self._service.store.write(self._write, closed, unsaved))
            try:
                await asyncio.shield(writing)
            except asyncio.CancelledError:  # What is paid for is saved, even so.
                await asyncio.wait((writing,), timeout=5)
                raise

    def _write(self, db: sa.Connection, closed: dict[str, Attempt | None], unsaved: dict[str, bytes]) -> None:
        lock(db, "spend")
        for name, data in unsaved.items():
            checkpoints.save(db, self._job, name, data)
        for charge, attempt in closed.items():
            spend.settle(db, charge, attempt)
        attempts = [attempt for attempt in closed.values() if attempt]
        tallies = spend.today(db, self._repo, self._caps) if any(attempt.charged for attempt in attempts) else ()
        after_commit(db, lambda: self._tell(attempts, tallies))

    def _tell(self, attempts: list[Attempt], tallies: tuple[spend.DailySpend, ...]) -> None:
        for attempt in attempts:
            self._service.metrics.cost.labels(metrics.label(self._repo), attempt.model).inc(attempt.charged)
        for tally in tallies:
            before = tally.settled - sum(attempt.charged for attempt in attempts)
            if before < tally.cap * WARN_AT <= tally.settled:
                facts = {"cap": tally.setting, "cap_usd": tally.cap, "spent_usd": round(tally.settled, 4)}
                log.warning("80% of a daily cap is spent", extra={**facts, "repository": str(self._repo)})

    def _new_budget(self, limit_usd: float) -> Budget:
        return _MeteredBudget(limit_usd, self)

    def _new_model(self, endpoint: Endpoint, settings: Settings, budget: Budget, http: httpx2.AsyncClient) -> "_Saving":
        # In these cases a sandbox or the search is still to come, so the job keeps its place at the gate.
        has_work_left = settings.prove or settings.engine != "builtin" or endpoint.model == settings.screening_model
        return _Saving(ModelClient(endpoint, settings, budget, http), self, only_waits=not has_work_left)


class _MeteredBudget(Budget):
    def __init__(self, limit_usd: float, meter: SpendMeter) -> None:
        super().__init__(limit_usd)
        self._meter = meter

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> Reservation:
        self._meter.count_earlier(self)
        await self._meter.flush()
        reservation = await super().reserve(purpose, model, usd, least=least)
        await self._meter.hold(reservation)
        return reservation

    def close(self, reservation: Reservation, attempt: Attempt | None) -> None:
        super().close(reservation, attempt)
        self._meter.close(reservation, attempt)


class _Saving:
    def __init__(self, client: ModelClient, meter: SpendMeter, *, only_waits: bool) -> None:
        self._client, self._meter, self._only_waits = client, meter, only_waits

    def prompt_room(self) -> int:
        return self._client.prompt_room()

    async def ask(self, request: ModelRequest, accept: Callable[[ModelReply], T]) -> T:
        name = _name(request)
        self._meter.count_earlier(self._client.budget)
        if self._only_waits:
            self._meter.on_first_call()
        paid = _saved_replies(self._meter.saved.pop(name, b"[]"))
        replies = list(paid)

        def keep_and_accept(reply: ModelReply) -> T:
            """One that is refused was paid for as well."""
            if not any(reply is earlier for earlier in paid):
                replies.append(reply)
                self._meter.keep(name, redacted_json(replies, keep={"reasoning", "calls"}))
            return accept(reply)

        try:
            return await self._client.ask(request, keep_and_accept, paid)
        finally:
            await self._meter.flush()


def caps_of(service: Service, rules: RepoConfig) -> spend.DailyCaps:
    return spend.DailyCaps(service.settings.daily_cap_usd, rules.policy.repository_daily_cap_usd)


def _saved_replies(data: bytes) -> list[ModelReply]:
    try:
        return msgspec.json.decode(data, type=list[ModelReply])
    except msgspec.ValidationError:  # An older nitless saved them.
        return []


def _name(request: ModelRequest) -> str:
    """The same for the same question, although each run fences its data with a new nonce."""
    data = msgspec.json.encode(request)
    nonce = _NONCE.search(data)
    return f"reply {hashlib.sha256(data.replace(nonce[0], b'') if nonce else data).hexdigest()[:32]}"
