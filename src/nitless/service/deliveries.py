"""What became of a forge's latest webhook deliveries."""

import time

from msgspec import Struct

_RECENT_SECONDS = 3600


class DeliveryStatus(Struct):
    """When this process last accepted and refused a delivery. It is not stored, since anyone can cause a refusal."""

    accepted_at: float = 0
    refused_at: float = 0
    problem: str = ""

    @property
    def is_failing(self) -> bool:
        """A later success does not clear a recent refusal, since each repository may have its own webhook."""
        return self.refused_at > min(self.accepted_at, time.time() - _RECENT_SECONDS)
