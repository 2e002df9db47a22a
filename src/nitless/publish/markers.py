"""The hidden first line of each of our comments. It stores a review's state in the pull request itself."""

import base64
import hmac
import re
import zlib
from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from nitless.core.pulls import PullRef
from nitless.core.secrets import redacted_json

T = TypeVar("T")
# "broken-check" takes the place of "review" on a review that reports a check which the change broke.
# "reserved" is the only one that is not a first line: it follows "status".
MarkerKind = Literal["status", "reserved", "finding", "review", "broken-check", "write-up", "reply", "answer", "cost"]

VERSION = 1
_MAX_CONTENT_BYTES = 2**21
_MARKER = re.compile(r"\A(?:<!-- |\[nitless\]: #)nitless:(\d+):([a-z-]+):([A-Za-z0-9+/=]+):([0-9a-f]+)(?: -->)?\s*")


class ParsedMarker(Struct, Generic[T], frozen=True):
    """A marker's `content`, or None if unreadable. Only `trusted` content may skip a review or lift a block."""

    content: T | None
    trusted: bool


class Markers:
    """Writes and reads the signed markers of one pull request. The first key signs, and any key verifies."""

    def __init__(self, keys: Sequence[str], pull: PullRef, *, html: bool) -> None:
        self._keys = [hmac.digest(key.encode(), b"nitless markers", "sha256") for key in keys]
        self._pull = str(pull).lower()
        self._html = html

    def write(self, kind: MarkerKind, content: object, body: str = "") -> str:
        payload = base64.b64encode(zlib.compress(redacted_json(content), 9)).decode()
        text = f"nitless:{VERSION}:{kind}:{payload}"
        text += f":{self._mac(self._keys[0], text)}"
        marker = f"<!-- {text} -->" if self._html else f"[nitless]: #{text}"
        return f"{marker}\n\n{body}".rstrip()

    def read(self, kind: MarkerKind, shape: type[T], comment: str) -> ParsedMarker[T] | None:
        found = _MARKER.match(comment)
        if not found or found[2] != kind:
            return None
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(found[3]), _MAX_CONTENT_BYTES)
            content = msgspec.json.decode(data, type=shape)
        except (ValueError, zlib.error, msgspec.MsgspecError, RecursionError):
            return ParsedMarker(None, trusted=False)
        signed = f"nitless:{found[1]}:{kind}:{found[3]}"
        verifies = any(hmac.compare_digest(self._mac(key, signed), found[4]) for key in self._keys)
        return ParsedMarker(content, verifies and found[1] == str(VERSION))

    def _mac(self, key: bytes, text: str) -> str:
        return hmac.digest(key, f"{self._pull}\n{text}".encode(), "sha256").hex()[:32]


def has_marker(comment: str, kind: MarkerKind | None = None) -> bool:
    found = _MARKER.match(comment)
    return found is not None and kind in (None, found[2])


def signature(comment: str) -> str:
    """A short name for a comment's marker, which changes with its content."""
    found = _MARKER.match(comment)
    return found[4] if found else ""


def split_marker(comment: str) -> tuple[str, str]:
    """A comment's first marker, and all that follows it."""
    found = _MARKER.match(comment)
    return (found[0].rstrip(), comment[found.end() :]) if found else ("", comment)


def visible_text(comment: str) -> str:
    _, rest = split_marker(comment)
    return split_marker(rest)[1] if has_marker(rest, "reserved") else rest
