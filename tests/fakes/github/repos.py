"""Accounts, repositories, check runs and commit statuses."""

from tests.fakes.github.routing import route
from tests.fakes.github.state import LEVELS, Refusal, found, new_id, unprocessable, user


def _person(call):
    if call.token is None:
        raise Refusal(401, "Requires authentication")
    if call.token.permissions is not None:
        raise Refusal(403, "Resource not accessible by integration")
    return call.login


@route("GET /user")
def get_user(call):
    return user(_person(call))


@route("GET /user/repos")
def list_repositories(call):
    login = _person(call)
    own = [repo for repo in call.hub.repos.values() if login in repo.members]
    return [_with_permissions(repo, login) for repo in call.page(own)]


@route("GET ~")
def get_repository(call):
    return _with_permissions(call.repo, call.login)


def _with_permissions(repo, login):
    # An installation token is shown no permissions, whatever it has.
    level = LEVELS[repo.members.get(login)]
    return repo.shown() | {"permissions": {"pull": level > 0, "push": level > 1, "admin": level > 2}}


@route("GET ~/collaborators/{username}/permission")
def get_permission(call):
    call.require_writer()
    login = call.names["username"].lower()
    if not any(token.login == login for token in call.hub.tokens.values()):
        raise Refusal(404, f"{login} is not a user")
    permission = call.repo.members.get(login, "none" if call.repo.private else "read")
    return {"permission": permission, "role_name": permission, "user": user(login)}


def _known_commit(call, sha):
    if call.repo.commit(sha) != sha:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    return sha


@route("POST ~/statuses/{sha}", 201, "statuses=write")
def add_status(call):
    call.require_writer()
    description = call.body.get("description") or ""
    if len(description) > 140 or any(char > "\uffff" for char in description):
        raise unprocessable("description is too long, or has 4-byte Unicode")
    status = {"id": new_id(), "creator": user(call.login)} | call.body
    call.repo.statuses.append((_known_commit(call, call.names["sha"]), status))
    return status


@route("GET ~/commits/{ref}/statuses", needs="statuses=read")
def list_statuses(call):
    return call.page([status for sha, status in reversed(call.repo.statuses) if sha == call.names["ref"]])


def _update_run(call, run):
    if call.token.permissions is None:
        raise Refusal(403, "You must authenticate via a GitHub App.")
    if len(call.body.get("output", {}).get("summary", "").encode()) > 65_535:
        raise unprocessable("summary exceeds a maximum bytesize of 65535")
    run |= call.body | ({"status": "completed"} if "conclusion" in call.body else {})
    return run


@route("POST ~/check-runs", 201, "checks=write")
def add_run(call):
    _known_commit(call, call.body["head_sha"])
    call.repo.checks.append(_update_run(call, {"id": new_id(), "status": "queued"}))
    return call.repo.checks[-1]


@route("PATCH ~/check-runs/{check_run_id}", needs="checks=write")
def edit_run(call):
    return _update_run(call, found(next((r for r in call.repo.checks if r["id"] == call.names["check_run_id"]), None)))


@route("GET ~/commits/{ref}/check-runs", needs="checks=read")
def list_runs(call):
    name, commit = call.query.get("check_name"), call.names["ref"]
    runs = [run for run in reversed(call.repo.checks) if run["head_sha"] == commit and name in (None, run["name"])]
    return {"total_count": len(runs), "check_runs": call.page(runs)}


@route("GET ~/branches", needs="contents=read")
def list_branches(call):
    return [{"name": name} for name in call.page(call.repo.git("branch", "--format=%(refname:short)").splitlines())]


@route("GET ~/branches/{branch}", needs="contents=read")
def get_branch(call):
    name = call.names["branch"]
    commit = found(call.repo.commit(f"refs/heads/{name}"))
    return {"name": name, "commit": {"sha": commit, "author": None, "committer": None}} | {
        "protected": name in call.repo.protected
    }


@route("GET /users/{username}")
def get_profile(call):
    login = call.names["username"].lower()
    return user(found(next((token.login for token in call.hub.tokens.values() if token.login == login), None)))


@route("POST ~/forks", 202)
def fork(call):
    name = f"{_person(call)}/{call.names['repo']}"
    if not call.hub.find(name):
        made = call.hub.add_repo(name, call.repo.private, {call.login: "admin"})
        made.git("fetch", call.repo.folder, "refs/heads/*:refs/heads/*")
    return call.hub.find(name).shown()
