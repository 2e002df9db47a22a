"""The fake itself: it tells who is asking, routes the request, and checks both directions against the description."""

import base64
import json
import threading
import time
from urllib.parse import unquote

from tests.fakes.front import Front, Reply
from tests.fakes.github import apps, notifications, repos, reviews, smart_http, spec, topics  # noqa: F401 (They add routes.)
from tests.fakes.github.oauth import Browser
from tests.fakes.github.routing import ROUTES, Call
from tests.fakes.github.state import Refusal, Repo, found, new_id, user
from tests.fakes.github.webhooks import Event, Webhooks
from tests.repos import branches_in, init_git_folder

REST = "/api/v3"
_VALID_SHAPES = set()


class Hub:
    """`violations` lists traffic that broke the description. The rate limit allows `remaining` more calls."""

    def __init__(self, folder):
        self.folder, self.lock, self.ahead, self.remaining = folder, threading.RLock(), 0, float("inf")
        self.repos, self.moved, self.tokens, self.installations, self.manifests = {}, {}, {}, {}, {}
        self.events, self.violations = [], []
        self.app_permissions, self._app_key = dict(apps.PERMISSIONS), None
        self.app_events = ["pull_request", "issue_comment", "pull_request_review", "pull_request_review_comment"]
        self.poll_interval = 90
        self.spec = spec.load(tuple(sorted(route.operation for route in ROUTES)))
        self.webhooks, self.front = Webhooks(self.now), Front(self.answer)
        self.url, self.browser = self.front.url, Browser(self)

    def close(self):
        self.webhooks.close()
        self.front.close()

    def now(self):
        return time.time() + self.ahead

    @property
    def app_key(self):
        return self._app_key or apps.first_key()

    def rotate_app_key(self):
        self._app_key = apps.new_key()

    def find(self, name):
        return self.repos.get(name.lower()) or self.moved.get(name.lower())

    def add_repo(self, name, private, members):
        repo = Repo(site=self.url, name=name, folder=self.folder / f"{new_id()}.git", private=private, members=members)
        init_git_folder(repo.folder, bare=True, config=smart_http.SETTINGS)
        self.repos[name.lower()] = repo
        return repo

    def follow_push(self, repo, login):
        with self.lock:
            tips = branches_in(repo.folder)
            for topic in [topic for each in self.repos.values() for topic in each.topics.values()]:
                if not topic.head or topic.head.repo is not repo or topic.state != "open":
                    continue
                branch, before = topic.head.name, topic.head.sha
                if tips.get(branch, before) != before:
                    topic.repo.set_pull_ref(topic.number, repo, tips[branch])
                    topic.head.sha, topic.base.sha = tips[branch], topic.repo.commit(f"refs/heads/{topic.base.name}")
                    self.announce(topic, login, "synchronize", before=before, after=topic.head.sha)

    def announce(self, topic, login, action, name=None, **more):
        topic.updated = self.now()
        notifications.notify(topic, login)
        name = name or ("pull_request" if topic.head else "issues")
        if name.startswith("pull_request"):
            more |= {"number": topic.number, "pull_request": self._whole("pull-request", topic.as_pull())}
        else:
            more |= {"issue": self._whole("issue", topic.as_issue())}
        self.emit(topic.repo, login, name, {"action": action, **more})

    def announce_comment(self, topic, login, action, comment):
        name = "pull_request_review_comment" if comment.place else "issue_comment"
        self.announce(topic, login, action, name, comment=comment.shown(topic))

    def emit(self, repo, login, name, payload):
        shared = {"repository": self._whole("repository", repo.shown()), "sender": user(login)}
        self.events.append(Event(name, payload | shared))
        for hook in repo.hooks:
            self.webhooks.send(self.events[-1], *hook)

    def _whole(self, schema, value):
        return self.spec.fill(self.spec.schemas[schema], value)

    def answer(self, request):
        try:
            if not request.path.startswith("/api/"):
                return self.browser.answer(request) or smart_http.answer(self, request, self._token(request))
            with self.lock:
                return self._api(request)
        except Refusal as refusal:
            return Reply.of(refusal.status, refusal.body, refusal.headers)

    def _token(self, request):
        scheme, _, value = request.headers.get("authorization", "").partition(" ")
        if not value:
            return None
        token = self.tokens.get(
            base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value
        )
        if token is None or token.expires <= self.now():
            raise Refusal(401, "Bad credentials")
        return token

    def _api(self, request):
        if self.remaining <= 0:
            limits = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(self.now()) + 3600)}
            raise Refusal(403, "API rate limit exceeded", None, limits)
        self.remaining -= 1
        body = json.loads(request.body) if request.body else None
        if request.path == "/api/graphql":
            from tests.fakes.github import graph

            if (token := self._token(request)) is None:
                raise Refusal(401, "This endpoint requires you to be authenticated.")
            return Reply.of(200, graph.answer(self, token, body))
        path = request.path.removeprefix(REST)
        for route in ROUTES:
            if names := route.pattern.fullmatch(f"{request.method} {path}"):
                return self._run(route, request, {k: unquote(v) for k, v in names.groupdict().items()}, body)
        self.violations.append(f"{request.method} {path} is not served")
        raise Refusal(404, "Not Found")

    def _run(self, route, request, names, body):
        is_app = route.handler.__module__ == apps.__name__ and " /installation/" not in route.operation
        call = Call(self, request, None if is_app else self._token(request), names, body)
        if "repo" in names:
            name = f"{names['owner']}/{names['repo']}"
            call.repo = found(self.find(name))
            found(call.repo if is_app or call.repo.level(call.token, "metadata") else None)
            if name.lower() != call.repo.name.lower():
                location = {"Location": self.url + request.target.replace(name, call.repo.name, 1)}
                raise Refusal(301 if request.method == "GET" else 307, "Moved Permanently", None, location)
        if route.needs:
            call.require(route.needs)
        if problems := self.spec.request_problems(route.operation, call.query, body):
            self.violations += [f"{route.operation}: {problem}" for problem in problems]
            raise Refusal(422, "Invalid request", problems)
        value = route.handler(call)
        if schema := self.spec.reply_schema(route.operation, route.status):
            value = self.spec.fill(schema, value)
            self._check_reply(route.operation, schema, value)
        return Reply.of(route.status, value, call.headers)

    def _check_reply(self, operation, schema, value):
        """A valid shape is checked once in a process, since checking takes longer than answering."""
        shape = operation, repr(_shape(value))
        if shape not in _VALID_SHAPES:
            sample = list({repr(_shape(item)): item for item in value}.values()) if isinstance(value, list) else value
            if problems := self.spec.problems(schema, sample):
                self.violations += [f"reply to {operation}: {problem}" for problem in problems]
            else:
                _VALID_SHAPES.add(shape)


def _shape(value):
    if isinstance(value, dict):
        return {key: _shape(item) for key, item in value.items()}
    return sorted({repr(_shape(item)) for item in value}) if isinstance(value, list) else type(value)
