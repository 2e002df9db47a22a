"""The test driver for the fake GitHub."""

import json
from contextlib import closing, contextmanager

from tests.fakes.front import Request
from tests.fakes.github import apps
from tests.fakes.github.hub import REST, Hub
from tests.fakes.github.state import LEVELS, Token, new_id
from tests.sites import TARGET, Check, Inline, Site

WORKFLOW = {"contents": "read", "pull_requests": "write", "checks": "write", "statuses": "write"}


@contextmanager
def running_github(folder):
    with closing(Hub(folder)) as hub:
        yield GitHubSite(hub)
    assert not hub.violations, hub.violations


class GitHubSite(Site):
    """The role `bot` has an App's installation token. `bot-account`, `actions` and `read-only` have the other kinds."""

    kind, bot = "github", f"{apps.SLUG}[bot]"
    EVENTS = {"approve": "APPROVE", "comment": "COMMENT", "request_changes": "REQUEST_CHANGES"}  # noqa: RUF012

    def __init__(self, hub):
        super().__init__(hub.front)
        self.hub, self.events = hub, hub.events
        hub.installations["maintainer"] = new_id()
        for role in ("author", "maintainer", "stranger", "bot-account"):
            self.add_token(role, role)
        self.add_token("bot", self.bot, apps.PERMISSIONS)
        self.add_token("actions", "github-actions[bot]", WORKFLOW)
        self.add_token("read-only", "github-actions[bot]", dict.fromkeys(WORKFLOW, "read"))

    def add_token(self, role, login, permissions=None):
        """With `permissions` it is an installation token."""
        self.tokens[role] = f"{'ghp' if permissions is None else 'ghs'}_canary{new_id()}"
        self.hub.tokens[self.tokens[role]] = Token(login, permissions)

    def env(self, role="bot"):
        return {"GITHUB_SERVER_URL": self.url, "GITHUB_TOKEN": self.tokens[role]}

    def app_env(self):
        key = self.hub.folder / "app.pem"
        key.parent.mkdir(parents=True, exist_ok=True)
        key.write_text(self.hub.app_key[0])
        return {
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_APP_ID": str(apps.APP_ID),
            "GITHUB_APP_PRIVATE_KEY_PATH": str(key),
        }

    def uninstall(self, owner="maintainer"):
        del self.hub.installations[owner]
        for token in self.hub.tokens.values():
            if token.owner == owner:
                token.expires = 0

    def manifest_code(self, manifest):
        """What GitHub sends back once a person has accepted the manifest in their browser."""
        self.hub.manifests[code := f"code{new_id()}"] = manifest
        return code

    def api(self, role, method, path, body=None):
        headers = {"authorization": f"Bearer {self.tokens[role]}"}
        reply = self.hub.answer(
            Request(method, REST + path, headers, b"" if body is None else json.dumps(body).encode())
        )
        assert reply.status < 300, reply.body
        return json.loads(reply.body or "null")

    def push(self, repo, refspec, by):
        """Not over HTTP, since starting git's HTTP client would double the cost."""
        stored, token = self.hub.find(repo.name), self.hub.tokens[self.tokens[by]]
        assert stored.level(token, "contents") >= LEVELS["write"]
        repo.work.git("send-pack", "--quiet", stored.folder, refspec)
        self.hub.follow_push(stored, token.login)

    def listed(self, path):
        items, page = [], 1
        while more := self.api("maintainer", "GET", f"{path}?per_page=100&page={page}"):
            items, page = items + more, page + 1
        return items

    def new_repo(self, name, private):
        members = {"maintainer": "admin", "author": "write", "bot-account": "write", "stranger": "read"}
        self.hub.add_repo(f"maintainer/{name}", private, members)

    def fork(self, repo, by):
        return self.api(by, "POST", f"{repo.path}/forks", {})["full_name"]

    def rename(self, repo, name):
        stored = self.hub.moved[repo.name.lower()] = self.hub.repos.pop(repo.name.lower())
        stored.name = f"maintainer/{name}"
        self.hub.repos[stored.name.lower()] = stored

    def add_hook(self, repo, url, secret):
        self._repo(repo).hooks.append((url, secret))

    def create_pull(self, repo, by, details, draft):
        return self.api(by, "POST", f"{repo.path}/pulls", details | {"draft": draft})

    def await_head(self, pull):
        assert self._topic(pull).head.sha == pull.head or self._topic(pull).state != "open"

    def ready(self, pull, by):
        self._topic(pull).draft = False
        self.hub.announce(self._topic(pull), by, "ready_for_review")

    def merge(self, pull, by):
        self.api(by, "PUT", f"{pull.path}/merge")

    def assign(self, topic, login, by):
        self.api(by, "POST", f"{topic.issue_path}/assignees", {"assignees": [login]})

    def label_key(self, repo, name):
        return name

    def place(self, line, side):
        return {"line": line, "side": "LEFT" if side == "old" else "RIGHT"}

    def comment_path(self, repo, comment):
        return f"{repo.path}/{'pulls' if isinstance(comment, Inline) else 'issues'}/comments/{comment.id}"

    def reply(self, pull, comment, body, by):
        self.api(by, "POST", f"{pull.path}/comments/{comment.id}/replies", {"body": body})

    def resolve(self, pull, comment, by, undo=False):
        next(c for c in self._topic(pull).inline if c.id == comment.id).resolved_by = None if undo else by
        self.hub.announce(self._topic(pull), by, "unresolved" if undo else "resolved", "pull_request_review_thread")

    def inline(self, pull):
        return [
            Inline(
                id=c.id,
                author=c.author,
                body=c.body,
                path=c.place["path"],
                line=c.place["line"],
                side="old" if c.place["side"] == "LEFT" else "new",
                start=c.place.get("start_line"),
                resolved=c.resolved_by is not None,
            )
            for c in self._topic(pull).inline
        ]

    def checks(self, repo, commit):
        runs = {run["name"]: run for run in self._repo(repo).checks if run["head_sha"] == commit}
        statuses = [check for name, check in self.statuses(repo, commit).items() if not name.startswith(TARGET)]
        return [_check(run) for run in runs.values()] + statuses

    def statuses(self, repo, commit):
        stored = self._repo(repo).statuses
        return {s["context"]: Check(s["state"], s["description"]) for sha, s in stored if sha == commit}

    def _repo(self, repo):
        return self.hub.find(repo.name)

    def _topic(self, pull):
        return self._repo(pull.repo).topics[pull.number]


def _check(run):
    output = run.get("output", {})
    return Check(run.get("conclusion", "pending"), output.get("title", ""), output.get("summary", ""))
