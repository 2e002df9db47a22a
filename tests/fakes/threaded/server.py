"""What the fakes do alike: routing, git, opening and moving pull requests, and webhooks."""

import base64
import json
import re
import threading
import time
from urllib.parse import unquote

from msgspec import Struct

from tests.fakes.front import Front, Reply
from tests.fakes.git_http import serve_git
from tests.fakes.github.webhooks import Webhooks
from tests.fakes.threaded.oauth import Browser
from tests.fakes.threaded.state import LEVELS, Refusal, Repo, Token, Topic, Version, found


class Routes(list):
    """`~` in an operation stands for the repository's path, and `%` for a pull request's."""

    def __init__(self, repo, pull):
        self.paths = {"%": repo + pull, "~": repo}

    def __call__(self, operation, status=200):
        for mark, path in self.paths.items():
            operation = operation.replace(mark, path)
        operation = operation.replace("{number}", r"(?P<number>\d+)")
        pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation) + "/?")

        def register(handler):
            self.append((pattern, handler, status))
            return handler

        return register


class Call(Struct):
    server: "Server"
    request: object
    token: Token | None
    names: dict
    body: dict
    headers: dict = {}
    repo: Repo | None = None

    @property
    def login(self):
        return self.token and self.token.login

    @property
    def query(self):
        return self.request.query

    @property
    def topic(self):
        topics = self.repo.issues if self.names.get("collection") == "issues" else self.repo.pulls
        return found(topics.get(int(self.names["number"])))

    @property
    def note(self):
        return self.topic.note(self.names["note"], self.login)

    def require(self, level, status=403):
        if self.repo.level(self.login) < LEVELS[level]:
            raise Refusal(status, "Forbidden")


