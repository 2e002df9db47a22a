"""Signing in: through a forge, or with the one-time link that a first start prints."""

import hmac
import logging
import re
import secrets
from urllib.parse import quote, unquote

import sqlalchemy as sa
from starlette.responses import RedirectResponse, Response

from nitless.core.errors import Forbidden
from nitless.core.pulls import RepoRef
from nitless.forges.oauth import OAuthClient
from nitless.server.web.request import SIGN_IN_COOKIE, PageError, PageRequest, not_found
from nitless.service import oauth_tokens
from nitless.service.state import Service
from nitless.store import activity, audit, sign_ins

log = logging.getLogger(__name__)

ERRAND_COOKIE, ERRAND_SECONDS = "nitless-errand", 900
LINK_SIGN_IN_SECONDS = 86_400
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def new_link(service: Service) -> str:
    settings, key = service.settings, await service.store.write(sign_ins.new_link)
    host = {"0.0.0.0": "localhost", "::": "localhost"}.get(settings.listen_host, settings.listen_host)
    address = settings.public_url or f"http://{f'[{host}]' if ':' in host else host}:{settings.listen_port}"
    return f"{address.rstrip('/')}/welcome?key={key}"


async def offer_link(service: Service) -> None:
    """Only while there is nothing to see: a log has more readers than a private repository."""
    for site in service.sites.values():
        if site.oauth and (await service.rules(RepoRef(site.url, ""))).policy.operators:
            return
    if await service.store.read(activity.repositories):
        log.info("no operator can sign in to the web app yet; `nitless link` lets you in")
        return
    link = await new_link(service)
    log.info("open this link to set up the web app; it works once, within an hour", extra={"link": link})


def callback_url(visit: PageRequest, forge_name: str) -> str:
    return f"{visit.address}/sign-in/{forge_name}/callback"


async def choose(visit: PageRequest) -> Response:
    service = visit.service
    doors = [(forge, oauth) for forge in service.config.forges.values() if (oauth := service.sites[forge.site].oauth)]
    return visit.page("sign_in.html", doors=doors)


async def redirect_to_forge(visit: PageRequest) -> Response:
    name, _, oauth = _door(visit)
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    response = RedirectResponse(oauth.authorize_url(callback_url(visit, name), state, verifier), 303)
    errand = f"{name}.{state}.{verifier}.{quote(visit.query('next'), safe='')}"
    visit.set_cookie(response, ERRAND_COOKIE, errand, ERRAND_SECONDS)
    return response


async def oauth_callback(visit: PageRequest) -> Response:
    name, site, oauth = _door(visit)
    errand = visit.cookie(ERRAND_COOKIE).split(".", 3)
    left_for, state, verifier, wanted = errand if len(errand) == 4 else ("", "", "", "")
    if left_for != name or not state or not hmac.compare_digest(state.encode(), visit.query("state").encode()):
        raise PageError(400, "Sign-in failed", "It was not started in this browser, or took too long. Try again.")
    if not (code := visit.request.query_params.get("code")):
        raise PageError(403, "Sign-in failed", f"{oauth.provider.title} did not grant access. Try again, and allow it.")
    try:
        tokens = await oauth.exchange(code, callback_url(visit, name), verifier)
        login = (await oauth.account(tokens).user()).login
    except Forbidden as error:
        raise PageError(403, "Sign-in failed", str(error)) from error
    cookie = await visit.store.write(oauth_tokens.sign_in, visit.service, site, login, tokens)
    wanted = unquote(wanted)
    response = await _enter(visit, cookie, oauth_tokens.SIGN_IN_SECONDS, wanted if _OWN_PATH.fullmatch(wanted) else "/")
    visit.set_cookie(response, ERRAND_COOKIE, "", 0)
    return response


async def welcome(visit: PageRequest) -> Response:
    """Opening the link spends nothing, since a chat's preview may open it first."""
    return visit.page("welcome.html")


async def use_link(visit: PageRequest) -> Response:
    def enter(db: sa.Connection) -> str:
        if not sign_ins.use_link(db, visit.typed("key")):
            raise PageError(
                403, "This link no longer works", "It works once, within an hour. Run `nitless link` for another."
            )
        audit.note(db, "one-time link", "signed in", "as an operator")
        return sign_ins.add(db, "", "", LINK_SIGN_IN_SECONDS)[0]

    return await _enter(visit, await visit.store.write(enter), LINK_SIGN_IN_SECONDS, "/setup")


async def sign_out(visit: PageRequest) -> Response:
    return await _enter(visit, "", 0, "/sign-in")


async def _enter(visit: PageRequest, cookie: str, seconds: int, path: str) -> Response:
    if before := await visit.store.read(sign_ins.by_cookie, visit.cookie(SIGN_IN_COOKIE)):
        await visit.store.write(sign_ins.end, before.id)
    response = visit.go(path)
    visit.set_cookie(response, SIGN_IN_COOKIE, cookie, seconds)
    return response


def _door(visit: PageRequest) -> tuple[str, str, OAuthClient]:
    for forge in visit.service.config.forges.values():
        if forge.name == visit.request.path_params["forge"] and (oauth := visit.service.sites[forge.site].oauth):
            return forge.name, forge.site, oauth
    raise not_found()
