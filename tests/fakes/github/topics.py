"""Pull requests, issues, their comments and reactions."""

from tests.fakes.github.routing import checked, route
from tests.fakes.github.state import Branch, Comment, Refusal, Topic, new_id, stamp, user


def _open(call, **more):
    number = len(call.repo.topics) + 1
    details = {"title": call.body["title"], "body": call.body.get("body")}
    call.repo.topics[number] = Topic(repo=call.repo, number=number, **call.made, **details, **more)
    return call.repo.topics[number]


@route("POST ~/issues", 201, "issues=write")
def open_issue(call):
    topic = _open(call)
    call.hub.announce(topic, call.login, "opened")
    return topic.as_issue()


@route("GET ~/issues", needs="issues=read")
def list_issues(call):
    since = call.query.get("since", "")
    topics = [topic for topic in call.repo.topics.values() if call.query.get("state", "open") in ("all", topic.state)]
    return [topic.as_issue() for topic in call.page([t for t in reversed(topics) if stamp(t.updated) >= since])]


@route("GET ~/issues/{issue_number}", needs="issues=read")
def get_issue(call):
    return call.topic.as_issue()


@route("PATCH ~/issues/{issue_number}", needs="issues=write")
def edit_issue(call):
    _set_state(call)
    _set_text(call)
    return call.topic.as_issue()


def _set_text(call):
    topic = call.topic
    for name in call.body.keys() & {"title", "body"}:
        before = getattr(topic, name)
        setattr(topic, name, call.body[name])
        if name == "body":
            topic.editor, topic.edited = call.login, call.hub.now()
        else:
            renamed = {"event": "renamed", "rename": {"from": before, "to": topic.title}}
            topic.events.append(renamed | {"actor": user(call.login), "created_at": stamp(call.hub.now())})
        call.hub.announce(topic, call.login, "edited", changes={name: {"from": before}})


def _set_state(call):
    if (state := call.body.get("state", call.topic.state)) != call.topic.state:
        call.topic.state = state
        _note(call, "closed" if state == "closed" else "reopened")


def _note(call, action, **more):
    """Adds to the topic's history, and tells the hooks. GitHub lists an assignee as the actor."""
    entry = {"event": action, "actor": more.get("assignee") or user(call.login), "created_at": stamp(call.hub.now())}
    call.topic.events.append(entry | more | ({"assigner": user(call.login)} if action == "assigned" else {}))
    call.hub.announce(call.topic, call.login, action, **more)


@route("POST ~/pulls", 201, "pull_requests=write")
def open_pull(call):
    owner, _, name = call.body["head"].rpartition(":")
    source = call.hub.repos[f"{owner}/{call.names['repo']}".lower()] if owner else call.repo
    head = Branch(source, name, source.commit(f"refs/heads/{name}"))
    base = Branch(call.repo, call.body["base"], call.repo.commit(f"refs/heads/{call.body['base']}"))
    if not head.sha or not base.sha:
        raise Refusal(422, "Validation Failed", [{"field": "base" if head.sha else "head", "code": "invalid"}])
    for other in call.repo.topics.values():
        is_open_from_source = other.head and other.state == "open" and other.head.repo is source
        if is_open_from_source and (other.head.name, other.base.name) == (name, base.name):
            raise Refusal(422, "Validation Failed", [{"code": "custom", "message": "A pull request already exists"}])
    topic = _open(call, head=head, base=base, draft=call.body.get("draft", False))
    call.repo.set_pull_ref(topic.number, source, head.sha)
    call.hub.announce(topic, call.login, "opened")
    return topic.as_pull()


@route("GET ~/pulls/{pull_number}", needs="pull_requests=read")
def get_pull(call):
    return call.topic.as_pull()


@route("GET ~/pulls", needs="pull_requests=read")
def list_pulls(call):
    state = call.query.get("state", "open")
    pulls = [topic for topic in call.repo.topics.values() if topic.head and state in ("all", topic.state)]
    pulls = [pull for pull in pulls if call.query.get("head") in (None, pull.head.shown()["label"])]
    by_update = call.query.get("sort") == "updated"
    descending = call.query.get("direction", "asc" if by_update else "desc") == "desc"
    pulls.sort(key=lambda pull: pull.updated if by_update else pull.number, reverse=descending)
    return [pull.as_pull() for pull in call.page(pulls)]


@route("PATCH ~/pulls/{pull_number}", needs="pull_requests=write")
def edit_pull(call):
    topic = call.topic
    _set_state(call)
    _set_text(call)
    if base := call.body.get("base"):
        before, topic.base = topic.base, Branch(call.repo, base, call.repo.commit(f"refs/heads/{base}"))
        call.hub.announce(topic, call.login, "edited", changes={"base": {"ref": {"from": before.name}}})
    return topic.as_pull()


