"""The fake GitLab and its test driver. Projects are in a nested group."""

from urllib.parse import quote

from tests.fakes.front import Reply
from tests.fakes.gitlab import notes, shown
from tests.fakes.gitlab.projects import signed_in
from tests.fakes.threaded.oauth import OAuthRules
from tests.fakes.threaded.server import Server
from tests.fakes.threaded.site import ThreadedSite
from tests.fakes.threaded.state import Refusal


class GitLab(Server):
    PREFIX, PULL_REF = "/gitlab", "refs/merge-requests/{}/head"
    OAUTH = OAuthRules(authorize_path="/oauth/authorize", token_path="/oauth/token")
    routes, event = notes.route, shown.event
    status_states = ("pending", "running", "success", "failed", "canceled", "skipped")
    drops_drafts = False

    def page_of(self, topic):
        return f"{self.url}/{topic.repo.name}/-/{'merge_requests' if topic.source else 'issues'}/{topic.number}"

    def identify(self, call):
        return self.token_in(call.request)[1]

    def admit(self, call):
        is_write = call.request.method != "GET"
        if is_write and signed_in(call) and not call.token.writes:
            raise Refusal(403, "insufficient_scope")
        if (name := call.names.get("project")) is None:
            return None
        call.repo = self.find(name) or next((repo for repo in self.repos.values() if str(repo.id) == name), None)
        if not (call.repo and call.repo.level(call.login)):
            raise Refusal(404, "404 Project Not Found")
        if name.lower() not in self.moved:
            return None
        if is_write:
            raise Refusal(405, "Non GET methods are not allowed for moved projects")
        return Reply(301, headers=[("Location", call.request.target.replace(quote(name, safe=""), str(call.repo.id)))])

    def refuse(self, refusal):
        if refusal.message == "insufficient_scope":
            description = "The request requires higher privileges than provided by the access token."
            return {"error": "insufficient_scope", "error_description": description, "scope": "api"}
        return {"message": refusal.message}


class GitLabSite(ThreadedSite):
    kind, owner, SERVER, TOKEN_USER = "gitlab", "maintainer/team", GitLab, "project_1_bot_0a1b"
    OAUTH_SCOPES = "api"
    lacks = ThreadedSite.lacks | frozenset({"moderation events", "public comments", "moved writes"})
    STATES = {"pending": "pending", "success": "success", "skipped": "neutral", "failed": "failure"}  # noqa: RUF012
    PATHS = {  # noqa: RUF012
        "GET /comments$": "GET /discussions$",
        "POST /comments$": r"POST \d/notes$",
        r"POST /issues/\d+/comments$": r"POST \d/notes$",
        "POST /reviews$": "POST /bulk_publish$",
        "POST /pulls$": "POST /merge_requests$",
        r"GET /pulls/\d+$": r"GET /merge_requests/\d+$",
    }
