"""One way for a test to act as people on any forge, and to see what they would see.

`maintainer` owns each repository, `author` and `bot` may write to it, and `stranger` may only read.
"""

import itertools
import time

from msgspec import Struct

from nitless.core.pulls import PullRef, RepoRef

TARGET = "nitless/"
VERDICTS = {"APPROVED": "approve", "CHANGES_REQUESTED": "request_changes", "REQUEST_CHANGES": "request_changes"}


class Said(Struct, frozen=True, kw_only=True):
    id: int
    author: str
    body: str


class Inline(Said, frozen=True, kw_only=True):
    path: str
    line: int
    side: str
    start: int | None = None
    resolved: bool = False


class Review(Said, frozen=True, kw_only=True):
    verdict: str
    head: str
    dismissed: bool


class Check(Struct, frozen=True):
    state: str
    title: str
    details: str = ""


def eventually(attempt, seconds=120):
    """The first truthy result. For what a server does in the background."""
    start = time.monotonic()
    while not (result := attempt()):
        waited = time.monotonic() - start
        assert waited < seconds, "it never happened"
        time.sleep(min(0.05 + waited / 10, 0.5))  # Frequent looks would slow the server that it waits for.
    return result


class Site:
    """A forge's driver adds what differs: `api`, `env`, `new_repo`, `push`, `inline` and so on.

    `calls` lists the API calls made by the code under test, and `fail` makes the next ones go wrong. `lacks` names
    what the forge does not have, for `pytest.mark.needs`.
    """

    lacks, hash_length = frozenset(), 40

    def __init__(self, front):
        self.url, self.calls, self.fail = front.url, front.calls, front.fail
        self.pausing = front.pausing
        self.tokens, self._numbers = {}, itertools.count(1)

    def login(self, role):
        return role

    def role(self, login):
        return login

    def create_repo(self, work, private=True):
        """Pushes the work tree's HEAD as `main`."""
        name = f"demo{next(self._numbers)}"
        self.new_repo(name, private)
        repo = HostedRepo(self, f"maintainer/{name}", work)
        repo.push()
        return repo


class HostedRepo:
    def __init__(self, site, name, work):
        self.site, self.name, self.work = site, name, work

    @property
    def ref(self):
        return RepoRef(self.site.url, self.name)

    @property
    def path(self):
        return f"/repos/{self.name}"

    @property
    def clone_url(self):
        return f"{self.site.url}/{self.name}.git"

    def push(self, branch="main", force=False, by="maintainer", revision="HEAD"):
        self.site.push(self, f"{'+' if force else ''}{revision}:refs/heads/{branch}", by)

    def open_pull(self, branch="topic", title="A change", body="", by="author", fork=False, draft=False, base="main"):
        """Pushes the work tree's HEAD as `branch`. A stranger has to fork."""
        fork = fork or by == "stranger"
        source = HostedRepo(self.site, self.site.fork(self, by), self.work) if fork else self
        source.push(branch, force=True, by=by)
        details = {"head": f"{by}:{branch}" if fork else branch, "base": base, "title": title, "body": body}
        return HostedPull(self, self.site.create_pull(self, by, details, draft))

    def open_issue(self, title="A problem", body="", by="author"):
        return HostedTopic(self, self.site.api(by, "POST", f"{self.path}/issues", {"title": title, "body": body}))

    def pulls(self):
        """The open ones, oldest first, whoever opened them."""
        listed = sorted(self.site.listed(f"{self.path}/pulls"), key=lambda pull: pull["number"])
        return [HostedPull(self, pull) for pull in listed]

    def add_hook(self, url, secret):
        self.site.add_hook(self, url, secret)

    def rename(self, name):
        self.site.rename(self, name)
        self.name = f"maintainer/{name}"

    def checks(self, commit):
        """The newest of each name, whether check runs or commit statuses, except `nitless/BRANCH`."""
        return self.site.checks(self, commit)

    def target_checks(self, commit):
        """The state of each status `nitless/BRANCH`, by its branch."""
        statuses = self.site.statuses(self, commit).items()
        return {name.removeprefix(TARGET): check.state for name, check in statuses if name.startswith(TARGET)}


