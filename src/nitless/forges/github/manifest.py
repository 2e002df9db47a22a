"""Creating the GitHub App: a person's browser posts our manifest to GitHub, which sends back a code."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

import httpx2
from msgspec import Struct

from nitless.core.errors import NotFound
from nitless.forges.github.base import rest_api
from nitless.forges.kinds import Connection
from nitless.net.retry import RetryPolicy

# Comments on pull requests arrive as `issue_comment`, which takes `issues: read`.
PERMISSIONS = {
    "metadata": "read",
    "contents": "read",
    "pull_requests": "write",
    "checks": "write",
    "statuses": "write",
    "issues": "read",
    "merge_queues": "read",
}
EVENTS = (
    "pull_request",
    "issue_comment",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
    "merge_group",
)
SESSION_PERMISSIONS = {"contents": "write", "issues": "write", "actions": "read"}
SESSION_EVENTS = ("issues", "workflow_run")
LONGEST_NAME = 34


class CreatedApp(Struct, frozen=True, kw_only=True):
    """The credentials that GitHub gives for a new App."""

    id: int
    slug: str
    html_url: str
    pem: str
    client_id: str
    client_secret: str
    webhook_secret: str | None = None

    def __repr__(self) -> str:
        return f"CreatedApp({self.slug!r})"


def manifest(
    name: str, webhook_url: str, redirect_url: str, sessions: bool = False, *, for_organisation: bool = False
) -> dict[str, object]:
    """The least that reviews and sign-in need. Agent `sessions` also push, and answer on issues."""
    home = webhook_url.removesuffix("/webhooks/github")
    permissions = PERMISSIONS | (SESSION_PERMISSIONS if sessions else {})
    if for_organisation:
        permissions["members"] = "read"  # So that a team can be named as operators.
    return {
        "name": name[:LONGEST_NAME],
        "url": home,
        "hook_attributes": {"url": webhook_url},
        "redirect_url": redirect_url,
        "callback_urls": [f"{home}/sign-in/github/callback"],
        "public": False,
        "default_permissions": permissions,
        "default_events": [*EVENTS, *SESSION_EVENTS] if sessions else [*EVENTS],
    }


def manifest_form_url(site: str, organisation: str | None, state: str) -> str:
    """Where a form posts the manifest, as JSON in a field named `manifest`."""
    owner = f"/organizations/{quote(organisation, safe='')}" if organisation else ""
    return f"{site}{owner}/settings/apps/new?{urlencode({'state': state})}"


async def convert_manifest(
    http: httpx2.AsyncClient, site: str, code: str, env: Mapping[str, str] | None = None
) -> CreatedApp:
    """`env` may set GITHUB_API_URL."""
    api = rest_api(
        Connection(site=site, token=None, hint="start again", env=env or {}, http=http, retry_policy=RetryPolicy())
    )
    try:
        return await api.post(f"/app-manifests/{quote(code, safe='')}/conversions", None, CreatedApp, needs="access")
    except NotFound:
        raise NotFound("GitHub's code for the new App works once, within an hour. Run `nitless init` again.") from None
