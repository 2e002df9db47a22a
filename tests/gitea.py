"""A real Gitea on loopback, and the test driver for it."""

import base64
import http.client
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx2

from tests.fakes.front import Front, Reply
from tests.programs import IS_ROOT, UNPRIVILEGED, conda_prefix, free_port, memory_folder
from tests.sites import TARGET, Check, Inline, Site, eventually

PASSWORD = secrets.token_hex(12)
SCOPES = {"author": ["all"], "maintainer": ["all"], "stranger": ["all"]}
SCOPES["bot"] = ["write:repository", "write:issue", "read:user", "read:organization", "write:notification"]
CONFIG = """
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
BATCH_LENGTH = 1
[indexer]
ISSUE_INDEXER_TYPE = db
[git.config]
core.hooksPath = {folder}/hooks
core.fsync = none
init.templateDir = {folder}/template
fetch.writeCommitGraph = false
maintenance.auto = false
receive.autogc = false
[actions]
ENABLED = {actions}
[cron.update_checker]
ENABLED = false
[log]
MODE = console
LEVEL = Warn
"""
# Starting Gitea's binary is most of the cost of a push. Its own hook scripts start it three times for each. These leave
# out the starts that do nothing: all for Gitea's internal pushes, `update`, which only guards refs/pull, and the
# permission check for the driver's own pushes.
HOOK = """#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] && exit
[ {name} = update ] && [ "${{1#refs/pull/}}" = "$1" ] && exit
[ {name} = pre-receive ] && [ "$GIT_PUSH_OPTION_0" = from-the-driver ] && exit
GOGC=off GOMAXPROCS=1 exec "{gitea}" hook --config="{folder}/app.ini" {name} "$@"
"""


@contextmanager
def running_gitea(watched=True, actions=False):
    """Clients reach it through a relay that counts and fails calls. A benchmark goes straight in, not `watched`."""
    import pwd

    prefix, port = conda_prefix("gitea=1.25"), free_port()
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="gitea-", dir=memory_folder(), ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        front = stack.enter_context(closing(Front(lambda request: _relay(port, request))))
        if not watched:
            front.url = f"http://127.0.0.1:{port}"
        user = pwd.getpwuid(UNPRIVILEGED.get("user", os.geteuid())).pw_name
        config = CONFIG.format(user=user, port=port, url=front.url, folder=folder, actions=actions)
        (folder / "app.ini").write_text(config)
        _write_hooks(folder, prefix / "bin/gitea")
        for path in (folder, *folder.rglob("*")) if IS_ROOT else ():
            os.chown(path, UNPRIVILEGED["user"], UNPRIVILEGED["group"])
        command = [prefix / "bin/gitea", "--work-path", folder, "--config", folder / "app.ini"]
        log = stack.enter_context((folder / "output").open("wb"))
        env = {"HOME": str(folder), "USER": user, "PATH": os.environ["PATH"], "GOGC": "300"}
        if watched:
            env["GOMAXPROCS"] = "1"  # Idle Go threads spin, and take that time from the other tests.
        options = {"env": env, "cwd": folder, "stdout": log, "stderr": log, **UNPRIVILEGED}
        server = stack.enter_context(subprocess.Popen([*command, "web"], **options))
        stack.callback(server.kill)
        client = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False))

        def is_up():
            assert server.poll() is None, (folder / "output").read_text()
            with suppress(httpx2.TransportError):
                return client.get("/api/healthz").is_success

        eventually(is_up, 120)
        account = ["--username=root", f"--password={PASSWORD}", "--email=root@example.invalid", "--admin"]
        subprocess.run([*command, "admin", "user", "create", *account], check=True, **options)
        site = GiteaSite(front, client)
        site.pid = server.pid
        yield site


def _write_hooks(folder, gitea):
    (folder / "template").mkdir()
    (folder / "hooks").mkdir()
    for name in ("pre-receive", "update", "proc-receive", "post-receive"):
        (folder / "hooks" / name).write_text(HOOK.format(name=name, gitea=gitea, folder=folder))
        (folder / "hooks" / name).chmod(0o755)


def _relay(port, request):
    headers = {name: value for name, value in request.headers.items() if name != "transfer-encoding"}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(request.method, request.target, request.body or None, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.read(), reply.getheaders())