class HostedTopic:
    def __init__(self, repo, created):
        self.repo, self.site, self.number, self.url = repo, repo.site, created["number"], created["html_url"]
        self.title, self.body, self.author = created["title"], created["body"] or "", created["user"]["login"]

    @property
    def ref(self):
        return PullRef(self.repo.ref, self.number)

    @property
    def issue_path(self):
        return f"{self.repo.path}/issues/{self.number}"

    def comment(self, body, by="maintainer"):
        return _said(self.site.api(by, "POST", f"{self.issue_path}/comments", {"body": body}))

    def comments(self):
        return [*map(_said, self.site.listed(f"{self.issue_path}/comments"))]

    def edit(self, comment, body, by="maintainer"):
        self.site.api(by, "PATCH", self.site.comment_path(self.repo, comment), {"body": body})

    def delete(self, comment, by="maintainer"):
        self.site.api(by, "DELETE", self.site.comment_path(self.repo, comment))

    def dislike(self, comment, by="maintainer"):
        self.site.api(by, "POST", f"{self.site.comment_path(self.repo, comment)}/reactions", {"content": "-1"})

    def reactions(self, comment=None):
        """Pairs of login and reaction, on a comment or on the description."""
        path = self.site.comment_path(self.repo, comment) if comment else self.issue_path
        return [(each["user"]["login"], each["content"]) for each in self.site.listed(f"{path}/reactions")]

    def label(self, name, by="maintainer"):
        self.site.api(by, "POST", f"{self.issue_path}/labels", {"labels": [self.site.label_key(self.repo, name)]})

    def unlabel(self, name, by="maintainer"):
        self.site.api(by, "DELETE", f"{self.issue_path}/labels/{self.site.label_key(self.repo, name)}")

    def assign(self, login, by="maintainer"):
        self.site.assign(self, login, by)

    def close(self, by="maintainer"):
        self.site.api(by, "PATCH", self.issue_path, {"state": "closed"})


class HostedPull(HostedTopic):
    def __init__(self, repo, created):
        super().__init__(repo, created)
        self.branch, self.head, self.base = created["head"]["ref"], created["head"]["sha"], created["base"]["ref"]
        self._fork = created["head"]["repo"]["full_name"] != repo.name and created["head"]["repo"]["full_name"]

    @property
    def source(self):
        return HostedRepo(self.site, self._fork, self.repo.work) if self._fork else self.repo

    @property
    def path(self):
        return f"{self.repo.path}/pulls/{self.number}"

    def push(self, force=False, by=None):
        """Pushes the work tree's HEAD, and waits until the pull request shows it."""
        self.source.push(self.branch, force, by or self.author)
        self.head = self.repo.work.git("rev-parse", "HEAD")
        self.site.await_head(self)

    def review(self, verdict="comment", body="A review", comments=(), by="maintainer"):
        """`comments` holds (path, new line, text). With no verdict the review stays pending."""
        drafts = [{"path": path, "body": text} | self.site.place(line, "new") for path, line, text in comments]
        event = {"event": self.site.EVENTS[verdict]} if verdict else {}
        self.site.api(by, "POST", f"{self.path}/reviews", {"body": body, "comments": drafts} | event)

    def reviews(self):
        """Submitted reviews. A reply in a thread makes one with no body, and those are left out."""
        return [
            Review(
                id=each["id"],
                author=each["user"]["login"],
                body=each["body"],
                verdict=VERDICTS.get(each["state"], "comment"),
                head=each["commit_id"],
                dismissed=each.get("dismissed") or each["state"] == "DISMISSED",
            )
            for each in self.site.listed(f"{self.path}/reviews")
            if each["state"] not in ("PENDING", "REQUEST_REVIEW") and (each["body"] or each["state"] in VERDICTS)
        ]

    def drafts(self):
        return [each["body"] for each in self.site.listed(f"{self.path}/reviews") if each["state"] == "PENDING"]

    def inline(self):
        """Inline comments and replies to them, oldest first."""
        return self.site.inline(self)

    def reply(self, comment, body, by="maintainer"):
        self.site.reply(self, comment, body, by)

    def resolve(self, comment, by="maintainer"):
        self.site.resolve(self, comment, by)

    def unresolve(self, comment, by="maintainer"):
        self.site.resolve(self, comment, by, undo=True)

    def checks(self):
        return self.repo.checks(self.head)

    def target_checks(self):
        return self.repo.target_checks(self.head)

    def request_review(self, login, by="maintainer"):
        self.site.api(by, "POST", f"{self.path}/requested_reviewers", {"reviewers": [login]})

    def update(self, by="maintainer", **fields):
        """`title`, `body`, `base` or `state`."""
        self.site.api(by, "PATCH", self.path, fields)

    def ready(self, by="author"):
        self.site.ready(self, by)

    def reopen(self, by="maintainer"):
        self.update(by, state="open")

    def merge(self, by="maintainer"):
        self.site.merge(self, by)


def _said(comment):
    return Said(id=comment["id"], author=comment["user"]["login"], body=comment["body"])
