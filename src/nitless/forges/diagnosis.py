"""Testing a token's permissions without writing anything."""

from collections.abc import Awaitable
from contextlib import suppress

from nitless.core.errors import NitlessError, NotFound, Rejected
from nitless.core.pulls import Diagnosis
from nitless.forges.api import Api


async def diagnose_call(what: str, attempt: Awaitable[object]) -> Diagnosis:
    try:
        await attempt
    except NitlessError as error:
        return Diagnosis(what, str(error))
    return Diagnosis(what)


async def probe_write_permission(api: Api, path: str, impossible: object, needs: str) -> None:
    """Sends a write that cannot succeed. A forge checks the permission before the content, so the refusal tells."""
    with suppress(Rejected, NotFound):
        await api.send("POST", path, impossible, needs=needs)
