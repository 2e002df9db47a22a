"""Remember what was worked out about a text. The reviews of one repository meet the same files again and again."""

import hashlib
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_TEXTS = 2000


class TextCache(Generic[T]):
    """Results by a text's digest, so that no code is kept. It is emptied when full. Threads may share it."""

    def __init__(self) -> None:
        self._results: dict[bytes, T] = {}

    def get(self, text: str) -> T | None:
        return self._results.get(_digest(text))

    def put(self, text: str, result: T) -> None:
        if len(self._results) >= _MAX_TEXTS:
            self._results = {}
        self._results[_digest(text)] = result


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
