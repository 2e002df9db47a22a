"""Tell the user that a long model call is still producing text."""

import time
from collections.abc import Callable

from nitless.core.text import CHARS_PER_TOKEN


class StreamProgress:
    """Counts the text that a client's calls have streamed, and reports it at growing intervals."""

    def __init__(self, report: Callable[[str], None], now: Callable[[], float] = time.monotonic) -> None:
        self._report, self._now = report, now
        self._characters, self._interval = 0, 1.0
        self._reported_at: float | None = None

    def add(self, characters: int) -> None:
        self._characters += characters
        now = self._now()
        if self._reported_at is None:
            self._reported_at = now
        elif now - self._reported_at >= self._interval:
            self._reported_at, self._interval = now, min(self._interval * 1.5, 10)  # In a log, each report is a line.
            tokens = self._characters // CHARS_PER_TOKEN
            self._report(f"The model has written about {tokens:,} tokens" if tokens else "The model is thinking")
