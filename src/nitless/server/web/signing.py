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


async def show(visit: PageRequest, problem: str = "") -> Response:
    is_on = (await visit.service.rules(RepoRef(chosen_site(visit), ""))).of(SessionSettings).sign_commits
    key = await signing_key.current_key(visit.service)
    return visit.page("signing.html", 400 if problem else 200, key=key, is_on=is_on, problem=problem)


async def replace(visit: PageRequest) -> Response:
    """With a new key, or with the one that was pasted."""

    def write(db: sa.Connection) -> None:
        pasted = visit.typed("private_key") + "\n" if "private_key" in visit.form else None
        key = signing_key.replace_key(db, visit.service.vault, pasted)
        audit.note(db, visit.viewer.name, "changed", f"signing key: {key.fingerprint}")

    try:
        await visit.store.write(write)
    except UsageError as error:
        return await show(visit, str(error))
    return visit.go("/settings/signing", done="saved")
