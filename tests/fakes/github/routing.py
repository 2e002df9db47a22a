"""The table of REST operations, and what their handlers are given."""

import re
from urllib.parse import urlencode

from msgspec import Struct

from tests.fakes.github.state import LEVELS, Refusal, found, unprocessable

MAX_BODY = 65_536
ROUTES = []


class Route(Struct):
    operation: str
    pattern: re.Pattern
    handler: object
    status: int
    needs: str | None


def route(operation, status=200, needs=None):
    """`needs` is the permission that an App must have, as in `checks=write`. `~` stands for the repository's path."""
    operation = operation.replace("~", "/repos/{owner}/{repo}")
    pattern = re.sub(r"\{(\w+_(?:id|number))\}", r"(?P<\1>\\d+)", operation)
    pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern))

    def register(handler):
        ROUTES.append(Route(operation, pattern, handler, status, needs))
        return handler

    return register


class Call:
    def __init__(self, hub, request, token, names, body):
        self.hub, self.request, self.token, self.body = hub, request, token, body
        self.names = {key: int(value) if key.endswith(("_id", "_number")) else value for key, value in names.items()}
        self.query, self.headers, self.repo = request.query, {}, None

    @property
    def login(self):
        return self.token and self.token.login

    @property
    def made(self):
        return {"author": self.login, "created": self.hub.now()}

    @property
    def topic(self):
        topic = found(self.repo.topics.get(self.names.get("pull_number") or self.names.get("issue_number")))
        return found(topic if topic.head or "issue_number" in self.names else None)

    def comment(self, inline):
        everything = ((topic, comment) for topic in self.repo.topics.values() for comment in topic.comments)
        wanted = self.names["comment_id"]
        return found(
            next((pair for pair in everything if pair[1].id == wanted and bool(pair[1].place) == inline), None)
        )

    def require(self, needs):
        """People who can read may comment and review. An App needs the permission."""
        area, level = needs.split("=")
        if level == "write" and self.token is None:
            raise Refusal(401, "Requires authentication")
        if self.token and self.token.permissions is not None and self.repo.level(self.token, area) < LEVELS[level]:
            raise Refusal(403, "Resource not accessible by integration", None, {"X-Accepted-GitHub-Permissions": needs})

    def require_writer(self):
        if self.token is None:
            raise Refusal(401, "Requires authentication")
        if self.token.permissions is None and self.repo.level(self.token, "contents") < LEVELS["write"]:
            raise Refusal(403, "Must have push access to this repository.")

    def page(self, items, cursor="page"):
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get(cursor, 1))
        if len(items) > size * number:
            address = f"{self.hub.url}{self.request.path}?{urlencode(self.query | {cursor: number + 1})}"
            self.headers["Link"] = f'<{address}>; rel="next"'
        return items[size * (number - 1) : size * number]


def checked(body):
    if len(body) > MAX_BODY:
        message = f"body is too long (maximum is {MAX_BODY} characters)"
        raise Refusal(422, "Validation Failed", [{"code": "unprocessable", "field": "body", "message": message}])
    if not body.strip():
        raise unprocessable("Body cannot be blank")
    return body
