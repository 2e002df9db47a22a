"""The web app's routes, and who may use each."""

import asyncio
import logging

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from nitless.core.errors import UsageError
from nitless.server.web import (
    activity,
    audit,
    automations,
    connections,
    github_app,
    overview,
    repo_file,
    review,
    rules,
    session,
    settings,
    setup,
    setup_pages,
    sign_in,
    signing,
)
from nitless.server.web.rendering import STATIC
from nitless.server.web.request import Audience, Handler, PageRequest, not_found
from nitless.server.web.viewer import Viewers
from nitless.service.state import Service

log = logging.getLogger(__name__)

RELOAD_SECONDS = 5
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}

# Each "signed_in" handler must itself check that the viewer may see the repository.
PAGES: dict[Audience, dict[str, Handler]] = {
    "anyone": {
        "GET /sign-in": sign_in.show,
        "GET /sign-in/{forge}": sign_in.redirect_to_forge,
        "GET /sign-in/{forge}/callback": sign_in.oauth_callback,
        "GET /welcome": sign_in.welcome,
        "POST /welcome": sign_in.use_link,
    },
    "signed_in": {
        "POST /sign-out": sign_in.sign_out,
        "GET /": overview.show,
        "GET /activity": activity.show,
        "GET /reviews/{id}": review.show,
        "GET /reviews/{id}/changes": review.show_changes,
        "POST /reviews/{id}/retry": review.retry,
        "POST /reviews/{id}/cancel": review.cancel,
        "GET /rules": rules.show,
        "POST /rules/{id}/delete": rules.delete,
        "GET /sessions/{id}": session.show,
        "GET /sessions/{id}/later": session.show_later,
        "GET /sessions/{id}/earlier": session.show_earlier,
        "GET /sessions/{id}/output/{number}": session.show_output,
        "GET /sessions/{id}/changes": session.show_changes,
        "POST /sessions/{id}/say": session.send_prompt,
        "POST /sessions/{id}/stop": session.stop,
    },
    "operators": {
        "GET /settings": settings.show,
        "POST /settings": settings.save,
        "GET /settings/file": repo_file.show,
        "GET /settings/repositories": settings.list_repositories,
        "GET /settings/automations": automations.show,
        "POST /settings/automations": automations.switch,
        "GET /settings/automation": automations.edit,
        "POST /settings/automation": automations.save,
        "GET /settings/signing": signing.show,
        "POST /settings/signing": signing.replace,
        "GET /settings/audit": audit.show,
        "GET /settings/audit.csv": audit.export,
        "GET /settings/problems": connections.show_problems,
        "GET /setup": setup_pages.begin,
        "GET /setup/{step}": setup_pages.show,
        "POST /setup/forge": setup.connect_forge,
        "POST /setup/disconnect": setup.disconnect_forge,
        "POST /setup/webhook": setup.set_webhook_secret,
        "POST /setup/model": setup.connect_model,
        "POST /setup/model/test": setup.test_model,
        "POST /setup/repositories": setup.choose_repositories,
        "POST /setup/test": setup.start_test_review,
        "POST /setup/sign-in": setup.configure_sign_in,
        "POST /setup/github-app": github_app.redirect_to_github,
        "GET /setup/github-app/callback": github_app.github_callback,
    },
}


def routes(service: Service) -> list[BaseRoute]:
    viewers = Viewers(service)

    def route(line: str, handler: Handler, audience: Audience) -> Route:
        async def endpoint(request: Request) -> Response:
            return await PageRequest(request, service, viewers).handle(handler, audience)

        method, path = line.split()
        return Route(path, endpoint, methods=[method])

    pages = [route(line, handler, audience) for audience, group in PAGES.items() for line, handler in group.items()]
    return [*pages, route("GET /static/{name}", _static, "anyone"), route("GET /{other:path}", _missing, "anyone")]


async def reload_settings_loop(service: Service) -> None:
    """Reload the stored variables, since another server process may have saved a new token or webhook secret."""
    await sign_in.offer_link(service)
    while True:
        await asyncio.sleep(RELOAD_SECONDS)
        try:
            await service.reload()
        except UsageError as error:
            log.error("the stored variables cannot be used", extra={"error": str(error)})


async def _static(request: PageRequest) -> Response:
    for file in STATIC.iterdir():
        if file.name == request.raw.path_params["name"]:
            headers = {"Cache-Control": "public, max-age=31536000, immutable"}
            return Response(file.read_bytes(), headers=headers, media_type=_TYPES[file.suffix])
    raise not_found()


async def _missing(request: PageRequest) -> Response:
    raise not_found()
