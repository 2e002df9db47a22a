"""Bitbucket Data Center's REST API."""

import zlib

from tests.fakes.threaded.server import Routes
from tests.fakes.threaded.state import LEVELS, Note, Place, Refusal

STATES = {"open": "OPEN", "closed": "DECLINED", "merged": "MERGED"}
VERDICTS = {"APPROVED": "approve", "NEEDS_WORK": "request_changes", "UNAPPROVED": None}
TOKEN_USER = "access-token-user/2/7"
API, REPO = r"/rest/api/(?:latest|1\.0)", "/projects/{owner}/repos/{slug}"

route = Routes(API + REPO, "/pull-requests/{number}")


def user(login):
    shown = {"name": login, "slug": login.replace("/", "_"), "id": zlib.crc32(login.encode()) // 2, "active": True}
    kind = (
        {"type": "SERVICE"} if login == TOKEN_USER else {"type": "NORMAL", "emailAddress": f"{login}@example.invalid"}
    )
    return shown | {"displayName": login} | kind


def repository(repo):
    key, _, slug = repo.name.partition("/")
    return {"id": repo.id, "slug": slug, "public": not repo.private, "project": {"key": key, "public": False}}


def pull_request(pull):
    def end(repo, branch, commit):
        return {
            "id": f"refs/heads/{branch}",
            "displayId": branch,
            "latestCommit": commit,
            "repository": repository(repo),
        }

    statuses = {verdict: status for status, verdict in VERDICTS.items()}
    return {
        "id": pull.number,
        "version": len(pull.versions),
        "title": pull.title,
        "state": STATES[pull.state],
        "draft": pull.draft,
        "author": {"user": user(pull.author), "role": "AUTHOR"},
        "reviewers": [{"user": user(login), "role": "REVIEWER"} for login in pull.reviewers],
        "fromRef": end(pull.source, pull.branch, pull.head),
        "toRef": end(pull.repo, pull.base, pull.versions[-1].start),
        "participants": [{"user": user(by), "status": statuses[its]} for by, its in pull.verdicts.items()],
        "createdDate": int(pull.created * 1000),
        "updatedDate": int(pull.updated * 1000),
    } | ({"description": pull.body} if pull.body else {})


def comment(pull, note, viewer=None):
    names = dict.fromkeys(name for _, name in note.reactions)
    given = [
        {"emoticon": {"shortcut": n}, "users": [user(by) for by, its in note.reactions if its == n]} for n in names
    ]
    return {
        "id": note.id,
        "version": note.version,
        "createdDate": int(note.created * 1000),
        "updatedDate": int((note.updated or note.created) * 1000),
        "text": note.body,
        "author": user(note.author),
        "state": "PENDING" if note.pending else "OPEN",
        "comments": [comment(pull, reply, viewer) for reply in pull.visible(viewer) if reply.parent is note],
        "properties": {"repositoryId": pull.repo.id} | ({"reactions": given} if given else {}),
        "threadResolved": bool(note.resolved_by),
    } | ({"threadResolver": user(note.resolved_by)} if note.resolved_by else {})


def page(call, items):
    start, limit = int(call.query.get("start", 0)), min(int(call.query.get("limit", 25)), 100)
    values, is_last = items[start : start + limit], len(items) <= start + limit
    shown = {"values": values, "size": len(values), "start": start, "limit": limit, "isLastPage": is_last}
    return shown | ({} if is_last else {"nextPageStart": start + limit})


@route(f"GET {API}/users")
def find_users(call):
    if call.token is None:
        raise Refusal(401, "You are not permitted to access this resource")
    logins = sorted({token.login for token in call.server.tokens.values() if not token.of_repository})
    if permission := call.query.get("permission"):
        repo = call.server.find(
            "{}/{}".format(*(call.query[f"permission.{k}"] for k in ("projectKey", "repositorySlug")))
        )
        if repo is None:
            raise Refusal(400, "The permission filter names no repository")
        logins = [login for login in logins if repo.level(login) >= LEVELS[permission.removeprefix("REPO_").lower()]]
    wanted = call.query.get("filter", "").lower()
    return page(call, [user(login) for login in logins if wanted in user(login)["emailAddress"]])


@route(f"GET {API}/repos")
def list_repositories(call):
    """Seeing a public repository is less than the permission to read it."""
    repos = [repo for repo in call.server.repos.values() if repo.level(call.login)]
    return page(call, [repository(r) for r in repos if "permission" not in call.query or call.login in r.members])


@route("GET ~")
def get_repository(call):
    return repository(call.repo)


@route("GET ~/default-branch")
def get_default_branch(call):
    return {"id": "refs/heads/main", "displayId": "main", "type": "BRANCH"}


@route("POST ~/commits/{commit}/builds", 204)
def set_status(call):
    if {"key", "state", "url"} - call.body.keys() or len(call.body.get("description", "").encode("utf-16-le")) > 510:
        raise Refusal(400, "The build status is invalid")
    call.repo.statuses.append(call.body | {"sha": call.names["commit"]})


@route("GET ~/pull-requests")
def list_pull_requests(call):
    is_outgoing, at = call.query.get("direction") == "OUTGOING", call.query.get("at")
    everywhere = (pull for repo in call.server.repos.values() for pull in repo.pulls.values())
    ends = ((p, p.source, p.branch) if is_outgoing else (p, p.repo, p.base) for p in everywhere)
    pulls = [pull for pull, repo, branch in ends if repo is call.repo and at in (None, f"refs/heads/{branch}")]
    pulls = [pull for pull in pulls if call.query.get("state", "OPEN") in ("ALL", STATES[pull.state])]
    return page(call, [pull_request(pull) for pull in sorted(pulls, key=lambda pull: -pull.updated)])


@route("POST ~/pull-requests", 201)
def create_pull_request(call):
    branch, base = (call.body[end]["id"].removeprefix("refs/heads/") for end in ("fromRef", "toRef"))
    details = {"branch": branch, "base": base, "title": call.body["title"], "body": call.body.get("description", "")}
    return pull_request(call.server.open_pull(call.repo, call.repo, call.login, **details))


@route("GET %")
def get_pull_request(call):
    return pull_request(call.topic)


@route("PUT %")
def update_pull_request(call):
    """Reviewers that are left out are removed."""
    call.require("write", 401)
    pull = call.topic
    if call.body.get("version") != len(pull.versions):
        raise Refusal(409, "You are attempting to modify a pull request based on out-of-date information.")
    pull.body = call.body.get("description", "")
    pull.reviewers = [each["user"]["name"] for each in call.body.get("reviewers", ())]
    return pull_request(pull)


@route(f"GET /rest/branch-permissions/latest{REPO}/restrictions")
def list_restrictions(call):
    call.require("admin", 401)
    matchers = [{"id": name, "displayId": name, "type": {"id": "PATTERN"}} for name in call.repo.protected]
    return page(call, [{"type": "read-only", "matcher": matcher} for matcher in matchers])


@route("GET %/changes")
def list_changes(call):
    """Only this, or a look at the diff, brings the pull request's ref up to date."""
    pull = call.topic
    if pull.state == "open":
        pull.repo.git("update-ref", f"refs/pull-requests/{pull.number}/from", pull.head)
    paths = pull.repo.git("diff", "--name-only", pull.versions[-1].base, pull.head).splitlines()
    return page(call, [{"path": {"toString": path}} for path in paths])


@route("PUT %/participants/{user}")
def judge(call):
    pull = call.topic
    if call.names["user"] != user(call.login)["slug"] or call.login == pull.author:
        raise Refusal(400, "Only your own status can be set, and not on your own pull request")
    if pull.state != "open" or call.body.get("lastReviewedCommit", pull.head) != pull.head:
        raise Refusal(409, "The pull request is not open, or has been updated")
    call.server.judge(pull, call.login, VERDICTS[call.body["status"]])
    return {"user": user(call.login), "role": "PARTICIPANT", "status": call.body["status"]}


@route("GET %/activities")
def list_activities(call):
    pull, found = call.topic, [{"id": 1, "action": "OPENED", "user": user(call.topic.author)}]
    for note in (note for note in pull.visible(call.login) if not note.parent):
        action = {"action": "REVIEW_COMMENTED" if note.pending else "COMMENTED", "commentAction": "ADDED"}
        found.append(action | {"id": note.id, "user": user(note.author), "comment": comment(pull, note, call.login)})
        if place := note.place:
            anchor = {"path": place.path, "line": place.new or place.old, "fileType": "TO" if place.new else "FROM"}
            found[-1]["commentAnchor"] = anchor | {"diffType": "EFFECTIVE", "orphaned": place.head != pull.head}
    return page(call, found[::-1])


@route("POST %/comments", 201)
def add_comment(call):
    pull, anchor, parent = call.topic, call.body.get("anchor"), call.body.get("parent")
    place, is_pending = anchor and _place(pull, anchor), call.body.get("state") == "PENDING"
    note = Note(call.login, _text(call), place, parent and pull.note(parent["id"]), is_pending)
    return comment(pull, call.server.add_note(pull, note))


@route("GET %/comments/{note}")
def get_comment(call):
    return comment(call.topic, call.note, call.login)


@route("PUT %/comments/{note}")
def update_comment(call):
    note = _at_version(call, call.body.get("version"))
    if "text" in call.body:
        if note.author != call.login:
            raise Refusal(401, "Only its author may change a comment's text")
        note.edit(_text(call))
    if "threadResolved" in call.body:
        note.resolved_by = call.login if call.body["threadResolved"] else None
    note.version += 1
    return get_comment(call)


@route("DELETE %/comments/{note}", 204)
def delete_comment(call):
    call.topic.notes.remove(_at_version(call, int(call.query.get("version", -1))))


@route(f"PUT /rest/comment-likes/latest{REPO}/pull-requests/{{number}}/comments/{{note}}/reactions/{{name}}")
def react(call):
    call.note.reactions[:] = dict.fromkeys([*call.note.reactions, (call.login, call.names["name"])])
    return {"emoticon": {"shortcut": call.names["name"]}, "user": user(call.login)}


def _place(pull, anchor):
    path, old_path = anchor["path"], anchor.get("srcPath", anchor["path"])
    for old, new in pull.diff_lines(path, old_path):
        kind = "REMOVED" if new is None else "ADDED" if old is None else "CONTEXT"
        is_there = (kind, old if anchor["fileType"] == "FROM" else new) == (anchor["lineType"], anchor["line"])
        if is_there and (path, new) not in pull.repo.refused_lines:
            return Place(path, old_path, old, new, pull.head)
    raise Refusal(400, "The anchor is not in the diff")


def _at_version(call, version):
    if version != call.note.version:
        raise Refusal(409, "You are attempting to modify a comment based on out-of-date information.")
    return call.note


def _text(call):
    if not 0 < len(call.body["text"].strip()) <= 32_768:
        raise Refusal(400, "Please enter a non-empty value less than 32768 characters")
    return call.body["text"]
