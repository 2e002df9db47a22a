"""The pages that a person's browser meets: authorising the App, and creating it from a manifest."""

import base64
import hashlib
import json
import secrets
from urllib.parse import parse_qsl, urlencode

from tests.fakes.front import Reply
from tests.fakes.github.routing import route
from tests.fakes.github.state import Token

CLIENT_ID, CLIENT_SECRET = "Iv1.canary", "canary-client-secret"


class Browser:
    """`login` is who is signed in to GitHub. They agree to whatever they are asked."""

    def __init__(self, hub):
        self.login, self.teams, self.token_seconds = "maintainer", {}, 8 * 3600
        self.redirect = None  # Until a client is registered, any is accepted.
        self._hub, self._codes, self._refresh_tokens = hub, {}, {}

    def env(self):
        return {"GITHUB_CLIENT_ID": CLIENT_ID, "GITHUB_CLIENT_SECRET": CLIENT_SECRET}

    def register(self, redirect, scopes=""):
        """GitHub's clients have no scopes of their own."""
        self.redirect = redirect
        return CLIENT_ID, CLIENT_SECRET

    def revoke(self, login):
        self._refresh_tokens = {token: owner for token, owner in self._refresh_tokens.items() if owner != login}
        for value, token in self._hub.tokens.items():
            if value.startswith("ghu_") and token.login == login:
                token.expires = 0

    def answer(self, request):
        """None for any other request."""
        if request.path == "/login/oauth/authorize":
            if request.query["client_id"] != CLIENT_ID:
                return Reply(404)
            if self.redirect not in (None, request.query["redirect_uri"]):
                return Reply(200, b"Invalid redirect_uri", [("Content-Type", "text/html")])
            self._codes[code := secrets.token_hex(10)] = (self.login, request.query)
            return _back_to(request.query["redirect_uri"], code, request)
        if request.path == "/login/oauth/access_token":
            form = dict(parse_qsl(request.body.decode()))
            if form.get("client_id") != CLIENT_ID:
                return Reply.of(404, {"error": "Not Found"})
            return Reply.of(200, self._grant(form))
        if request.path.endswith("/settings/apps/new"):
            manifest = json.loads(dict(parse_qsl(request.body.decode()))["manifest"])
            self._hub.manifests[code := secrets.token_hex(10)] = self.manifest = manifest
            self.register(manifest["callback_urls"][0])
            return _back_to(manifest["redirect_url"], code, request)
        return None

    def _grant(self, form):
        """A refusal is a 200 too. Each code and refresh token works once."""
        if form.get("client_secret") != CLIENT_SECRET:
            return {"error": "incorrect_client_credentials"}
        if form.get("grant_type") == "refresh_token":
            if not (login := self._refresh_tokens.pop(form["refresh_token"], None)):
                return {"error": "bad_refresh_token"}
        else:
            login, asked = self._codes.pop(form["code"], (None, {}))
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if (asked.get("code_challenge"), asked.get("redirect_uri")) != (proof.rstrip("="), form["redirect_uri"]):
                return {"error": "bad_verification_code"}
        access, refresh = f"ghu_canary{secrets.token_hex(8)}", f"ghr_canary{secrets.token_hex(8)}"
        self._hub.tokens[access] = Token(login, expires=self._hub.now() + self.token_seconds)
        self._refresh_tokens[refresh] = login
        return {"access_token": access, "expires_in": self.token_seconds, "refresh_token": refresh, "scope": ""}


def _back_to(address, code, request):
    return Reply(302, b"", [("Location", f"{address}?{urlencode({'code': code, 'state': request.query['state']})}")])


@route("GET /user/teams")
def list_teams(call):
    teams = [name.split("/") for name in call.hub.browser.teams.get(call.login, ())]
    return [{"slug": slug, "organization": {"login": owner}} for owner, slug in call.page(teams)]
