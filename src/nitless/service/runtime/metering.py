"""Meter a job's model calls: reserve each against the daily caps, and save each reply so that it is paid for once."""

import asyncio
import hashlib
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import TypeVar

import httpx2
import msgspec
import sqlalchemy as sa

from nitless.config.service import ServiceSettings
from nitless.config.settings import Settings
from nitless.core.pulls import RepoRef
from nitless.core.report import Attempt
from nitless.core.secrets import redacted_json
from nitless.llm.budget import Budget, Reservation, SpendingBlocked
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.llm.messages import ModelReply, ModelRequest
from nitless.policy.triggers import RepoConfig
from nitless.review.input import Model
from nitless.service.config import Config, merged
from nitless.service.runtime.metrics import Metrics, label
from nitless.store import checkpoints, overrides, spend
from nitless.store.database import Store, after_commit, lock
from nitless.store.overrides import EVERYWHERE
from nitless.store.vault import Vault

log = logging.getLogger(__name__)

T = TypeVar("T")

WARN_AT = 0.8
_NONCE = re.compile(rb"(?<=<<<)[0-9a-f]{8,}")


class DailyCapReached(SpendingBlocked):
    """The next model call could pass a daily cap."""

    def __init__(self, tally: spend.DailySpend, needs_usd: float) -> None:
        super().__init__(tally.setting)
        self.tally, self.needs_usd = tally, needs_usd


class SpendMeter(Budget):
    """The budget of a service job, which also counts against the daily caps in the database.

    Call `resume`, set the limit, make model clients with `new_model`, and do the work inside `run`.
    """

    def __init__(
        self, store: Store, vault: Vault, metrics: Metrics, job: str, repo: RepoRef, caps: spend.DailyCaps
    ) -> None:
        super().__init__(0)
        self.vault = vault
        self.saved: dict[str, bytes] = {}  # The job's checkpoints, by name.
        self._store, self._metrics, self._job, self._repo, self._caps = store, metrics, job, repo, caps
        self._earlier: list[Attempt] = []
        self._open: dict[Reservation, str] = {}
        self._closed: dict[str, Attempt | None] = {}
        self._unsaved: dict[str, bytes] = {}
        self._cap_reached: DailyCapReached | None = None
        self._idle = asyncio.Event()
        self._idle.set()

    async def resume(self) -> None:
        """Loads what earlier attempts at this job saved and spent."""
        self.saved, self._earlier = await self._store.write(
            lambda db: (checkpoints.saved(db, self._job), spend.settle_lost(db, self._job))
        )

    async def run(self, work: Awaitable[T]) -> T:
        """The result of `work`.

        Raises a plain `DailyCapReached`, even if a task group or a sandbox hit the daily cap.
        """
        try:
            result = await work
        except ExceptionGroup:
            if self._cap_reached:
                raise self._cap_reached from None
            raise
        finally:
            await self.flush()
        if self._cap_reached:
            raise self._cap_reached
        return result

    def new_model(self, endpoint: Endpoint, settings: Settings, budget: Budget, http: httpx2.AsyncClient) -> Model:
        return _SavingClient(ModelClient(endpoint, settings, budget, http), self)

    def count_earlier(self) -> None:
        """Adds the cost of the job's earlier attempts.

        This is done after planning: with less money the plan could differ, and its requests would miss their saved
        replies.
        """
        self.attempts += self._earlier
        self._earlier = []

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> Reservation:
        self.count_earlier()
        await self.flush()
        reservation = await super().reserve(purpose, model, usd, least=least)
        if not self._cap_reached:
            charge = self._open[reservation] = secrets.token_hex(16)
            self._idle.clear()
            worst = Attempt(purpose, model, "error", charged=reservation.usd)
            try:
                full = await self._store.write(spend.reserve, charge, self._job, self._repo, self._caps, worst)
            except asyncio.CancelledError:
                reservation.release()
                raise
            if not full:
                return reservation
            self._cap_reached = DailyCapReached(full, reservation.usd)
        reservation.release()
        await self._idle.wait()  # The calls in flight are paid for, so let them end.
        raise self._cap_reached

    def close(self, reservation: Reservation, attempt: Attempt | None) -> None:
        super().close(reservation, attempt)
        if charge := self._open.pop(reservation, None):
            self._closed[charge] = attempt
        if not self._open:
            self._idle.set()

    def save(self, name: str, data: bytes) -> None:
        self._unsaved[name] = data

    async def flush(self) -> None:
        """Stores the calls that have ended, and their replies."""
        closed, unsaved = self._closed, self._unsaved
        self._closed, self._unsaved = {}, {}
        if closed or unsaved:
            writing = asyncio.ensure_future(self._store.write(self._write, closed, unsaved))
            try:
                await asyncio.shield(writing)
            except asyncio.CancelledError:  # Save what was paid for, even when cancelled.
                await asyncio.wait((writing,), timeout=5)
                raise

    def _write(self, db: sa.Connection, closed: dict[str, Attempt | None], unsaved: dict[str, bytes]) -> None:
        lock(db, "spend")
        for name, data in unsaved.items():
            checkpoints.save(db, self._job, name, data)
        for charge, attempt in closed.items():
            spend.settle(db, charge, attempt)
        attempts = [attempt for attempt in closed.values() if attempt]
        totals = spend.today(db, self._repo, self._caps) if any(attempt.charged for attempt in attempts) else ()
        after_commit(db, lambda: self._report_spend(attempts, totals))

    def _report_spend(self, attempts: list[Attempt], totals: tuple[spend.DailySpend, ...]) -> None:
        for attempt in attempts:
            self._metrics.cost.labels(label(self._repo), attempt.model).inc(attempt.charged)
        for tally in totals:
            before = tally.settled - sum(attempt.charged for attempt in attempts)
            if before < tally.cap * WARN_AT <= tally.settled:
                fields = {"cap": tally.setting, "cap_usd": tally.cap, "spent_usd": round(tally.settled, 4)}
                log.warning("80% of a daily cap is spent", extra={**fields, "repository": str(self._repo)})


