"""One review's cap, within the cap of a whole evaluation."""

from nitless.core.errors import OverBudget
from nitless.core.report import Attempt
from nitless.llm.budget import Budget, Reservation


class NestedBudget(Budget):
    """One review's budget, whose spending also counts against the evaluation's `total`.

    The review plans for its own cap alone, so a model that runs late gets the same chance as the others.
    """

    def __init__(self, limit_usd: float, total: Budget) -> None:
        super().__init__(limit_usd)
        self.hit_total_cap = False
        self._total = total
        self._in_total: dict[Reservation, Reservation] = {}

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> Reservation:
        own = await super().reserve(purpose, model, usd, least=least)
        try:
            self._in_total[own] = await self._total.reserve(purpose, model, own.usd)
        except OverBudget:
            self.hit_total_cap = True
            raise
        finally:
            if own not in self._in_total:
                own.release()
        return own

    def close(self, reservation: Reservation, attempt: Attempt | None) -> None:
        super().close(reservation, attempt)
        if in_total := self._in_total.pop(reservation, None):
            self._total.close(in_total, attempt)
