"""Stay under a rate limit."""

import asyncio
import time


class RateLimiter:
    """A limit of one call every `interval` seconds, after a first `burst` of them at once."""

    def __init__(self, interval: float, burst: int) -> None:
        self._interval, self._burst_seconds = interval, interval * (burst - 1)
        self._reserved_until = 0.0

    @property
    def is_free(self) -> bool:
        return self._reserved_until - self._burst_seconds <= time.monotonic()

    async def wait(self) -> None:
        now = time.monotonic()
        start_at = self._reserved_until - self._burst_seconds
        self._reserved_until = max(self._reserved_until, now) + self._interval
        await asyncio.sleep(start_at - now)

    def hold(self, seconds: float) -> None:
        """Allow no call for this long, as after a Retry-After header."""
        self._reserved_until = max(self._reserved_until, time.monotonic() + seconds + self._burst_seconds)
