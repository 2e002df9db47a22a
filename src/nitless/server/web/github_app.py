"""The set-up step that creates a GitHub App. GitHub makes the keys, so nobody has to copy one."""

import hmac
import secrets
from urllib.parse import quote, unquote

import msgspec
from starlette.datastructures import ImmutableMultiDict
from starlette.responses import Response

from nitless.core.errors import UsageError
from nitless.forges.github.app_key import APP_ID, KEY_TEXT
from nitless.forges.github.manifest import convert_manifest, manifest, manifest_form_url
from nitless.forges.kinds import KINDS
from nitless.forges.oauth import client_variables
from nitless.server.web.request import POLICY, PageRequest
from nitless.server.web.setup import name_for_site, save_forge, site_from_form, variables_for_site
from nitless.server.web.setup_pages import shows_errors_on
from nitless.server.web.sign_in import callback_url
from nitless.service.config import variable_prefix, webhook_variable

_KIND = KINDS["github"]
_COOKIE, _SECONDS = "nitless-app", 3600


@shows_errors_on("forge")
async def redirect_to_github(request: PageRequest) -> Response:
    site = site_from_form(request, _KIND)
    name = _name_without_app(request, site)  # Raises now if the result could not be stored.
    if request.is_local and site == _KIND.default_site:
        raise UsageError(f"GitHub refuses an App whose webhook is at {request.base_url}. Set NITLESS_PUBLIC_URL first.")
    organisation, state, here = request.input("organisation"), secrets.token_urlsafe(24), request.base_url
    app_manifest = manifest(
        f"nitless-{organisation or secrets.token_hex(3)}",
        f"{here}/webhooks/{name}",
        f"{here}/setup/github-app/callback",
        sessions=bool(request.input("sessions")),
        for_organisation=bool(organisation),
    )
    app_manifest |= {"url": here, "setup_url": f"{here}/setup", "callback_urls": [callback_url(request, name)]}
    action = manifest_form_url(site, organisation, state)
    encoded, permissions = msgspec.json.encode(app_manifest).decode(), app_manifest["default_permissions"]
    response = request.render("setup_app.html", action=action, manifest=encoded, permissions=permissions)
    response.headers["Content-Security-Policy"] = f"{POLICY} {'/'.join(site.split('/')[:3])}"
    request.set_cookie(response, _COOKIE, f"{state}.{request.input('was')}.{quote(site, safe='')}", _SECONDS)
    return response


@shows_errors_on("forge")
async def github_callback(request: PageRequest) -> Response:
    pending = unquote(request.cookie(_COOKIE)).split(".", 2)
    state, was, site = pending if len(pending) == 3 else ("", "", "")
    # Restore `was` from the form that began the flow, so that a stale form is still refused.
    request.form = ImmutableMultiDict({"was": was} if was else {})
    if not state or not hmac.compare_digest(state.encode(), request.query("state").encode()):
        raise UsageError("The App was not started from this browser, or that was over an hour ago. Start again.")
    name = _name_without_app(request, site)
    app = await convert_manifest(request.service.http, site, request.query("code"), request.service.startup_config.env)
    client = dict(zip(client_variables(_KIND.name), (app.client_id, app.client_secret), strict=True))
    changes = variables_for_site(request, _KIND, site, {APP_ID: str(app.id), KEY_TEXT: app.pem, **client})
    changes[webhook_variable(name)] = app.webhook_secret or ""
    await save_forge(request, changes)
    response = request.render("setup_app_made.html", app=app.slug, install=f"{app.html_url}/installations/new")
    request.set_cookie(response, _COOKIE, "", 0)
    return response


def _name_without_app(request: PageRequest, site: str) -> str:
    name = name_for_site(request, _KIND, site)
    if variable_prefix(name, _KIND.name) + KEY_TEXT in request.service.variables:
        raise UsageError(f"{site} is connected through an App, whose key would be lost. Disconnect it first.")
    return name
