"""Refuse a set-up form if what it would overwrite has changed since its page was made."""

from collections.abc import Callable

import msgspec
import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.server.web.request import PageRequest
from nitless.server.web.settings import chosen_site
from nitless.server.web.stored_env import MODEL_VARIABLES
from nitless.service.config import merged
from nitless.service.stored_env import stored_variables
from nitless.store import overrides
from nitless.store.database import lock

_SETTINGS = {"model": ("model", "input_price"), "repositories": ("repositories",), "sign-in": ("operators",)}


def overwritten_by(db: sa.Connection, request: PageRequest, step: str) -> list[object]:
    """The settings that a step's forms write, and a digest of its secrets."""
    service, scope = request.service, RepoRef(chosen_site(request), "")
    values = merged(service.config.sources(scope, overrides.around(db, scope)))
    stored = {} if step == "repositories" else stored_variables(db, service.vault)
    secrets = sorted(pair for pair in stored.items() if (pair[0] in MODEL_VARIABLES) == (step == "model"))
    digest = service.vault.digest(msgspec.json.encode(secrets)) if secrets else ""
    return [digest, *(values.get(name) for name in _SETTINGS.get(step, ()))]


async def save(request: PageRequest, step: str, write: Callable[[sa.Connection], object]) -> None:
    """Runs `write` unless the form is stale, in one transaction: someone else may save while a connection is tested."""

    def write_unless_stale(db: sa.Connection) -> None:
        lock(db, "variables")
        lock(db, "settings")
        request.refuse_if_stale(overwritten_by(db, request, step))
        write(db)

    await request.store.write(write_unless_stale)
    await request.service.reload()
