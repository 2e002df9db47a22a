"""The GraphQL API: GitHub's own schema, run over the part of the state that has review threads and edits."""

import functools
import re

import graphql

from tests.fakes.github import spec
from tests.fakes.github.state import LEVELS, stamp


@functools.cache
def schema():
    source = spec.fetched(*spec.GRAPHQL).read_text()
    source = re.sub(r'(?s)""".*?"""', "", source)  # Descriptions are most of the text.
    return graphql.build_schema(source, assume_valid=True, assume_valid_sdl=True, no_location=True)


@functools.cache
def _checked(query):
    """The parsed query, and what is wrong with it. Checking takes longer than answering."""
    try:
        document = graphql.parse(query)
    except graphql.GraphQLError as error:
        return None, [error]
    return document, graphql.validate(schema(), document)


class Refused(Exception):
    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


def answer(hub, token, body):
    root = {
        "viewer": {"login": token.login},
        "repository": functools.partial(_repository, hub, token),
        "node": functools.partial(_comment, hub, token),
        "resolveReviewThread": functools.partial(_resolve, hub, token, token.login),
        "unresolveReviewThread": functools.partial(_resolve, hub, token, None),
    }
    document, problems = _checked(body["query"])
    if problems:
        result = graphql.ExecutionResult(None, problems)
    else:
        result = graphql.execute_sync(schema(), document, root, variable_values=body.get("variables"))
    errors = []
    for error in result.errors or ():
        if not isinstance(error.original_error, Refused):
            hub.violations.append(f"GraphQL: {error}")
        errors.append({"type": getattr(error.original_error, "kind", "INVALID"), "message": error.message})
    return {"data": result.data} | ({"errors": errors} if errors else {})


def _connection(items, _info, first=None, after=None):
    if first is None or first > 100:
        raise ValueError("a connection needs `first`, of at most 100")
    start = int(after or 0)
    more = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
    return {"nodes": items[start : start + first], "pageInfo": more}


def _thread(topic, first):
    comments = [{"id": f"C_{c.id}"} for c in topic.inline if first.id in (c.id, c.reply_to)]
    return {
        "id": f"T_{first.id}",
        "isResolved": first.resolved_by is not None,
        "resolvedBy": first.resolved_by and {"login": first.resolved_by},
        "comments": functools.partial(_connection, comments),
    }


def _repository(hub, token, _info, owner, name, **_):
    repo = hub.find(f"{owner}/{name}")
    if repo is None or not repo.level(token, "pull_requests"):
        raise Refused("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")

    def pull(_info, number):
        topic = repo.topics[number]
        threads = [_thread(topic, comment) for comment in topic.inline if not comment.reply_to]
        return {"reviewThreads": functools.partial(_connection, threads)}

    def either(_info, number):
        topic = repo.topics[number]
        reviews = [_text(review, review.shown(topic)["html_url"]) for review in topic.reviews]
        kind = {"__typename": "PullRequest" if topic.head else "Issue"}
        return kind | _text(topic, topic.url) | {"reviews": lambda _info, last: {"nodes": reviews[-last:]}}

    return {"pullRequest": pull, "issueOrPullRequest": either}


def _text(written, url):
    author, editor = (login and {"__typename": "User", "login": login} for login in (written.author, written.editor))
    return {
        "url": url,
        "author": author,
        "editor": editor,
        "lastEditedAt": editor and stamp(written.edited or written.created),
    }


def _comment(hub, token, _info, **arguments):
    for topic in (t for repo in hub.repos.values() if repo.level(token, "pull_requests") for t in repo.topics.values()):
        for comment in topic.comments:
            if f"C_{comment.id}" == arguments["id"]:
                login = comment.editor or ""
                editor = {"__typename": "Bot" if "[bot]" in login else "User", "login": login.removesuffix("[bot]")}
                edit = {"editor": editor, "lastEditedAt": stamp(comment.updated)} if login else {}
                return edit | {"__typename": "PullRequestReviewComment" if comment.place else "IssueComment"}
    raise Refused("NOT_FOUND", "Could not resolve to a node with the global id")


def _resolve(hub, token, resolver, _info, **arguments):
    for topic in (topic for repo in hub.repos.values() for topic in repo.topics.values()):
        for comment in topic.inline:
            if f"T_{comment.id}" == arguments["input"]["threadId"]:
                if topic.repo.level(token, "contents") < LEVELS["write"] and token.login != topic.author:
                    raise Refused("FORBIDDEN", "Resource not accessible by integration")
                comment.resolved_by = resolver
                action = "resolved" if resolver else "unresolved"
                hub.announce(topic, token.login, action, "pull_request_review_thread")
                return {"thread": _thread(topic, comment)}
    raise Refused("NOT_FOUND", "Could not resolve to a node with the global id")
