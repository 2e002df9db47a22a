"""Signing in: through a forge, or with the one-time link that a first start prints."""

import hmac
import logging
import re
import secrets
from urllib.parse import quote, unquote

import sqlalchemy as sa
from starlette.responses import RedirectResponse, Response

from nitless.config.service import ServiceSettings
from nitless.core.errors import Forbidden
from nitless.core.pulls import RepoRef
from nitless.forges.oauth import OAuthClient, OAuthProvider
from nitless.server.web.request import SIGN_IN_COOKIE, PageError, PageRequest, not_found
from nitless.server.web.viewer import Viewer
from nitless.service import oauth_tokens
from nitless.service.state import Service
from nitless.store import activity, audit, sign_ins
from nitless.store.database import Store

log = logging.getLogger(__name__)

STATE_COOKIE, STATE_SECONDS = "nitless-oauth-state", 900
LINK_SIGN_IN_SECONDS = 86_400
_CHECK_CLIENT = "An operator should check the OAuth client on the forge."
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def new_link(store: Store, settings: ServiceSettings) -> str:
    key = await store.write(sign_ins.new_link)
    host = {"0.0.0.0": "localhost", "::": "localhost"}.get(settings.listen_host, settings.listen_host)
    address = settings.public_url or f"http://{f'[{host}]' if ':' in host else host}:{settings.listen_port}"
    return f"{address.rstrip('/')}/welcome?key={key}"


async def offer_link(service: Service) -> None:
    """Log a set-up link, but only while the service has no activity: log readers must not see private code."""
    for site in service.sites.values():
        if site.oauth and (await service.repo_config(RepoRef(site.url, ""))).policy.operators:
            return
    if await service.store.read(activity.repositories):
        log.info("no operator can sign in to the web app yet; `nitless link` lets you in")
        return
    link = await new_link(service.store, service.settings)
    log.info("open this link to set up the web app; it works once, within an hour", extra={"link": link})


def callback_url(request: PageRequest, forge_name: str) -> str:
    return f"{request.base_url}/sign-in/{forge_name}/callback"


async def show(request: PageRequest) -> Response:
    forges, sites = request.service.config.forges.values(), request.service.sites
    providers = [(forge, oauth) for forge in forges if (oauth := sites[forge.site].oauth)]
    return request.render("sign_in.html", providers=providers)


async def redirect_to_forge(request: PageRequest) -> Response:
    name, _, oauth = _oauth_forge(request)
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    response = RedirectResponse(oauth.authorize_url(callback_url(request, name), state, verifier), 303)
    pending = f"{name}.{state}.{verifier}.{quote(request.query('next'), safe='')}"
    request.set_cookie(response, STATE_COOKIE, pending, STATE_SECONDS)
    return response


async def oauth_callback(request: PageRequest) -> Response:
    name, site, oauth = _oauth_forge(request)
    pending = request.cookie(STATE_COOKIE).split(".", 3)
    forge_name, state, verifier, next_path = pending if len(pending) == 4 else ("", "", "", "")
    if forge_name != name or not state or not hmac.compare_digest(state.encode(), request.query("state").encode()):
        raise PageError(400, "Sign-in failed", "It was not started in this browser, or took too long. Try again.")
    if not (code := request.raw.query_params.get("code")):
        raise PageError(403, "Sign-in failed", _why_not_granted(request, oauth.provider))
    try:
        tokens = await oauth.exchange(code, callback_url(request, name), verifier)
    except Forbidden as error:
        raise PageError(403, "Sign-in failed", str(error)) from error
    try:
        login = (await oauth.account(tokens).user()).login
        cookie = await request.store.write(oauth_tokens.sign_in, request.service.vault, site, login, tokens)
        viewer = await request.viewers.of(cookie, is_new=True)
    except Forbidden as error:
        raise PageError(403, "Sign-in failed", f"{error} {_CHECK_CLIENT} {oauth.provider.client_help}") from error
    await _keep_link_unless_operator(request, viewer)
    await request.store.write(audit.note, login, "signed in", f"through {oauth.provider.title}", RepoRef(site, ""))
    path = unquote(next_path) if _LOCAL_PATH.fullmatch(unquote(next_path)) else "/"
    response = await _replace_sign_in(request, cookie, oauth_tokens.SIGN_IN_SECONDS, path)
    request.set_cookie(response, STATE_COOKIE, "", 0)
    return response


def _why_not_granted(request: PageRequest, provider: OAuthProvider) -> str:
    if (error := request.query("error")) in ("", "access_denied"):
        return f"{provider.title} did not grant access. Try again, and allow it."
    reason = request.query("error_description") or error
    return f"{provider.title} refused the sign-in ({reason}). {_CHECK_CLIENT} {provider.client_help}"


async def _keep_link_unless_operator(request: PageRequest, viewer: Viewer | None) -> None:
    """Keeps a one-time link's sign-in if the new one is not an operator's, which would lock the person out."""
    before = await request.store.read(sign_ins.by_cookie, request.cookie(SIGN_IN_COOKIE))
    if before and not before.site and viewer and not viewer.is_operator:
        await request.store.write(sign_ins.end, viewer.sign_in.id)
        hint = "You are still signed in with the link. Correct the operators in the set-up, or sign out first."
        raise PageError(409, f"{viewer.login} is not an operator", hint)


async def welcome(request: PageRequest) -> Response:
    """A GET does not use the link up, since a chat's link preview may open it first."""
    return request.render("welcome.html")


async def use_link(request: PageRequest) -> Response:
    def write(db: sa.Connection) -> str:
        if not sign_ins.use_link(db, request.input("key")):
            hint = "It works once, within an hour. Run `nitless link` for another."
            raise PageError(403, "This link no longer works", hint)
        audit.note(db, "one-time link", "signed in", "as an operator")
        return sign_ins.add(db, "", "", LINK_SIGN_IN_SECONDS)[0]

    return await _replace_sign_in(request, await request.store.write(write), LINK_SIGN_IN_SECONDS, "/setup")


async def sign_out(request: PageRequest) -> Response:
    return await _replace_sign_in(request, "", 0, "/sign-in")


async def _replace_sign_in(request: PageRequest, cookie: str, seconds: int, path: str) -> Response:
    if before := await request.store.read(sign_ins.by_cookie, request.cookie(SIGN_IN_COOKIE)):
        await request.store.write(sign_ins.end, before.id)
    response = request.redirect(path)
    request.set_cookie(response, SIGN_IN_COOKIE, cookie, seconds)
    return response


def _oauth_forge(request: PageRequest) -> tuple[str, str, OAuthClient]:
    for forge in request.service.config.forges.values():
        if forge.name == request.raw.path_params["forge"] and (oauth := request.service.sites[forge.site].oauth):
            return forge.name, forge.site, oauth
    raise not_found()
