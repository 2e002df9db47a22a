"""The set-up step that creates a GitHub App. GitHub makes the keys, so nobody has to copy one."""

import hmac
import secrets
from urllib.parse import quote, unquote

import msgspec
from starlette.responses import Response

from nitless.core.errors import UsageError
from nitless.forges.github.app_key import APP_ID, KEY_TEXT
from nitless.forges.github.manifest import convert_manifest, manifest, manifest_form_url
from nitless.forges.kinds import KINDS
from nitless.forges.oauth import client_variables
from nitless.server.web import stored_env
from nitless.server.web.request import POLICY, PageRequest
from nitless.server.web.setup import fresh_start, typed_site
from nitless.server.web.setup_pages import form_of
from nitless.service.config import webhook_variable

_KIND = KINDS["github"]
_COOKIE, _SECONDS = "nitless-app", 3600


@form_of("forge")
async def redirect_to_github(visit: PageRequest) -> Response:
    site = typed_site(visit, _KIND)
    fresh_start(visit, _KIND, site)
    if visit.is_local and site == _KIND.default_site:
        raise UsageError(f"GitHub refuses an App whose webhook is at {visit.address}. Set NITLESS_PUBLIC_URL first.")
    organisation, state, here = visit.typed("organisation"), secrets.token_urlsafe(24), visit.address
    wanted = manifest(
        f"nitless-{organisation or secrets.token_hex(3)}",
        f"{here}/webhooks/github",
        f"{here}/setup/github-app/callback",
        sessions=bool(visit.typed("sessions")),
        for_organisation=bool(organisation),
    )
    wanted["setup_url"] = f"{here}/setup"
    action = manifest_form_url(site, organisation, state)
    response = visit.page("setup_app.html", action=action, manifest=msgspec.json.encode(wanted).decode(), wanted=wanted)
    response.headers["Content-Security-Policy"] = f"{POLICY} {'/'.join(site.split('/')[:3])}"
    visit.set_cookie(response, _COOKIE, f"{state}.{quote(site, safe='')}", _SECONDS)
    return response


@form_of("forge")
async def github_callback(visit: PageRequest) -> Response:
    state, _, site = unquote(visit.cookie(_COOKIE)).partition(".")
    if not state or not hmac.compare_digest(state.encode(), visit.query("state").encode()):
        raise UsageError("The App was not started from this browser, or that was over an hour ago. Start again.")
    changes = fresh_start(visit, _KIND, site)
    app = await convert_manifest(visit.service.http, site, visit.query("code"), visit.service.started_with.env)
    changes |= {
        APP_ID: str(app.id),
        KEY_TEXT: app.pem,
        webhook_variable(_KIND.name): app.webhook_secret or "",
    }
    await stored_env.save(
        visit, changes | dict(zip(client_variables(_KIND.name), (app.client_id, app.client_secret), strict=True))
    )
    response = visit.page("setup_app_made.html", app=app.slug, install=f"{app.html_url}/installations/new")
    visit.set_cookie(response, _COOKIE, "", 0)
    return response
