"""The key that signs commits. Only its public half is ever shown."""

import sqlalchemy as sa
from starlette.responses import Response

from nitless.config.sessions import SessionSettings
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.server.web.request import PageRequest
from nitless.server.web.settings import chosen_site
from nitless.service.sessions import signing_key
from nitless.store import audit
from nitless.store.database import lock


async def show(request: PageRequest, problem: str = "") -> Response:
    is_on = (await request.service.repo_config(RepoRef(chosen_site(request), ""))).of(SessionSettings).sign_commits
    key = await request.service.quick_store.read(signing_key.stored_key, request.service.vault)
    return request.render("signing.html", 400 if problem else 200, key=key, is_on=is_on, problem=problem)


async def replace(request: PageRequest) -> Response:
    """Replace the key with the one that was pasted, or else with a new one."""

    def write(db: sa.Connection) -> None:
        lock(db, signing_key.NAME)
        old = signing_key.stored_key(db, request.service.vault)
        request.refuse_if_stale(old and old.fingerprint)
        pasted = request.input("private_key") + "\n" if "private_key" in request.form else None
        key = signing_key.replace_key(db, request.service.vault, pasted)
        action = "imported" if pasted else "rotated" if old else "made"
        audit.note(db, request.viewer.name, action, f"signing key: {key.fingerprint}")

    try:
        await request.store.write(write)
    except UsageError as error:
        return await show(request, str(error))
    return request.redirect("/settings/signing", done="saved")
