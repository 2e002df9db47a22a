"""The OAuth endpoints of GitLab and of both Bitbuckets. `OAuthRules` holds what differs between them."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct

from tests.fakes.front import Reply
from tests.fakes.threaded.state import Token, new_id

CLIENT = "client", "canary-client-secret"


class OAuthRules(Struct, frozen=True, kw_only=True):
    authorize_path: str
    token_path: str
    wrong_client: tuple = (401, "invalid_client", "Client authentication failed.")
    scopes_on_client: bool = False  # Every token gets the client's scopes, whatever was asked for.
    redirect_by_prefix: bool = False
    checks_verifier: bool = True
    refresh_needs_redirect: bool = False


class Grant(Struct):
    """What a code or a refresh token stands for. `access` is the token that using it revokes."""

    login: str
    scopes: frozenset
    redirect: str
    challenge: str | None = None
    access: str | None = None


class Browser:
    """`login` is who is signed in to the forge. They agree to whatever they are asked."""

    def __init__(self, rules, tokens):
        self.login, self.token_seconds, self.redirect, self.scopes = "maintainer", 7200, None, frozenset()
        self._rules, self._tokens, self._codes, self._refresh_tokens = rules, tokens, {}, {}

    def register(self, redirect, scopes):
        """Creates or edits the one client, and gives its ID and secret."""
        self.redirect, self.scopes = redirect, frozenset(scopes.split())
        return CLIENT

    def answer(self, request, path):
        """None for any other request."""
        if (request.method, path) == ("GET", self._rules.authorize_path):
            return self._authorize(request.query)
        if (request.method, path) == ("POST", self._rules.token_path):
            return self._grant(dict(parse_qsl(request.body.decode())), request.headers.get("authorization", ""))
        return None

    def _authorize(self, query):
        """A wrong client or redirect URI gets a page of the forge's own, and is never sent back."""
        rules, redirect = self._rules, query.get("redirect_uri", "")
        if query.get("client_id") != CLIENT[0] or not self.redirect or query.get("response_type") != "code":
            return _page("Unknown client")
        if not (redirect.startswith(self.redirect) if rules.redirect_by_prefix else redirect == self.redirect):
            return _page("Invalid redirect_uri")
        asked = frozenset(query.get("scope", "").split())
        if asked <= self.scopes and (asked or rules.scopes_on_client):
            answer, scopes = {"code": f"code{new_id()}"}, self.scopes if rules.scopes_on_client else asked
            self._codes[answer["code"]] = Grant(self.login, scopes, redirect, query.get("code_challenge"))
        else:
            answer = {"error": "invalid_scope"}
        return Reply(302, headers=[("Location", f"{redirect}?{urlencode(answer | {'state': query['state']})}")])

    def _grant(self, form, authorization):
        """Each code and refresh token works once."""
        rules, in_header = self._rules, base64.b64decode(authorization.removeprefix("Basic ")).decode()
        if ":".join(CLIENT) not in (in_header, f"{form.get('client_id')}:{form.get('client_secret')}"):
            return _error(*rules.wrong_client)
        is_refresh = form.get("grant_type") == "refresh_token"
        grants, name = (self._refresh_tokens, "refresh_token") if is_refresh else (self._codes, "code")
        if not (grant := grants.pop(form.get(name), None)):
            return _error(400, "invalid_grant", f"The {name} is not valid.")
        if (rules.refresh_needs_redirect or not is_refresh) and form.get("redirect_uri") != grant.redirect:
            return _error(400, "invalid_grant", "The redirect_uri does not match.")
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).decode()
        if rules.checks_verifier and grant.challenge not in (None, proof.rstrip("=")):
            return _error(400, "invalid_grant", "The code_verifier does not match.")
        self._tokens.pop(grant.access, None)
        access, refresh = f"canary-oauth{new_id()}", f"canary-refresh{new_id()}"
        self._tokens[access] = Token(grant.login, scopes=grant.scopes)
        self._refresh_tokens[refresh] = Grant(grant.login, grant.scopes, grant.redirect, access=access)
        granted = {"access_token": access, "refresh_token": refresh, "expires_in": self.token_seconds}
        return Reply.of(200, granted | {"token_type": "bearer"})


def _page(text):
    return Reply(400, text.encode(), [("Content-Type", "text/html")])


def _error(status, name, description):
    return Reply.of(status, {"error": name, "error_description": description})
