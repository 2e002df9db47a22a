"""How long to wait before trying again: one policy for every service."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime

from msgspec import Struct

TRIES = 4
LONGEST_WAIT = 120.0


class RetryPolicy(Struct, frozen=True):
    """How many seconds one call may wait for a rate limit to end, and the clock to wait with."""

    longest_wait: float = LONGEST_WAIT
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    now: Callable[[], float] = time.time


def backoff(failures: int) -> float:
    return min(2.0 ** (failures - 2), 30) * random.uniform(0.75, 1.25)


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that a reply asks us to wait, if it says."""
    try:
        if after := headers.get("retry-after"):
            moment = now + float(after) if after[0].isdigit() else parsedate_to_datetime(after).timestamp()
            return max(moment - now, 0)
        for prefix in ("x-ratelimit", "ratelimit"):
            if headers.get(f"{prefix}-remaining") == "0" and (reset := headers.get(f"{prefix}-reset")):
                return max(float(reset) - now, 0)
    except (ValueError, OverflowError):
        return None
    return None
