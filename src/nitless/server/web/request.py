"""One request to the web app: authentication, CSRF checks, form parsing and error pages."""

import asyncio
import hashlib
import hmac
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from nitless.core.errors import NitlessError, UsageError
from nitless.core.pulls import RepoRef
from nitless.server.web.rendering import render, version_of
from nitless.server.web.viewer import Viewer, Viewers
from nitless.service.state import Service
from nitless.store import activity

log = logging.getLogger(__name__)

Audience = Literal["anyone", "signed_in", "operators"]
Handler = Callable[["PageRequest"], Awaitable[Response]]

SIGN_IN_COOKIE = "nitless"
MAX_FORM_BYTES, MAX_FORM_FIELDS, READ_SECONDS = 2**20, 5000, 30
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class PageError(Exception):
    """An error that is shown as a page, with this HTTP status."""

    def __init__(self, status: int, title: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.title = status, title


def not_found() -> PageError:
    """Also used for what the viewer may not see, so that its existence is not revealed."""
    detail = "This page does not exist, or it belongs to a repository that you cannot read."
    return PageError(404, "Nothing here", detail)


class PageRequest:
    """A request to the web app, with its viewer and form. `raw` is Starlette's request."""

    viewer: Viewer  # Not set on pages whose audience is "anyone".
    asks_to_vouch = False  # Whether the form is shown again with the box for operators that could not be confirmed.

    def __init__(self, request: Request, service: Service, viewers: Viewers) -> None:
        self.raw, self.service, self.viewers, self.store = request, service, viewers, service.quick_store
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()

    @property
    def base_url(self) -> str:
        """The service's URL as the browser sees it, with no final slash."""
        return (self.service.settings.public_url or str(self.raw.base_url)).rstrip("/")

    @property
    def is_local(self) -> bool:
        """Whether `base_url` is reachable only from this computer."""
        host = urlsplit(self.base_url).hostname or ""
        return host in ("localhost", "0.0.0.0", "::1") or host.startswith("127.")

    @property
    def csrf_token(self) -> str:
        return hashlib.sha256(f"form {self.cookie(SIGN_IN_COOKIE)}".encode()).hexdigest()

    def query(self, name: str) -> str:
        return self.raw.query_params.get(name, "")[:500].replace("\0", "").strip()

    def number(self, name: str) -> int | None:
        return whole_number(self.raw.path_params.get(name) or self.query(name))

    def input(self, name: str) -> str:
        return self.form.get(name, "").replace("\r\n", "\n").replace("\0", "").strip()

    def refuse_if_stale(self, *current: object, field: str = "was") -> None:
        """Refuse a form whose page showed other values than these. The template names them with `ui.was`."""
        if self.form.get(field) not in (None, version_of(*current)):
            detail = "Nothing was saved, since this was changed after you opened the page. Load the page again."
            raise PageError(409, "This page is out of date", detail)

    def without_variables(self, error: str) -> str:
        """An error names a secret by its variable, which means nothing to an operator who typed it into the set-up."""
        # A second forge stores GITEA2_GITEA_TOKEN, but its errors say GITEA_TOKEN.
        typed_in = {re.sub(r"^[A-Z]+\d+_", "", name) for name in self.service.variables}
        typed_in -= self.service.startup_config.env.keys()

        def renamed(found: re.Match[str]) -> str:
            return f"the {found[1].lower()} in the set-up" if found[0] in typed_in else found[0]

        return re.sub(r"\b[A-Z_]+_(TOKEN|KEY)\b", renamed, error)

    def cookie(self, name: str) -> str:
        return self.raw.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        secure = self.base_url.startswith("https:")
        response.set_cookie(self._cookie_name(name), value, seconds, secure=secure, httponly=True, samesite="lax")

    async def repositories(self) -> list[RepoRef]:
        """The repositories that have activity and that the viewer may see."""
        return sorted(filter(self.viewer.can_read, await self.store.read(activity.repositories)), key=lambda r: r.name)

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        return HTMLResponse(render(template, request=self, viewer=getattr(self, "viewer", None), **values), status)

    def redirect(self, path: str, **query: object) -> Response:
        target = f"{path}?{urlencode(query)}" if query else path
        if "hx-request" in self.raw.headers:
            return Response(headers={"HX-Redirect": target})
        return RedirectResponse(target, 303)

    async def handle(self, handler: Handler, audience: Audience) -> Response:
        try:
            response = await self._authorize(audience) or await handler(self)
        except PageError as error:
            response = self.render("problem.html", error.status, title=error.title, detail=str(error))
        except NitlessError as error:
            log.warning("a page failed", extra={"path": self.raw.url.path, "error": str(error)})
            vague = "The forge or the database did not answer. Try again."
            detail = self.without_variables(str(error)) if hasattr(self, "viewer") else vague
            status = 400 if isinstance(error, UsageError) else 503
            response = self.render("problem.html", status, title="That did not work", detail=detail)
        except Exception:
            log.exception("a page failed", extra={"path": self.raw.url.path})
            detail = "This is a fault in nitless. The service's log has the details; please report it."
            response = self.render("problem.html", 500, title="That did not work", detail=detail)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _authorize(self, audience: Audience) -> Response | None:
        request, is_post = self.raw, self.raw.method == "POST"
        if is_post and request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise PageError(403, "Refused", "This form was sent from another site.")
        if audience != "anyone":
            if not (viewer := await self.viewers.of(self.cookie(SIGN_IN_COOKIE))):
                is_page = not is_post and "hx-request" not in request.headers and request.url.path != "/"
                here = f"{request.url.path}?{request.url.query}".removesuffix("?")
                return self.redirect("/sign-in", next=here) if is_page else self.redirect("/sign-in")
            self.viewer = viewer
            if audience == "operators" and not viewer.is_operator:
                raise PageError(403, "For operators", "Only an operator can see or change this. Ask one to add you.")
        if is_post:
            self.form = await self._read_form(MAX_FORM_BYTES if audience != "anyone" else 1000)
            if audience != "anyone" and not hmac.compare_digest(self.input("_key").encode(), self.csrf_token.encode()):
                raise PageError(403, "This form has expired", "Go back, load the page again and send it once more.")
        return None

    async def _read_form(self, limit: int) -> ImmutableMultiDict[str, str]:
        body = bytearray()
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in self.raw.stream():
                    body += chunk
                    if len(body) > limit:
                        raise PageError(413, "Too long", "A form may hold 1 MB at most. Go back and shorten it.")
            if body.count(b"&") >= MAX_FORM_FIELDS:
                raise PageError(413, "Too long", f"A form may hold {MAX_FORM_FIELDS:,} fields. Go back and tick fewer.")
            return ImmutableMultiDict(parse_qsl(body.decode(), keep_blank_values=True))
        except (ValueError, TimeoutError, ClientDisconnect):
            raise PageError(400, "Unreadable form", "Go back, load the page again and send it once more.") from None

    def _cookie_name(self, name: str) -> str:
        """The `__Host-` prefix stops a sibling subdomain from setting the cookie."""
        return f"__Host-{name}" if self.base_url.startswith("https:") else name


def whole_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 16 else None
