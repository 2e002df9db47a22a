"""Create the GitHub App by the manifest flow: a page on loopback sends the browser there, and gets the callback."""

import asyncio
import html
import json
import os
import secrets
import shlex
import sys
import time
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import click

from nitless.config.folders import user_config_file
from nitless.core.errors import NitlessError, UsageError
from nitless.core.files import write_atomically
from nitless.forges.connect import site_for, web_address
from nitless.forges.github.app_key import APP_ID, KEY_PATH
from nitless.forges.github.manifest import CreatedApp, convert_manifest, manifest, manifest_form_url
from nitless.forges.kinds import KINDS
from nitless.net.client import new_client

KEY_FILE, VARIABLES_FILE = "github-app.pem", "nitless.env"
_WAIT_SECONDS = 3600  # GitHub's code lasts no longer.
_PAGE = '<!doctype html><meta charset="utf-8"><title>nitless</title><body style="font: 1.1rem system-ui; margin: 3rem">'


class _CallbackServer(ThreadingHTTPServer):
    timeout = 0.2

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.state = f"http://127.0.0.1:{self.server_port}", secrets.token_urlsafe(24)
        self.form, self.code = "", ""


class _Handler(BaseHTTPRequestHandler):
    server: _CallbackServer

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if not secrets.compare_digest(query.get("state", "").encode(), self.server.state.encode()):
            return self.send_error(403, "Use the link that nitless init printed")
        code = query.get("code", "")
        page = (_PAGE + ("<p>Done. Go back to the terminal.</p>" if code else self.server.form)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()
        self.wfile.write(page)
        self.server.code = self.server.code or code
        return None

    def log_message(self, *_: object) -> None:
        """Log nothing: the URL holds GitHub's one-time code."""


def create_app(
    public_url: str, *, organisation: str | None, name: str | None, sessions: bool, folder: Path | None, port: int
) -> None:
    site = site_for("github", os.environ) or ""
    base_url = web_address(public_url, "--app").removesuffix("/webhooks/github")
    folder = (folder or user_config_file().parent).expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # GitHub shows the key only once, so check beforehand that it can be saved.
    if existing := [file for file in (KEY_FILE, VARIABLES_FILE) if os.path.lexists(folder / file)]:
        raise UsageError(f"{folder / existing[0]} is there already. Move it, or pass another --output.")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"{folder} cannot be written. Pass another --output.")
    try:
        server = _CallbackServer(port)
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    with server:
        name = name or f"nitless-{organisation or secrets.token_hex(3)}"
        webhook_url = f"{base_url}/webhooks/github"
        app_manifest = manifest(name, webhook_url, server.url, sessions, for_organisation=bool(organisation))
        server.form = _form(manifest_form_url(site, organisation, server.state), app_manifest)
        _wait_for_code(server)
    app = asyncio.run(_convert(site, server.code))
    _save(app, site, base_url, folder)
    click.echo(f"Created {app.slug}. Its key and variables are in {folder}. Next:")
    click.echo(f"- Install it on your repositories: {app.html_url}/installations/new")
    click.echo(f"- Add NITLESS_REPOSITORIES and a model key to {VARIABLES_FILE}.")
    click.echo(f"- set -a; . {shlex.quote(str(folder / VARIABLES_FILE))}; nitless doctor && nitless serve")


def _wait_for_code(server: _CallbackServer) -> None:
    link = f"{server.url}/?state={server.state}"
    click.echo(f"Open this page to create the App: {link}")
    if sys.stdout.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
        webbrowser.open(link)
    deadline = time.monotonic() + _WAIT_SECONDS
    while not server.code:
        if time.monotonic() > deadline:
            raise NitlessError("No answer came from GitHub within an hour. Run `nitless init --app` again.")
        server.handle_request()


def _form(address: str, app_manifest: dict[str, object]) -> str:
    permissions = json.dumps(app_manifest["default_permissions"], indent=2)
    return (
        f'<form method="post" action="{html.escape(address)}">'
        f'<input type="hidden" name="manifest" value="{html.escape(json.dumps(app_manifest))}">'
        f"<p>The App will ask for:</p><pre>{html.escape(permissions)}</pre>"
        "<button autofocus>Continue to GitHub</button></form>"
    )


async def _convert(site: str, code: str) -> CreatedApp:
    async with new_client() as http:
        return await convert_manifest(http, site, code, os.environ)


def _save(app: CreatedApp, site: str, base_url: str, folder: Path) -> None:
    variables = {
        KINDS["github"].url_variable: site,
        APP_ID: str(app.id),
        KEY_PATH: str(folder / KEY_FILE),
        "GITHUB_CLIENT_ID": app.client_id,
        "GITHUB_CLIENT_SECRET": app.client_secret,
        "NITLESS_PUBLIC_URL": base_url,
        "NITLESS_WEBHOOK_SECRET": app.webhook_secret or "",
    }
    lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    for file, text in ((KEY_FILE, app.pem), (VARIABLES_FILE, lines)):
        write_atomically(folder / file, text.encode(), mode=0o600)
