"""What a long-lived adapter remembers between calls, within a bound."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 500


class LruDict(dict[K, V], Generic[K, V]):
    def keep(self, key: K, value: V) -> V:
        self.pop(key, None)
        self[key] = value
        if len(self) > MAX_ENTRIES:
            del self[next(iter(self))]
        return value
