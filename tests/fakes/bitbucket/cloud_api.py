"""Bitbucket Cloud's REST API."""

import re
import uuid
from urllib.parse import parse_qs, parse_qsl, urlencode, urlsplit

from tests.fakes.threaded.server import Routes
from tests.fakes.threaded.state import Note, Place, Refusal, found, stamp

STATES = {"open": "OPEN", "closed": "DECLINED", "merged": "MERGED"}
VERDICTS = {"approve": "approve", "request-changes": "request_changes"}
TOKEN_USER = "pipeline-token"

route = Routes("/2.0/repositories/{owner}/{slug}", "/pullrequests/{number}")


def account(login):
    """Everyone has picked the same nickname."""
    shown = {"account_id": f"712020:{login}", "uuid": f"{{{uuid.uuid5(uuid.NAMESPACE_URL, login)}}}"}
    if login == TOKEN_USER:
        return shown | {"type": "app_user", "display_name": login, "kind": "repository_access_token"}
    return shown | {"type": "user", "display_name": login, "nickname": "bot"}


def repository(server, repo):
    links = {"self": {"href": f"{server.url}/2.0/repositories/{repo.name}"}}
    names = {"full_name": repo.name, "name": repo.name.partition("/")[2]}
    return {"type": "repository", "uuid": f"{{00000000-0000-4000-8000-{repo.id:012}}}", "links": links} | names


def pull_request(server, pull):
    def end(repo, branch, commit):
        return {"repository": repository(server, repo), "branch": {"name": branch}, "commit": {"hash": commit[:12]}}

    states = {"approve": "approved", "request_changes": "changes_requested"}
    address = f"{server.url}/2.0/repositories/{pull.repo.name}/pullrequests/{pull.number}"
    return {
        "type": "pullrequest",
        "id": pull.number,
        "title": pull.title,
        "description": pull.body,
        "state": STATES[pull.state],
        "draft": pull.draft,
        "comment_count": len(pull.visible()),
        "author": account(pull.author),
        "reviewers": list(map(account, pull.reviewers)),
        "source": end(pull.source, pull.branch, pull.head),
        "destination": end(pull.repo, pull.base, pull.versions[-1].start),
        "participants": [
            {"type": "participant", "user": account(b), "state": states[v], "approved": v == "approve"}
            for b, v in pull.verdicts.items()
        ],
        "created_on": stamp(pull.created),
        "updated_on": stamp(pull.updated),
        "links": {"self": {"href": address}, "html": {"href": server.page_of(pull)}},
    }


def comment(pull, note, fields=("resolution.*", "inline.outdated")):
    """A list has the `fields` only when it is asked for them."""
    shown = {"type": "pullrequest_comment", "id": note.id, "user": account(note.author), "pending": note.pending}
    shown |= {"content": {"raw": "" if note.deleted else note.body}, "deleted": note.deleted}
    shown |= {"created_on": stamp(note.created), "updated_on": stamp(note.updated or note.created)}
    if note.parent:
        shown["parent"] = {"type": "pullrequest_comment", "id": note.parent.id}
    if place := note.first.place:
        lines = {"to": place.new} if place.new else {"from": place.old}
        shown["inline"] = {"path": place.path} | lines
        shown["inline"] |= {"outdated": place.head != pull.head} if "inline.outdated" in fields else {}
    if note.resolved_by:
        resolution = {"type": "comment_resolution", "user": account(note.resolved_by)}
        shown["resolution"] = resolution if "resolution.*" in fields else {}
    return shown


def page(call, items, most=100):
    size, number = int(call.query.get("pagelen", 10)), int(call.query.get("page", 1))
    if size > most:
        raise Refusal(400, "Invalid pagelen")
    shown = {"values": items[size * (number - 1) : size * number], "page": number, "pagelen": size, "size": len(items)}
    query = [pair for pair in parse_qsl(urlsplit(call.request.target).query) if pair[0] != "page"]
    address = call.server.url.removesuffix(call.server.PREFIX) + call.request.path
    return shown | (
        {"next": f"{address}?{urlencode([*query, ('page', number + 1)])}"} if len(items) > size * number else {}
    )


def _person(call):
    if call.token is None or call.token.of_repository:
        raise Refusal(403 if call.token else 401, "This API is not accessible by this authentication mechanism")
    return call.login


def _filters(call):
    return dict(re.findall(r'([\w.]+)="([^"]*)"', call.query.get("q", "")))


@route("GET /2.0/user")
def get_user(call):
    return account(_person(call))


@route("GET /2.0/users/{account}")
def get_account(call):
    logins = {account(token.login)["account_id"]: token.login for token in call.server.tokens.values()}
    return account(found(logins.get(call.names["account"])))


@route("GET /2.0/user/workspaces")
def list_workspaces(call):
    slugs = {repo.name.partition("/")[0] for repo in call.server.repos.values() if _person(call) in repo.members}
    return page(call, [{"type": "workspace_access", "workspace": {"type": "workspace_base", "slug": s}} for s in slugs])


@route("GET /2.0/user/workspaces/{workspace}/permissions/repositories")
def list_own_permissions(call):
    login, wanted = _person(call), _filters(call).get("permission")
    repos = [repo for repo in call.server.repos.values() if repo.name.startswith(f"{call.names['workspace']}/")]
    rows = [{"repository": repository(call.server, r), "permission": r.members.get(login)} for r in repos]
    return page(call, [row for row in rows if row["permission"] and wanted in (None, row["permission"])])


@route("GET /2.0/repositories/{workspace}")
def list_repositories(call):
    repos = [repo for repo in call.server.repos.values() if repo.name.startswith(f"{call.names['workspace']}/")]
    return page(call, [repository(call.server, repo) for repo in repos if call.login in repo.members])