class GiteaSite(Site):
    kind, bot = "gitea", "bot"
    EVENTS = {"approve": "APPROVED", "comment": "COMMENT", "request_changes": "REQUEST_CHANGES"}  # noqa: RUF012

    def __init__(self, front, client):
        super().__init__(front)
        self._faults, self._client, self._hooks = front.faults, client, []
        for role, scopes in SCOPES.items():
            account = {"username": role, "email": f"{role}@example.invalid", "password": PASSWORD}
            account["must_change_password"] = False
            client.post("/api/v1/admin/users", json=account, auth=("root", PASSWORD)).raise_for_status()
            self.add_token(role, role, scopes)

    def reset(self):
        """Between tests, which share the server but no repository."""
        self.calls.clear()
        self._faults.clear()
        while self._hooks:
            self.attempt("maintainer", "DELETE", self._hooks.pop())

    def add_token(self, role, login, scopes):
        wanted = {"name": secrets.token_hex(4), "scopes": scopes}
        made = self._client.post(f"/api/v1/users/{login}/tokens", json=wanted, auth=(login, PASSWORD))
        self.tokens[role] = made.raise_for_status().json()["sha1"]

    def env(self, role="bot"):
        return {"GITEA_URL": self.url, "GITEA_TOKEN": self.tokens[role]}

    def secret_of(self, role):
        """People use their password. Gitea hashes a token 10,000 times for each request, and that cannot be set."""
        return PASSWORD if SCOPES.get(role) == ["all"] else self.tokens[role]

    def attempt(self, role, method, path, body=None):
        return self._client.request(method, f"/api/v1{path}", json=body, auth=(role, self.secret_of(role)))

    def api(self, role, method, path, body=None):
        """A request can meet Gitea's background work and get a 500. All but a POST are then safe to repeat."""
        reply = self._once_ready(role, method, path, body, not_ready=() if method == "POST" else (500,))
        return reply.json() if reply.content else None

    def listed(self, path):
        items, page = {}, 0
        while more := self.api("maintainer", "GET", f"{path}?limit=50&page={(page := page + 1)}"):
            if not (fresh := {repr(item): item for item in more if repr(item) not in items}):
                break  # Some lists have no pages.
            items |= fresh
            if len(more) < 50:
                break
        return list(items.values())

    def create_repo(self, work, private=True):
        repo = super().create_repo(work, private)
        self._once_ready("maintainer", "GET", f"{repo.path}/branches/main")
        return repo

    def new_repo(self, name, private):
        self.api("maintainer", "POST", "/user/repos", {"name": name, "private": private, "default_branch": "main"})
        for role, permission in {"author": "write", "bot": "write", "stranger": "read"}.items():
            self.api("maintainer", "PUT", f"/repos/maintainer/{name}/collaborators/{role}", {"permission": permission})

    def push(self, repo, refspec, by):
        login = base64.b64encode(f"{by}:{self.secret_of(by)}".encode()).decode()
        header = f"http.extraHeader=Authorization: Basic {login}"
        repo.work.git("-c", header, "push", "-q", "--push-option=from-the-driver", repo.clone_url, refspec)

    def fork(self, repo, by):
        reply = self.attempt(by, "POST", f"{repo.path}/forks", {})
        assert reply.status_code in (202, 409), reply.text
        return f"{by}/{repo.name.partition('/')[2]}"

    def rename(self, repo, name):
        self.api("maintainer", "PATCH", repo.path, {"name": name})

    def add_hook(self, repo, url, secret):
        config = {"url": url, "content_type": "json", "secret": secret}
        hook = {
            "type": "gitea",
            "active": True,
            "events": ["pull_request", "issues", "issue_comment"],
            "config": config,
        }
        self._hooks.append(f"{repo.path}/hooks/{self.api('maintainer', 'POST', f'{repo.path}/hooks', hook)['id']}")

    def create_pull(self, repo, by, details, draft):
        details |= {"title": f"WIP: {details['title']}"} if draft else {}
        return self._once_ready(by, "POST", f"{repo.path}/pulls", details).json()

    def await_head(self, pull):
        """Gitea shows the branch's new tip before it moves the pull request's own ref."""
        path = f"{pull.repo.path}/git/refs/pull/{pull.number}/head"
        eventually(lambda: pull.head in self.attempt("maintainer", "GET", path).text)

    def ready(self, pull, by):
        pull.update(by, title=self.api(by, "GET", pull.path)["title"].removeprefix("WIP: "))

    def merge(self, pull, by):
        self._once_ready(by, "POST", f"{pull.path}/merge", {"Do": "merge"})

    def require_checks(self, repo, branch, *names):
        rule = {"rule_name": branch, "enable_status_check": True, "status_check_contexts": names}
        self.api("maintainer", "POST", f"{repo.path}/branch_protections", rule)

    def may_merge(self, pull):
        """Merges it if the required checks allow that."""

        def settled():
            reply = self.attempt("author", "POST", f"{pull.path}/merge", {"Do": "merge"})
            return reply if reply.is_success or "status checks" in reply.text else None

        return eventually(settled).is_success

    def assign(self, topic, login, by):
        self.api(by, "PATCH", topic.issue_path, {"assignees": [login]})

    def label_key(self, repo, name):
        labels = {label["name"]: label for label in self.listed(f"{repo.path}/labels")}
        wanted = {"name": name, "color": "#ededed"}
        return (labels.get(name) or self.api("maintainer", "POST", f"{repo.path}/labels", wanted))["id"]

    def place(self, line, side):
        return {f"{side}_position": line}

    def comment_path(self, repo, comment):
        return f"{repo.path}/issues/comments/{comment.id}"

    def reply(self, pull, comment, body, by):
        reply = {"path": comment.path, "body": body} | self.place(comment.line, comment.side)
        self.api(by, "POST", f"{pull.path}/reviews", {"event": "COMMENT", "comments": [reply]})

    def reply_in_browser(self, pull, comment, body, by):
        """Unlike the API's, this reply joins the thread's review, and its webhook is that of a plain comment."""
        [review] = [each["id"] for each in self.listed(f"{pull.path}/reviews") if each["comments_count"]]
        place = {"side": "proposed", "line": comment.line, "path": comment.path, "latest_commit_id": pull.head}
        form = place | {"content": body, "reply": review, "single_review": "true"}
        self._submit(by, f"/{pull.repo.name}/pulls/{pull.number}/files/reviews/comments", form)

    def resolve(self, pull, comment, by, undo=False):
        """Only the web pages can."""
        form = {"action": "UnResolve" if undo else "Resolve", "comment_id": comment.id}
        self._submit(by, f"/{pull.repo.name}/issues/resolve_conversation", form)

    def _submit(self, by, address, form):
        with httpx2.Client(base_url=self._client.base_url, timeout=120, trust_env=False) as browser:
            browser.post("/user/login", data={"user_name": by, "password": PASSWORD})
            browser.get("/user/settings")
            hidden = {"_csrf": browser.cookies.get("_csrf"), "origin": "timeline"}
            browser.post(address, data=hidden | form).raise_for_status()

    def inline(self, pull):
        reviews = [r for r in self.listed(f"{pull.path}/reviews") if r["comments_count"] and r["state"] != "PENDING"]
        comments = [
            c for r in reviews for c in self.api("maintainer", "GET", f"{pull.path}/reviews/{r['id']}/comments")
        ]
        return [
            Inline(
                id=c["id"],
                author=c["user"]["login"],
                body=c["body"],
                path=c["path"],
                line=c["position"] or c["original_position"],
                side="new" if c["position"] else "old",
                resolved=c["resolver"] is not None,
            )
            for c in sorted(comments, key=lambda comment: comment["id"])
        ]

    def checks(self, repo, commit):
        return [check for name, check in self.statuses(repo, commit).items() if not name.startswith(TARGET)]

    def statuses(self, repo, commit):
        statuses = self.api("maintainer", "GET", f"{repo.path}/commits/{commit}/status")["statuses"] or ()
        return {s["context"]: Check(s["status"].replace("warning", "neutral"), s["description"]) for s in statuses}

    def _once_ready(self, role, method, path, body=None, not_ready=(404, 405, 500)):
        """Gitea takes in a push, and works out whether it merges, in the background.

        Meanwhile it answers 404 or 405, or 500 if it is asked in the middle of a repository's first push.
        """

        def settled():
            reply = self.attempt(role, method, path, body)
            return reply if reply.status_code not in not_ready else None

        reply = eventually(settled)
        assert reply.is_success, reply.text
        return reply
