"""Keep from a sandbox what our account sees and the readers of its answer may not.

That is a draft, an internal note, a confidential issue, or a system note, which can name other projects' issues.
"""

import msgspec

from nitless.broker.exchange import RequestRefused

_MARKS = ("confidential", "internal", "pending", "system")


def without_confidential(content: bytes) -> bytes:
    """A forge's JSON without those. Raises if it is one of them itself."""
    try:
        value = msgspec.json.decode(content)
        if _is_unpublished(value):
            raise RequestRefused("That is confidential or a draft, so a sandbox may not read it.")
        return msgspec.json.encode(_pruned(value))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RequestRefused("The forge's answer is not JSON that can be checked.", 502) from None


def _is_unpublished(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return value.get("state") == "PENDING" or any(value.get(mark) is True for mark in _MARKS)


def _pruned(value: object) -> object:
    if isinstance(value, list):
        return [_pruned(item) for item in value if not _is_unpublished(item)]
    if isinstance(value, dict):
        return {key: _pruned(item) for key, item in value.items() if not _is_unpublished(item)}
    return value
