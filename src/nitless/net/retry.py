"""How long to wait before trying again: one policy for every service."""

import random
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

TRIES = 4
LONGEST_WAIT = 120.0


def backoff(failures: int) -> float:
    return min(2.0 ** (failures - 2), 30) * random.uniform(0.75, 1.25)


def asked_wait(headers: Mapping[str, str], now: float) -> float | None:
    """The seconds that a reply asks us to wait, if it says."""
    try:
        if after := headers.get("retry-after"):
            moment = now + float(after) if after[0].isdigit() else parsedate_to_datetime(after).timestamp()
            return max(moment - now, 0)
        for prefix in ("x-ratelimit", "ratelimit"):
            if headers.get(f"{prefix}-remaining") == "0" and (reset := headers.get(f"{prefix}-reset")):
                return max(float(reset) - now, 0)
    except ValueError:
        return None
    return None