@route("PUT ~/pulls/{pull_number}/merge", needs="contents=write")
def merge(call):
    call.require_writer()
    topic, git = call.topic, call.repo.git
    base = f"refs/heads/{topic.base.name}"
    if not (tree := git("merge-tree", "--write-tree", base, topic.head.sha)):
        raise Refusal(405, "Pull Request is not mergeable")
    topic.base.sha = call.repo.commit(base)
    git("update-ref", base, merged := git("commit-tree", tree, "-p", base, "-p", topic.head.sha, "-m", "Merge"))
    topic.state, topic.merged = "closed", True
    _note(call, "closed")
    topic.events.insert(-1, topic.events[-1] | {"event": "merged"})
    return {"sha": merged, "merged": True}


@route("POST ~/pulls/{pull_number}/requested_reviewers", 201, "pull_requests=write")
def request_reviewers(call):
    for login in call.body["reviewers"]:
        _note(call, "review_requested", requested_reviewer=user(login))
    return call.topic.as_pull()


@route("POST ~/issues/{issue_number}/assignees", 201, "issues=write")
def assign(call):
    for login in call.body["assignees"]:
        call.topic.assignees.append(login)
        _note(call, "assigned", assignee=user(login))
    return call.topic.as_issue()


@route("POST ~/issues/{issue_number}/labels", needs="pull_requests=write")
def add_labels(call):
    call.require_writer()
    for name in call.body["labels"]:
        call.topic.labels.append(name)
        _note(call, "labeled", label={"name": name})
    return [{"name": name} for name in call.topic.labels]


@route("DELETE ~/issues/{issue_number}/labels/{name}", needs="pull_requests=write")
def remove_label(call):
    call.require_writer()
    call.topic.labels.remove(call.names["name"])
    _note(call, "unlabeled", label={"name": call.names["name"]})
    return [{"name": name} for name in call.topic.labels]


@route("GET ~/issues/{issue_number}/events", needs="pull_requests=read")
def list_events(call):
    return call.page(call.topic.events)


def _require_to_write_on(call, topic):
    call.require("pull_requests=write" if topic.head else "issues=write")


@route("GET ~/issues/{issue_number}/comments", needs="pull_requests=read")
def list_comments(call):
    return [comment.shown(call.topic) for comment in call.page([c for c in call.topic.comments if not c.place])]


@route("POST ~/issues/{issue_number}/comments", 201)
def add_comment(call):
    _require_to_write_on(call, call.topic)
    comment = Comment(**call.made, body=checked(call.body["body"]))
    call.topic.comments.append(comment)
    call.hub.announce_comment(call.topic, call.login, "created", comment)
    return comment.shown(call.topic)


@route("PATCH ~/issues/comments/{comment_id}")
@route("PATCH ~/pulls/comments/{comment_id}")
def edit_comment(call):
    topic, comment = _comment(call)
    _require_to_write_on(call, topic)
    if comment.author != call.login:
        call.require_writer()
    comment.body, comment.updated, comment.editor = checked(call.body["body"]), call.hub.now(), call.login
    call.hub.announce_comment(topic, call.login, "edited", comment)
    return comment.shown(topic)


@route("DELETE ~/issues/comments/{comment_id}", 204)
@route("DELETE ~/pulls/comments/{comment_id}", 204)
def delete_comment(call):
    topic, comment = _comment(call)
    _require_to_write_on(call, topic)
    if comment.author != call.login:
        call.require_writer()
    topic.comments.remove(comment)
    call.hub.announce_comment(topic, call.login, "deleted", comment)


def _comment(call):
    return call.comment(inline="/pulls/comments/" in call.request.path)


def _reacted_to(call):
    return _comment(call) if "comment_id" in call.names else (call.topic, call.topic)


@route("GET ~/issues/{issue_number}/reactions", needs="pull_requests=read")
@route("GET ~/issues/comments/{comment_id}/reactions", needs="pull_requests=read")
@route("GET ~/pulls/comments/{comment_id}/reactions", needs="pull_requests=read")
def list_reactions(call):
    given = [pair for pair in _reacted_to(call)[1].reactions if call.query.get("content") in (None, pair[1])]
    return [{"user": user(login), "content": content} for login, content in call.page(given)]


@route("POST ~/issues/{issue_number}/reactions", 201)
@route("POST ~/issues/comments/{comment_id}/reactions", 201)
@route("POST ~/pulls/comments/{comment_id}/reactions", 201)
def react(call):
    topic, target = _reacted_to(call)
    _require_to_write_on(call, topic)
    if (call.login, call.body["content"]) not in target.reactions:
        target.reactions.append((call.login, call.body["content"]))
    return {"id": new_id(), "user": user(call.login), "content": call.body["content"]}
