"""Hide from a sandbox what the bot account can read but the readers of the agent's reply may not.

That is a draft, an internal note, a confidential issue, or a system note, which can name other projects' issues.
"""

import msgspec

from nitless.broker.exchange import RequestRefused

_FLAGS = ("confidential", "internal", "pending", "system")


def without_confidential(content: bytes) -> bytes:
    """Remove confidential items from a forge's JSON. Raise if the top-level item is confidential."""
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
    return value.get("state") == "PENDING" or any(value.get(flag) is True for flag in _FLAGS)


def _pruned(value: object) -> object:
    if isinstance(value, list):
        return [_pruned(item) for item in value if not _is_unpublished(item)]
    if isinstance(value, dict):
        return {key: _pruned(item) for key, item in value.items() if not _is_unpublished(item)}
    return value
