"""The fake Bitbucket Data Center and its test driver."""

from urllib.parse import quote_plus

from tests.fakes.bitbucket import datacenter_api as api
from tests.fakes.bitbucket.events import Event
from tests.fakes.front import Reply
from tests.fakes.threaded.oauth import OAuthRules
from tests.fakes.threaded.server import Server
from tests.fakes.threaded.site import ThreadedSite
from tests.fakes.threaded.state import Refusal

EVENTS = {"opened": "opened", "reopened": "opened", "pushed": "from_ref_updated", "changed": "modified"}
EVENTS |= {"closed": "declined", "merged": "merged", "approve": "reviewer:approved"}
EVENTS |= {"request_changes": "reviewer:needs_work", "commented": "comment:added"}
EVENTS |= {"edited": "comment:edited", "deleted": "comment:deleted"}
EVENTS |= dict.fromkeys(("resolved", "unresolved"), "comment:edited")


class DataCenter(Server):
    PREFIX, GIT, routes = "/bitbucket", "/scm", api.route
    PULL_REF = "refs/internal/{}"  # Stands for the hidden ref that keeps the commits. The public one is made on demand.
    OAUTH = OAuthRules(
        authorize_path="/rest/oauth2/latest/authorize",
        token_path="/rest/oauth2/latest/token",
        refresh_needs_redirect=True,
    )

    def page_of(self, pull):
        return "{}/projects/{}/repos/{}/pull-requests/{}".format(self.url, *pull.repo.name.split("/"), pull.number)

    def set_state(self, topic, state, by):
        topic.repo.git("update-ref", "-d", f"refs/pull-requests/{topic.number}/from")
        super().set_state(topic, state, by)

    def identify(self, call):
        _, token = self.token_in(call.request)
        call.headers |= {"X-AUSERNAME": quote_plus(token.login)} if token else {}
        return token

    def may_use_git(self, user, token):
        return user in ("", token.login)

    def admit(self, call):
        """A missing permission is a 401 as well."""
        if call.request.method != "GET" and not (call.token and call.token.writes):
            raise Refusal(401, "You are not permitted to access this resource")
        if "slug" not in call.names:
            return None
        if (repo := self.find(f"{call.names['owner']}/{call.names['slug']}")) is None:
            raise Refusal(404, "The repository does not exist.")
        call.repo = repo
        call.require("read", 401)
        if (slug := repo.name.partition("/")[2]).lower() != call.names["slug"].lower():
            return Reply(307, headers=[("Location", call.request.target.replace(call.names["slug"], slug))])
        return None

    def refuse(self, refusal):
        return {"errors": [{"context": None, "message": refusal.message, "exceptionName": None}]}

    def event(self, pull, by, what, note=None, before=None, job=None):
        name, payload = EVENTS.get(what), {"actor": api.user(by), "pullRequest": api.pull_request(pull)}
        if note:
            payload |= {"comment": api.comment(pull, note)} | (
                {"commentParentId": note.parent.id} if note.parent else {}
            )
        elif what == "changed" and "reviewers" in before:
            added = [api.user(login) for login in pull.reviewers if login not in before["reviewers"]]
            name, payload = "reviewer:updated", payload | {"addedReviewers": added, "removedReviewers": []}
        elif what == "changed":
            payload["previousTarget"] = {"displayId": before.get("base", pull.base)}
            payload["previousDraft"] = before.get("draft", pull.draft)
        return name and Event(f"pr:{name}", payload | {"eventKey": f"pr:{name}"}, "X-Request-Id")


class DataCenterSite(ThreadedSite):
    kind, owner, SERVER, TOKEN_USER = "bitbucket", "MAINTAINER", DataCenter, api.TOKEN_USER
    OAUTH_SCOPES = "REPO_READ REPO_WRITE"
    lacks = ThreadedSite.lacks | frozenset({"issues", "labels", "ci", "reopening events"})
    STATES = {"INPROGRESS": "pending", "SUCCESSFUL": "success", "UNKNOWN": "neutral", "FAILED": "failure"}  # noqa: RUF012
    PATHS = {  # noqa: RUF012
        "GET /comments$": "GET /activities$",
        r"POST /issues/\d+/comments$": "POST /comments$",
        "POST /reviews$": "POST /comments$",
        "POST /pulls$": "POST /pull-requests$",
        r"GET /pulls/\d+$": r"GET /pull-requests/\d+$",
    }

    def fork_name(self, repo, by):
        return f"~{by.upper()}/{repo.name.partition('/')[2]}"
