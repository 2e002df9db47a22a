"""Hand a pull request from the event that queued a review to that review, which then need not read it again."""

import time

from nitless.core.pulls import Pull

FRESH_SECONDS = 30


class RecentPulls:
    """Pull requests that this process has just read, by event id.

    One may be stale, but a later push or close has its own event, which stops the review.
    """

    def __init__(self) -> None:
        self._read: dict[int, tuple[float, Pull]] = {}

    def put(self, event_id: int, pull: Pull) -> None:
        self._read = {event: entry for event, entry in self._read.items() if _is_fresh(entry[0])}
        self._read[event_id] = time.monotonic(), pull

    def peek(self, event_id: int) -> Pull | None:
        entry = self._read.get(event_id)
        return entry[1] if entry and _is_fresh(entry[0]) else None

    def take(self, event_id: int) -> Pull | None:
        """Returns the pull request only once, so that a retry reads the forge."""
        pull = self.peek(event_id)
        self._read.pop(event_id, None)
        return pull


def _is_fresh(read_at: float) -> bool:
    return time.monotonic() - read_at < FRESH_SECONDS
