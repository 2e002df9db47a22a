"""The one GitHub App: its installations, their tokens, and its webhook deliveries."""

import functools
import secrets

from tests.fakes.github.routing import route
from tests.fakes.github.state import LEVELS, Refusal, Token, found, stamp, user

APP_ID, SLUG = 4242, "nitless"
PERMISSIONS = {"metadata": "read"} | dict.fromkeys(
    ("contents", "pull_requests", "issues", "checks", "statuses"), "write"
)


def new_key():
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.NoEncryption())
    return pem.decode(), key.public_key()


first_key = functools.cache(new_key)


def _require_app(call):
    import jwt

    try:
        signed = call.request.headers.get("authorization", "").removeprefix("Bearer ")
        claims = jwt.decode(signed, call.hub.app_key[1], ["RS256"], options={"verify_exp": False, "verify_iat": False})
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    if not claims["iat"] <= call.hub.now() < claims["exp"] <= call.hub.now() + 600:
        raise Refusal(401, "'Expiration time' claim ('exp') must be in the next ten minutes")
    if str(claims["iss"]) != str(APP_ID):
        raise Refusal(404, "Integration not found")


def _app(hub):
    shown = {"id": APP_ID, "slug": SLUG, "name": SLUG, "owner": user("maintainer"), "events": hub.app_events}
    return shown | {"permissions": hub.app_permissions, "html_url": f"{hub.url}/github-apps/{SLUG}"}


def _installation(hub, owner):
    # The description asks an account to be both a user and an enterprise.
    account = user(owner) | {"name": owner, "slug": owner, "created_at": None, "updated_at": None}
    shown = {"id": found(hub.installations.get(owner)), "account": account, "app_id": APP_ID, "app_slug": SLUG}
    return shown | {"permissions": hub.app_permissions, "events": hub.app_events}


@route("GET /app")
def get_app(call):
    _require_app(call)
    return _app(call.hub)


@route("GET /app/installations")
def list_installations(call):
    _require_app(call)
    return [_installation(call.hub, owner) for owner in call.page(list(call.hub.installations))]


@route("GET /repos/{owner}/{repo}/installation")
def get_installation(call):
    _require_app(call)
    return _installation(call.hub, call.repo.owner)


@route("POST /app/installations/{installation_id}/access_tokens", 201)
def mint(call):
    _require_app(call)
    hub, asked = call.hub, call.body or {}
    owner = found(next((o for o, number in hub.installations.items() if number == call.names["installation_id"]), None))
    permissions, names = asked.get("permissions") or hub.app_permissions, asked.get("repositories")
    if any(LEVELS[level] > LEVELS[hub.app_permissions.get(area)] for area, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    if any(f"{owner}/{name}".lower() not in hub.repos for name in names or ()):
        raise Refusal(422, "There is at least one repository that does not exist or is not accessible.")
    value = f"ghs_{APP_ID}_{secrets.token_urlsafe(48)}"
    hub.tokens[value] = Token(f"{SLUG}[bot]", dict(permissions), owner, names, hub.now() + 3600)
    shown = {"token": value, "expires_at": stamp(hub.tokens[value].expires), "permissions": permissions}
    return shown | ({"repositories": [hub.repos[f"{owner}/{name}".lower()].shown() for name in names]} if names else {})


def _require_installation(call):
    if call.token is None or call.token.permissions is None:
        raise Refusal(403, "You must authenticate with an installation access token.")


@route("DELETE /installation/token", 204)
def revoke(call):
    _require_installation(call)
    call.token.expires = 0


@route("GET /installation/repositories")
def list_repositories(call):
    _require_installation(call)
    repos = [repo for repo in call.hub.repos.values() if call.token.owner in (None, repo.owner)]
    return {"total_count": len(repos), "repositories": [repo.shown() for repo in call.page(repos)]}


@route("GET /app/hook/deliveries")
def list_deliveries(call):
    _require_app(call)
    return [attempt.shown() for attempt in call.page(call.hub.webhooks.attempts[::-1], "cursor")]


@route("POST /app/hook/deliveries/{delivery_id}/attempts", 202)
def redeliver(call):
    _require_app(call)
    attempt = found(next((a for a in call.hub.webhooks.attempts if a.id == call.names["delivery_id"]), None))
    call.hub.webhooks.send(attempt.event, *attempt.hook)
    return {}


@route("POST /app-manifests/{code}/conversions", 201)
def convert_manifest(call):
    """A code works once."""
    manifest = found(call.hub.manifests.pop(call.names["code"], None))
    call.hub.app_permissions, call.hub.app_events = manifest["default_permissions"], manifest["default_events"]
    made = {"client_id": "Iv1.canary", "client_secret": "canary-client-secret", "pem": call.hub.app_key[0]}
    return (
        _app(call.hub) | made | {"webhook_secret": "canary-webhook-secret" if "hook_attributes" in manifest else None}
    )
