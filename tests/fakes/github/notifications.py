"""Notifications, for people who take part in a topic or are named in it."""

import re
from email.utils import formatdate

from tests.fakes.github.routing import route
from tests.fakes.github.state import Refusal, found


def notify(topic, actor):
    texts = [topic.body or "", *(each.body for each in topic.comments + topic.reviews)]
    asked = [entry["requested_reviewer"]["login"] for entry in topic.events if "requested_reviewer" in entry]
    people = {topic.author, *topic.assignees, *asked, *(comment.author for comment in topic.comments)}
    topic.unread_by |= (people | set(re.findall(r"@([\w-]+)", " ".join(texts)))) - {actor}


def _topics(call):
    if call.token.permissions is not None or "github_pat_" in call.request.headers["authorization"]:
        raise Refusal(403, "Resource not accessible by personal access token")
    repos = [repo for repo in call.hub.repos.values() if repo.level(call.token, "metadata")]
    return [topic for repo in repos for topic in repo.topics.values()]


@route("GET /notifications")
def list_unread(call):
    unread = [topic for topic in _topics(call) if call.login in topic.unread_by]
    # Counting events keeps two changes in one second apart.
    call.headers = {
        "X-Poll-Interval": str(call.hub.poll_interval),
        "Last-Modified": formatdate(len(call.hub.events), usegmt=True),
    }
    if call.request.headers.get("if-modified-since") == call.headers["Last-Modified"]:
        raise Refusal(304, "", None, call.headers)
    return [_shown(topic) for topic in call.page(unread)]


def _shown(topic):
    kind, path = ("PullRequest", "pulls") if topic.head else ("Issue", "issues")
    address = f"{topic.repo.site}/api/v3/repos/{topic.repo.name}/{path}/{topic.number}"
    subject = {"title": topic.title, "type": kind, "url": address}
    return {"id": str(topic.id), "unread": True, "subject": subject, "repository": topic.repo.shown()}


@route("PATCH /notifications/threads/{thread_id}", 205)
def mark_read(call):
    found(next((t for t in _topics(call) if t.id == call.names["thread_id"]), None)).unread_by.discard(call.login)
