"""A bounded cache for a long-lived adapter."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 500


class LruDict(dict[K, V], Generic[K, V]):
    """A dict that drops the entry written longest ago when it is full."""

    def put(self, key: K, value: V) -> V:
        self.pop(key, None)
        self[key] = value
        if len(self) > MAX_ENTRIES:
            del self[next(iter(self))]
        return value
