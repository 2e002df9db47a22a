"""Take the lines of ignored and secret files out of a forge's responses. CI logs and review comments quote them."""

import json
from collections.abc import AsyncIterator
from typing import Any

from nitless.broker.exchange import RequestRefused
from nitless.core.secrets import redact_data
from nitless.core.text import decode
from nitless.git.hidden_lines import HiddenLines

_MAX_BYTES = 4 * 2**20
_SHORTEST_FIELD = 8  # A shorter one is a state or a name.
_DIFF_FIELDS = ("diff", "diff_hunk", "patch")


async def read_end(chunks: AsyncIterator[bytes], *, is_log: bool) -> bytes:
    """The response's body. A long log is cut to its last whole lines, and any other long response is refused."""
    content, is_cut = bytearray(), False
    async for chunk in chunks:
        content += chunk
        if len(content) > _MAX_BYTES:
            if not is_log:
                raise RequestRefused("The response is too long. Ask for a smaller page.")
            del content[:-_MAX_BYTES]
            is_cut = True
    return bytes(content.partition(b"\n")[2] if is_cut else content)


def without_hidden(content: bytes, hidden: HiddenLines, *, is_log: bool) -> bytes:
    if b"\0" in content:
        raise RequestRefused("Some files of this repository are hidden, so only text passes. Ask for each job's log.")
    try:
        data = None if is_log else json.loads(content, object_hook=_without_diffs)
    except (ValueError, RecursionError):
        data = None
    if data is None:
        return hidden.withhold(decode(content)).encode()
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    redact_data(data, mask=collect)  # Collect all texts first, so that the hidden files are read only once.
    texts = [text for text in texts if len(text) >= _SHORTEST_FIELD]
    safe = dict(zip(texts, hidden.withhold_each(texts), strict=True))
    return json.dumps(redact_data(data, mask=lambda text: safe.get(text, text)), separators=(",", ":")).encode()


def _without_diffs(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _DIFF_FIELDS}