@route("GET /2.0/workspaces/{owner}/permissions/repositories/{slug}")
def list_permissions(call):
    _person(call)
    call.require("admin")
    members = [(account(login), level) for login, level in call.repo.members.items() if login != TOKEN_USER]
    wanted = _filters(call).get("user.account_id")
    rows = [{"user": user, "permission": level} for user, level in members if wanted in (None, user["account_id"])]
    return page(call, [row | {"type": "repository_permission"} for row in rows])


@route("GET ~")
def get_repository(call):
    more = {"is_private": call.repo.private, "mainbranch": {"type": "branch", "name": "main"}}
    return repository(call.server, call.repo) | more


@route("GET ~/commit/{commit}")
def get_commit(call):
    commit = found(call.repo.commit(call.names["commit"]), "Commit")
    address = f"{call.server.url}/2.0/repositories/{call.repo.name}/commit/{commit}"
    return {"type": "commit", "hash": commit, "links": {"self": {"href": address}}}


@route("POST ~/commit/{commit}/statuses/build", 201)
def set_status(call):
    call.require("write")
    if missing := {"key", "state", "url"} - call.body.keys():
        raise Refusal(400, f"{missing.pop()}: This field is required.")
    call.repo.statuses.append(call.body | {"sha": get_commit(call)["hash"]})
    return call.body | {"type": "build"}


@route("GET ~/pullrequests")
def list_pull_requests(call):
    filters, states = _filters(call), parse_qs(urlsplit(call.request.target).query).get("state", ["OPEN"])
    states = [filters["state"]] if "state" in filters else STATES.values() if filters else states
    pulls = [p for p in call.repo.pulls.values() if filters.get("source.branch.name", p.branch) == p.branch]
    pulls.sort(key=lambda pull: -(pull.updated if call.query.get("sort") == "-updated_on" else pull.number))
    return page(call, [pull_request(call.server, pull) for pull in pulls if STATES[pull.state] in states], most=50)


@route("POST ~/pullrequests", 201)
def create_pull_request(call):
    branch, base = (call.body[end]["branch"]["name"] for end in ("source", "destination"))
    details = {"branch": branch, "base": base, "title": call.body["title"], "body": call.body.get("description", "")}
    return pull_request(call.server, call.server.open_pull(call.repo, call.repo, call.login, **details))


@route("GET %")
def get_pull_request(call):
    return pull_request(call.server, call.topic)


@route("PUT %")
def update_pull_request(call):
    """What is left out is reset."""
    call.require("write")
    pull = call.topic
    pull.title, pull.body = call.body["title"], call.body.get("description", "")
    pull.reviewers = [each["account_id"].partition(":")[2] for each in call.body.get("reviewers", ())]
    return get_pull_request(call)


@route("GET ~/branch-restrictions")
def list_restrictions(call):
    call.require("admin")
    rule = {"type": "branchrestriction", "kind": "push", "branch_match_kind": "glob"}
    return page(call, [rule | {"pattern": name} for name in call.repo.protected])


@route("POST %/(?P<verdict>approve|request-changes)")
def judge(call):
    if call.topic.state == "merged":
        raise Refusal(400, "The pull request has already been merged.")
    call.server.judge(call.topic, call.login, VERDICTS[call.names["verdict"]])
    return {"type": "participant", "user": account(call.login), "approved": call.names["verdict"] == "approve"}


@route("DELETE %/(?P<verdict>approve|request-changes)", 204)
def withdraw(call):
    if call.topic.state == "merged":
        raise Refusal(400, "The pull request has already been merged.")
    found(call.topic.verdicts.get(call.login) == VERDICTS[call.names["verdict"]] or None)
    call.server.judge(call.topic, call.login, None)


@route("GET %/comments")
def list_comments(call):
    fields = [name.removeprefix("+values.") for name in call.query.get("fields", "").split(",")]
    return page(call, [comment(call.topic, note, fields) for note in call.topic.visible(call.login)])


@route("POST %/comments", 201)
def add_comment(call):
    """Any line is taken, in the diff or not."""
    pull, inline, parent = call.topic, call.body.get("inline"), call.body.get("parent")
    if inline and (inline["path"], inline.get("to")) in call.repo.refused_lines:
        raise Refusal(400, "inline: invalid anchor")
    place = inline and Place(inline["path"], inline["path"], inline.get("from"), inline.get("to"), pull.head)
    note = Note(call.login, _text(call), place, parent and pull.note(parent["id"]), call.body.get("pending", False))
    return comment(pull, call.server.add_note(pull, note))


@route("GET %/comments/{note}")
def get_comment(call):
    return comment(call.topic, call.note)


@route("PUT %/comments/{note}")
def edit_comment(call):
    _own(call).edit(_text(call))
    return comment(call.topic, call.note)


@route("DELETE %/comments/{note}", 204)
def delete_comment(call):
    _own(call).deleted = True
    if call.note.pending:
        call.topic.notes.remove(call.note)


@route("POST %/comments/{note}/resolve")
def resolve(call):
    if call.note.parent or call.note.resolved_by:
        raise Refusal(403 if call.note.parent else 409, "The comment is a reply, or has already been resolved.")
    call.note.resolved_by = call.login
    return comment(call.topic, call.note)["resolution"]


@route("DELETE %/comments/{note}/resolve", 204)
def reopen(call):
    found(call.note.resolved_by)
    call.note.resolved_by = None


def _own(call):
    if call.note.author != call.login:
        raise Refusal(403, "Only the author may change a comment.")
    return found(None if call.note.deleted else call.note)


def _text(call):
    if not 0 < len(text := call.body["content"]["raw"].strip()) <= 32_768:
        raise Refusal(400, "content: blank or too long")
    return text
