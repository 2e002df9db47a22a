"""One review's cap, within the cap of a whole evaluation."""

from nitless.core.errors import OverBudget
from nitless.core.report import Attempt
from nitless.llm.budget import Budget, Reservation


class NestedBudget(Budget):
    """The review is planned for its own cap alone, so that every model gets the same chance however late it runs."""

    def __init__(self, limit_usd: float, total: Budget) -> None:
        super().__init__(limit_usd)
        self.starved = False
        self._total = total
        self._twins: dict[Reservation, Reservation] = {}

    async def reserve(self, purpose: str, model: str, usd: float, *, least: float | None = None) -> Reservation:
        own = await super().reserve(purpose, model, usd, least=least)
        try:
            self._twins[own] = await self._total.reserve(purpose, model, own.usd)
        except OverBudget:
            self.starved = True
            raise
        finally:
            if own not in self._twins:
                own.release()
        return own

    def close(self, reservation: Reservation, attempt: Attempt | None) -> None:
        super().close(reservation, attempt)
        if twin := self._twins.pop(reservation, None):
            self._total.close(twin, attempt)