class Server:
    """Each is under a path prefix. A forge adds `routes`, `identify`, `admit`, `refuse` and `event`."""

    GIT, PULL_REF, OAUTH = "", None, None

    def __init__(self, folder):
        self.folder, self.repos, self.moved, self.tokens, self.events = folder, {}, {}, {}, []
        self.browser = Browser(self.OAUTH, self.tokens)
        self.lock, self.webhooks, self.front = threading.RLock(), Webhooks(time.time), Front(self.answer)
        self.url = self.front.url = self.front.url + self.PREFIX

    def close(self):
        self.front.close()
        self.webhooks.close()

    def add_repo(self, name, private, members):
        self.repos[name.lower()] = Repo(self.folder, name, private, members)

    def find(self, name):
        return self.repos.get(name.lower()) or self.moved.get(name.lower())

    def answer(self, request):
        if not request.path.startswith(f"{self.PREFIX}/"):
            return Reply(404)
        path, call = request.path.removeprefix(self.PREFIX), Call(self, request, None, {}, {})
        try:
            if git := re.fullmatch(rf"{self.GIT}/(.+)\.git/(.+)", path):
                return self._git(request, unquote(git[1]), git[2])
            with self.lock:
                return self.browser.answer(request, path) or self._route(call, path)
        except Refusal as refusal:
            return Reply.of(refusal.status, self.refuse(refusal), call.headers)

    def _route(self, call, path):
        call.token = self.identify(call)
        for pattern, handler, status in self.routes:
            if match := pattern.fullmatch(f"{call.request.method} {path}"):
                call.names = {key: unquote(value) for key, value in match.groupdict().items() if value}
                call.body = json.loads(call.request.body or "{}")
                result = self.admit(call) or handler(call)
                if status == 204 and not result:
                    return Reply(204, headers=list(call.headers.items()))
                return result if isinstance(result, Reply) else Reply.of(status, result, call.headers)
        raise Refusal(404, "No such resource")

    def token_in(self, request):
        """The user name that came with it, and the token. An unknown one is refused."""
        scheme, _, value = request.headers.get("authorization", "").partition(" ")
        user, _, value = base64.b64decode(value).decode().partition(":") if scheme == "Basic" else ("", "", value)
        if (value := value or request.headers.get("private-token")) and value not in self.tokens:
            raise Refusal(401, "Unauthorized")
        return user, self.tokens.get(value)

    def may_use_git(self, user, token):
        return True

    def _git(self, request, name, rest):
        (user, token), repo = self.token_in(request), self.find(name)
        pushing, level = "git-receive-pack" in request.target, repo.level(token and token.login) if repo else 0
        if (token and not self.may_use_git(user, token)) or (not token and (pushing or level < LEVELS["read"])):
            return Reply(401, headers=[("WWW-Authenticate", "Basic")])
        if level < LEVELS["write" if pushing else "read"] or (pushing and not token.writes):
            return Reply(403 if level else 404)
        reply = serve_git(repo.folder, rest, request, token.login if token else "")
        if pushing and request.method == "POST":
            self.follow_push(repo, token.login)
        return reply

    def follow_push(self, repo, by):
        with self.lock:
            for pull in (pull for each in self.repos.values() for pull in each.pulls.values()):
                if pull.state == "open" and repo in (pull.source, pull.repo):
                    before = pull.head
                    self.measure(pull)
                    if pull.head != before:
                        self.announce(pull, by, "pushed", before=before)

    def measure(self, pull):
        """Notes where the two branches stand. Only a forge with a ref for it copies a fork's commits."""
        head, tip = pull.source.branches().get(pull.branch), pull.repo.branches().get(pull.base)
        if not (head and tip) or (pull.versions and (pull.head, pull.versions[-1].start) == (head, tip)):
            return
        if pull.source is not pull.repo:
            pull.source.git("fetch", "--quiet", pull.repo.folder, f"+{tip}:refs/upstream")
        if self.PULL_REF:
            if pull.source is not pull.repo:
                pull.repo.git("fetch", "--quiet", pull.source.folder, head)
            pull.repo.git("update-ref", self.PULL_REF.format(pull.number), head)
        pull.versions.append(Version(pull.source.git("merge-base", tip, head), tip, head))

    def open_pull(self, repo, source, by, **details):
        pull = Topic(repo, len(repo.pulls) + 1, by, source=source, **details)
        same = (source, pull.branch, pull.base, "open")
        if any((p.source, p.branch, p.base, p.state) == same for p in repo.pulls.values()):
            raise Refusal(409, "Another open pull request already exists for this source branch")
        self.measure(pull)
        if not pull.versions:
            raise Refusal(400, "The branch does not exist")
        repo.pulls[pull.number] = pull
        self.announce(pull, by, "opened")
        return pull

    def set_state(self, topic, state, by):
        topic.state = state
        if topic.source and self.PULL_REF:
            ref = self.PULL_REF.format(topic.number)
            topic.repo.git("update-ref", *((ref, topic.head) if state == "open" else ("-d", ref)))
        if state == "merged":
            git, tip = topic.repo.git, topic.versions[-1].start
            git("fetch", "--quiet", topic.source.folder, topic.head)
            commit = git("commit-tree", "-p", tip, "-p", topic.head, "-m", "Merge", f"{topic.head}^{{tree}}")
            git("update-ref", f"refs/heads/{topic.base}", commit)
            topic.source.git("update-ref", "-d", f"refs/heads/{topic.branch}")
        self.announce(topic, by, {"open": "reopened"}.get(state, state))

    def add_note(self, topic, note):
        topic.notes.append(note)
        if not note.pending:
            self.announce(topic, note.author, "commented", note=note)
        return note

    def judge(self, pull, by, verdict):
        pull.verdicts.pop(by, None)
        if verdict:
            pull.verdicts[by] = verdict
            self.announce(pull, by, verdict)

    def announce(self, topic, by, what, **details):
        topic.updated = time.time()
        if event := self.event(topic, by, what, **details):
            self.events.append(event)
            for url, secret in topic.repo.hooks:
                self.webhooks.send(event, url, secret)
