"""The fake Bitbucket Cloud and its test driver."""

from tests.fakes.bitbucket import cloud_api as api
from tests.fakes.bitbucket.events import Event
from tests.fakes.front import Reply
from tests.fakes.threaded.oauth import OAuthRules
from tests.fakes.threaded.server import Server
from tests.fakes.threaded.site import ThreadedSite
from tests.fakes.threaded.state import Refusal

EVENTS = {"opened": "created", "pushed": "updated", "changed": "updated", "closed": "rejected", "merged": "fulfilled"}
EVENTS |= {"approve": "approved", "request_changes": "changes_request_created"}
EVENTS |= {"commented": "comment_created", "edited": "comment_updated", "deleted": "comment_deleted"}
EVENTS |= {"resolved": "comment_resolved", "unresolved": "comment_reopened"}


class Cloud(Server):
    PREFIX, routes = "/bitbucket.org", api.route
    OAUTH = OAuthRules(
        authorize_path="/site/oauth2/authorize",
        token_path="/site/oauth2/access_token",
        wrong_client=(400, "unauthorized_client", "Invalid OAuth client credentials"),
        scopes_on_client=True,
        redirect_by_prefix=True,
        checks_verifier=False,
    )

    def page_of(self, pull):
        return f"{self.url}/{pull.repo.name}/pull-requests/{pull.number}"

    def identify(self, call):
        user, token = self.token_in(call.request)
        if user and (token.of_repository or user != f"{token.login}@example.invalid"):
            raise Refusal(401, "Token is invalid, expired, or not supported for this endpoint.")
        return token

    def may_use_git(self, user, token):
        return user in (token.login, "x-token-auth", None if token.of_repository else "x-bitbucket-api-token-auth")

    def admit(self, call):
        is_write, scopes = call.request.method != "GET", call.token and call.token.scopes
        scope = "pullrequest:write" if is_write else "repository" if "/2.0/repo" in call.request.path else "account"
        if (is_write and not (call.token and call.token.writes)) or (scopes is not None and scope not in scopes):
            raise Refusal(403 if call.token else 401, "Your credentials lack one or more required privilege scopes.")
        if "slug" not in call.names:
            return None
        name = f"{call.names['owner']}/{call.names['slug']}"
        call.repo = self.find(name)
        if not (call.repo and call.repo.level(call.login)):
            raise Refusal(404 if call.token else 401, "You may not have access to this repository, or it is gone.")
        if name.lower() in self.moved:
            return Reply(301, headers=[("Location", call.request.target.replace(name, call.repo.name))])
        return None

    def refuse(self, refusal):
        return {"type": "error", "error": {"message": refusal.message}}

    def event(self, pull, by, what, note=None, before=None, job=None):
        payload = {"actor": api.account(by), "repository": api.repository(self, pull.repo)}
        if job:
            status = {"key": job, "name": job, "state": "FAILED", "refname": pull.branch, "url": self.url}
            payload["commit_status"] = status | {"links": {"commit": {"href": f"{self.url}/commit/{pull.head}"}}}
            return Event("repo:commit_status_updated", payload, "X-Request-UUID")
        payload |= {"pullrequest": api.pull_request(self, pull)} | (
            {"comment": api.comment(pull, note)} if note else {}
        )
        return Event(f"pullrequest:{EVENTS[what]}", payload, "X-Request-UUID") if what in EVENTS else None


class CloudSite(ThreadedSite):
    kind, SERVER, TOKEN_USER, hash_length = "bitbucket", Cloud, api.TOKEN_USER, 12
    OAUTH_SCOPES = "account repository pullrequest:write"
    lacks = ThreadedSite.lacks | frozenset({"issues", "labels", "reactions", "change events", "reopening events"})
    STATES = {"INPROGRESS": "pending", "SUCCESSFUL": "success", "STOPPED": "neutral", "FAILED": "failure"}  # noqa: RUF012
    PATHS = {  # noqa: RUF012
        r"POST /issues/\d+/comments$": "POST /comments$",
        "POST /reviews$": "POST /comments$",
        "POST /pulls$": "POST /pullrequests$",
        r"GET /pulls/\d+$": r"GET /pullrequests/\d+$",
    }

    def login(self, role):
        return f"{{712020:{role}}}"

    def role(self, login):
        return login.strip("{}").removeprefix("712020:")

    def env(self, role="bot"):
        """People have API tokens."""
        token = self.server.tokens[self.tokens[role]]
        return super().env(role) | (
            {} if token.of_repository else {"BITBUCKET_EMAIL": f"{token.login}@example.invalid"}
        )
