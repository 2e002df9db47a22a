"""Users, projects, merge requests and commit statuses."""

from datetime import datetime
from urllib.parse import urlencode

from tests.fakes.gitlab import shown
from tests.fakes.gitlab.quick_actions import run_commands
from tests.fakes.threaded.server import Routes
from tests.fakes.threaded.state import Refusal, found, new_id

ACCESS = {"guest": 10, "read": 20, "write": 30, "admin": 40}
# The states of a commit status that each new one may follow.
FOLLOWS = {"pending": (), "running": ("pending",), "skipped": ("pending",)}

route = Routes("/api/v4/projects/{project}", "/merge_requests/{number}")
TOPIC = "~/(?P<collection>merge_requests|issues)/{number}"


def page(call, items):
    size, number = min(int(call.query.get("per_page", 20)), 100), int(call.query.get("page", 1))
    has_more = len(items) > size * number
    call.headers |= {"X-Page": str(number), "X-Total": str(len(items)), "X-Next-Page": str(number + 1) * has_more}
    if has_more:
        address = f"{call.server.url.removesuffix(call.server.PREFIX)}{call.request.path}"
        call.headers["Link"] = f'<{address}?{urlencode(call.query | {"page": number + 1})}>; rel="next"'
    return items[size * (number - 1) : size * number]


def signed_in(call):
    if call.token is None:
        raise Refusal(401, "401 Unauthorized")
    return call.login


def _memberships(call):
    login, least = signed_in(call), int(call.query.get("min_access_level", 10))
    return [repo for repo in call.server.repos.values() if ACCESS.get(repo.members.get(login), 0) >= least]


@route("GET /api/v4/user")
def get_user(call):
    return shown.user(signed_in(call)) | {"bot": call.token.of_repository}


@route("GET /api/v4/users")
def find_users(call):
    logins = {token.login for token in call.server.tokens.values()}
    return page(call, [shown.user(login) for login in logins if login == call.query["username"].lower()])


@route("GET /api/v4/groups")
def list_groups(call):
    return page(call, [{"full_path": path} for path in {repo.name.rpartition("/")[0] for repo in _memberships(call)}])


@route("GET /api/v4/projects")
def list_projects(call):
    return page(call, [shown.project(call.server, repo) for repo in _memberships(call)])


@route("GET ~")
def get_project(call):
    more = {"visibility": "private" if call.repo.private else "public"}
    more["resolve_outdated_diff_discussions"] = call.repo.resolves_outdated
    return shown.project(call.server, call.repo) | (more if call.token else {})


@route("GET ~/members/all/{user}")
def get_member(call):
    signed_in(call)
    members = {str(shown.user(login)["id"]): login for login in call.repo.members}
    login = found(members.get(call.names["user"]))
    return shown.user(login) | {"access_level": ACCESS[call.repo.members[login]]}


@route("GET ~/merge_requests")
def list_merge_requests(call):
    key = "updated" if call.query.get("order_by") == "updated_at" else "number"
    pulls = sorted(
        call.repo.pulls.values(), key=lambda pull: getattr(pull, key), reverse=call.query.get("sort") != "asc"
    )
    pulls = [pull for pull in pulls if call.query.get("state", "all") in ("all", shown.STATES[pull.state])]
    wanted = [pull for pull in pulls if call.query.get("source_branch") in (None, pull.branch)]
    return [shown.topic(call.server, pull) for pull in page(call, wanted)]


@route("GET ~/issues")
def list_issues(call):
    since = datetime.fromisoformat(call.query.get("updated_after", "2000-01-01T00:00:00Z")).timestamp()
    issues = [it for it in call.repo.issues.values() if call.query.get("state") in (None, shown.STATES[it.state])]
    issues = [it for it in issues if call.query.get("confidential") in (None, str(it.confidential).lower())]
    return [shown.topic(call.server, it) for it in page(call, [it for it in issues if it.updated >= since])]