class _SavingClient:
    """A model client that saves each reply, and reuses those that an earlier attempt at the job saved."""

    def __init__(self, client: ModelClient, meter: SpendMeter) -> None:
        self._client, self._meter = client, meter

    def prompt_room(self) -> int:
        return self._client.prompt_room()

    def report_progress(self, report: Callable[[str], None]) -> None:
        self._client.report_progress(report)

    def notices(self) -> list[str]:
        return self._client.notices()

    async def ask(self, request: ModelRequest, accept: Callable[[ModelReply], T]) -> T:
        name = _reply_name(request)
        self._meter.count_earlier()
        vault = self._meter.vault
        paid = _saved_replies(vault.decrypt(name, self._meter.saved.pop(name, b"[]")))
        replies = list(paid)

        def save_and_accept(reply: ModelReply) -> T:
            """A reply that `accept` refuses was paid for too, so it is saved first."""
            if not any(reply is earlier for earlier in paid):
                replies.append(reply)
                encoded = redacted_json(replies, keep={"reasoning", "calls"})
                self._meter.save(name, vault.encrypt_if_secret(name, encoded))
            return accept(reply)

        try:
            return await self._client.ask(request, save_and_accept, paid)
        finally:
            await self._meter.flush()


def deployment_cap(db: sa.Connection, config: Config) -> float:
    """`daily_cap_usd`, which the web app may have changed since the start."""
    values = merged(config.sources(EVERYWHERE, overrides.around(db, EVERYWHERE)))
    return float(values.get("daily_cap_usd", config.service.daily_cap_usd))


def caps_of(settings: ServiceSettings, repo_config: RepoConfig) -> spend.DailyCaps:
    return spend.DailyCaps(
        repo_config.values.get("daily_cap_usd", settings.daily_cap_usd), repo_config.policy.repository_daily_cap_usd
    )


def _saved_replies(data: bytes) -> list[ModelReply]:
    try:
        return msgspec.json.decode(data, type=list[ModelReply])
    except msgspec.ValidationError:  # An older nitless saved them.
        return []


def _reply_name(request: ModelRequest) -> str:
    """The same for the same question, although each run fences its data with a new nonce."""
    data = msgspec.json.encode(request)
    nonce = _NONCE.search(data)
    return f"reply {hashlib.sha256(data.replace(nonce[0], b'') if nonce else data).hexdigest()[:32]}"
