"""The dollar cap of one job. Every model call reserves from it first."""

import asyncio
import math
import time
from typing import Literal, Self

from nitless.core.errors import OverBudget
from nitless.core.report import Attempt
from nitless.llm.usage import TokenUsage

AttemptResult = Literal["ok", "invalid", "error", "timeout"]

ROUNDING = 1e-9


class SpendingBlocked(Exception):
    """A cap outside the job forbids the next model call. Unlike `OverBudget`, it ends the job with no result."""


class Budget:
    """The money that one job may spend on model calls. For use from one event loop."""

    def __init__(self, limit_usd: float) -> None:
        self.limit_usd = limit_usd
        self.setting = "max_cost_usd"  # The setting to raise for a higher limit, named in the error.
        self.pull_cap_usd = math.inf  # `max_pr_cost_usd`, for a budget that shares it with runs at the same time.
        self.attempts: list[Attempt] = []
        self._held: dict[Reservation, float] = {}
        self._last_by_purpose: dict[tuple[str, str], float] = {}
        self._freed = asyncio.Event()

    @property
    def spent(self) -> float:
        return sum(attempt.charged for attempt in self.attempts)

    @property
    def committed(self) -> float:
        """What is spent, and the most that the calls in flight can cost."""
        return self.spent + sum(self._held.values())

    @property
    def remaining(self) -> float:
        """What is not yet spent. Calls in flight may still use it."""
        return max(self.limit_usd - self.spent, 0)

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> "Reservation":
        """Hold `usd`, the call's worst case, or as little as `least` if no more is left.

        Waits while calls in flight hold the money.
        """
        while True:
            # Expect a call to cost at least as much as the last one with the same model and purpose.
            last = self._last_by_purpose.get((model, _kind(purpose)), 0)
            needed, remaining = max(usd if least is None else least, last), self.remaining
            if needed > remaining + ROUNDING:
                raise OverBudget(
                    f"the next model call could cost ${needed:.4f} and ${remaining:.4f} of the "
                    f"${self.limit_usd:g} cap is left: raise {self.setting}"
                )
            granted = min(max(usd, last), remaining)
            if not self._held or not granted or granted + sum(self._held.values()) <= remaining + ROUNDING:
                reservation = Reservation(self, purpose, model, granted)
                self._held[reservation] = granted
                return reservation
            await self._freed.wait()

    def close(self, reservation: "Reservation", attempt: Attempt | None) -> None:
        """Only the first closing of a reservation counts."""
        if self._held.pop(reservation, None) is None:
            return
        if attempt:
            self.attempts.append(attempt)
            # A call that timed out says nothing about what the next will cost.
            if attempt.usd or (attempt.charged and attempt.prompt_tokens):
                self._last_by_purpose[attempt.model, _kind(attempt.purpose)] = attempt.charged
        reservation.closed.set()
        self._freed.set()
        self._freed = asyncio.Event()

    async def flush(self) -> None:
        """Store the calls that have ended. Only the service's budget has anywhere to store them."""


class Reservation:
    """Money held for one model call. Use it in `with`.

    Left unsettled, as by a cancellation, it is charged in full, since the provider may still bill.
    """

    def __init__(self, budget: Budget, purpose: str, model: str, usd: float) -> None:
        self.purpose, self.model, self.usd = purpose, model, usd
        self.closed = asyncio.Event()
        self._budget = budget
        self._started = time.monotonic()

    def settle(
        self,
        result: AttemptResult,
        tokens: TokenUsage | None = None,
        *,
        usd: float | None = None,
        estimate: float | None = None,
    ) -> None:
        """Charge `estimate`, else the known cost `usd`, else all that was reserved."""
        tokens = tokens or TokenUsage()
        charged = next(amount for amount in (estimate, usd, self.usd) if amount is not None)
        seconds = round(time.monotonic() - self._started, 3)
        attempt = Attempt(
            self.purpose, self.model, result, tokens.prompt, tokens.completion, tokens.cached, usd, charged, seconds
        )
        self._budget.close(self, attempt)

    def release(self) -> None:
        """The call never ran, so it leaves no record."""
        self._budget.close(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.settle("error")


def _kind(purpose: str) -> str:
    """The label without its step: "turn" for "turn, step 2"."""
    return purpose.partition(",")[0]