@route("POST ~/merge_requests", 201)
def create_merge_request(call):
    call.require("write")
    body, commands = run_commands(call.body.get("description", ""))
    details = {"branch": call.body["source_branch"], "base": call.body["target_branch"], "title": call.body["title"]}
    pull = call.server.open_pull(call.repo, call.repo, call.login, body=body, commands=commands, **details)
    return shown.topic(call.server, pull)


@route(f"GET {TOPIC}")
def get_topic(call):
    it = call.topic
    if not it.source:
        return shown.topic(call.server, it)
    pipeline = next(reversed(call.repo.pipelines), None)
    return shown.topic(call.server, it) | {"diff_refs": shown.diff_refs(it.versions[-1]), "head_pipeline": pipeline}


@route("PUT %")
def update_merge_request(call):
    call.require("write")
    call.topic.body, commands = run_commands(call.body["description"])
    call.topic.commands += commands
    return get_topic(call)


@route("GET ~/repository/branches/{branch}")
def get_branch(call):
    name = call.names["branch"]
    commit = found(call.repo.branches().get(name), "Branch")
    return {"name": name, "commit": {"id": commit}, "protected": name in call.repo.protected}


@route("GET %/versions")
def list_versions(call):
    return [
        {"id": number, "base_commit_sha": each.base, "start_commit_sha": each.start, "head_commit_sha": each.head}
        for number, each in page(call, list(enumerate(call.topic.versions, 1))[::-1])
    ]


@route("GET %/resource_label_events")
def list_label_events(call):
    return [
        {"id": new_id(), "user": shown.user(by), "action": action, "label": {"name": name}}
        for by, action, name in page(call, call.topic.label_events)
    ]


@route("GET %/approvals")
def get_approvals(call):
    approvers = [{"user": shown.user(by)} for by, its in call.topic.verdicts.items() if its == "approve"]
    return {"iid": call.topic.number, "project_id": call.repo.id, "approved_by": approvers}


@route("POST %/approve", 201)
def approve(call):
    if call.body.get("sha", call.topic.head) != call.topic.head:
        raise Refusal(409, f"SHA does not match HEAD of source branch: {call.topic.head}")
    call.require("write", 401)
    if call.topic.verdicts.get(call.login) == "approve":
        raise Refusal(401, "401 Unauthorized")
    call.server.judge(call.topic, call.login, "approve")
    return get_approvals(call)


@route("POST %/unapprove", 201)
def unapprove(call):
    found(call.topic.verdicts.pop(call.login, None))
    return get_approvals(call)


@route("POST ~/statuses/{sha}", 201)
def set_status(call):
    """It is a job of the commit's newest pipeline, or of a new one on a branch that holds the commit.

    Any job of the same name then counts as retried, so its result and its reports are left out.
    """
    call.require("write")
    repo, state, sha = call.repo, call.body["state"], found(call.repo.commit(call.names["sha"]), "Commit")
    if state not in call.server.status_states:
        raise Refusal(400, "state does not have a valid value")
    if len(call.body.get("description", "")) > 255:
        raise Refusal(400, {"description": ["is too long (maximum is 255 characters)"]})
    pipelines = [p for p in repo.pipelines if p["sha"] == sha and call.body.get("pipeline_id") in (None, p["id"])]
    if not pipelines:
        branches = repo.git("branch", "--format=%(refname:short)", "--contains", sha).split()
        repo.pipelines += (
            pipelines := [{"id": new_id(), "sha": sha, "ref": found([*branches, None][0], "References")}]
        )
    status = {"sha": sha, "name": call.body.get("name", "default"), "pipeline_id": pipelines[-1]["id"]}
    running = [s for s in repo.statuses if s.items() >= status.items() and s["state"] in ("pending", "running")]
    if running and running[0]["state"] not in FOLLOWS.get(state, ("pending", "running")):
        raise Refusal(400, f"Cannot transition status from :{running[0]['state']}")
    for job in pipelines[-1].get("jobs", ()):
        job["retried"] = job["retried"] or job["name"] == status["name"]
    repo.statuses = [each for each in repo.statuses if each not in running]
    repo.statuses.append(status | {"state": state, "description": call.body.get("description")})
    return status | {"id": new_id(), "status": state}
