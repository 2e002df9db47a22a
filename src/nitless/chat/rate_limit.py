"""Stay under a rate limit."""

import asyncio
import time


class RateLimiter:
    """One call every `gap` seconds, after a first `burst` of them at once."""

    def __init__(self, gap: float, burst: int) -> None:
        self._gap, self._slack = gap, gap * (burst - 1)
        self._booked_until = 0.0

    @property
    def is_free(self) -> bool:
        return self._booked_until - self._slack <= time.monotonic()

    async def wait(self) -> None:
        now = time.monotonic()
        turn = self._booked_until - self._slack
        self._booked_until = max(self._booked_until, now) + self._gap
        await asyncio.sleep(turn - now)

    def hold(self, seconds: float) -> None:
        """For when the service asks us to wait."""
        self._booked_until = max(self._booked_until, time.monotonic() + seconds + self._slack)
