"""What the fake GitHub remembers, and the JSON that it shows of it."""

import itertools
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, field

from tests.repos import GIT_ENV, branches_in

LEVELS = {None: 0, "none": 0, "read": 1, "write": 2, "admin": 3}
# Above 2**31, as GitHub's own ids now are.
new_id = itertools.count(3_000_000_000).__next__


class Refusal(Exception):
    def __init__(self, status, message, errors=None, headers=None):
        self.status, self.headers = status, headers
        self.body = {"message": message} | ({"errors": errors} if errors else {})


def unprocessable(*errors):
    return Refusal(422, "Unprocessable Entity", list(errors))


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def user(login):
    return {"login": login, "id": sum(login.encode()), "type": "Bot" if login.endswith("[bot]") else "User"}


class Token(Struct):
    """A person's token has no `permissions`: it can do what its owner can."""

    login: str
    permissions: dict | None = None
    owner: str | None = None
    repositories: list | None = None
    expires: float = float("inf")


class Repo(Struct, kw_only=True):
    site: str
    name: str
    folder: Path
    private: bool
    members: dict
    id: int = field(default_factory=new_id)
    topics: dict = {}
    checks: list = []
    statuses: list = []
    protected: list = []
    hooks: list = []

    @property
    def owner(self):
        return self.name.partition("/")[0]

    def git(self, *args):
        done = subprocess.run(["git", *map(str, args)], cwd=self.folder, env=os.environ | GIT_ENV, capture_output=True)
        return done.stdout.decode(errors="replace").rstrip("\n") if done.returncode == 0 else None

    def commit(self, revision):
        for name, tip in branches_in(self.folder).items():
            if revision in (f"refs/heads/{name}", tip):
                return tip
        return self.git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def set_pull_ref(self, number, source, commit):
        if source is not self:
            self.git("fetch", source.folder, commit)
        self.git("update-ref", f"refs/pull/{number}/head", commit)

    def level(self, token, area):
        public = int(not self.private)
        if token is None:
            return public
        if token.permissions is None:
            return max(public, LEVELS[self.members.get(token.login)])
        name = self.name.partition("/")[2]
        if token.owner not in (None, self.owner) or (token.repositories and name not in token.repositories):
            return public
        return max(public, LEVELS[({"metadata": "read"} | token.permissions).get(area)])

    def shown(self):
        return {
            "id": self.id,
            "name": self.name.partition("/")[2],
            "full_name": self.name,
            "owner": user(self.owner),
            "private": self.private,
            "default_branch": "main",
            "html_url": f"{self.site}/{self.name}",
        }


class Comment(Struct, kw_only=True):
    """`place` is set for an inline comment."""

    author: str
    body: str
    created: float
    updated: float = 0
    editor: str | None = None
    id: int = field(default_factory=new_id)
    reactions: list = []
    place: dict | None = None
    review: "Review | None" = None
    reply_to: int | None = None
    resolved_by: str | None = None

    def shown(self, topic):
        counts = {name: sum(given == name for _, given in self.reactions) for name in ("-1", "eyes")}
        shown = {"id": self.id, "node_id": f"C_{self.id}", "user": user(self.author), "body": self.body}
        shown |= {
            "reactions": counts,
            "created_at": stamp(self.created),
            "updated_at": stamp(self.updated or self.created),
            "html_url": f"{topic.url}#issuecomment-{self.id}",
        }
        if self.place:
            shown |= self.place | {"html_url": f"{topic.url}#discussion_r{self.id}"}
            shown |= {"pull_request_review_id": self.review.id, "commit_id": self.review.commit}
        return shown | ({"in_reply_to_id": self.reply_to} if self.reply_to else {})


class Review(Struct, kw_only=True):
    author: str
    body: str
    state: str
    commit: str
    created: float
    editor: str | None = None
    edited: float = 0
    id: int = field(default_factory=new_id)

    def shown(self, topic):
        shown = {"id": self.id, "user": user(self.author), "body": self.body, "state": self.state}
        shown |= {} if self.state == "PENDING" else {"submitted_at": stamp(self.created)}
        return shown | {"commit_id": self.commit, "html_url": f"{topic.url}#pullrequestreview-{self.id}"}


class Branch(Struct):
    repo: Repo
    name: str
    sha: str

    def shown(self):
        return {"ref": self.name, "sha": self.sha, "label": f"{self.repo.owner}:{self.name}", "repo": self.repo.shown()}


class Topic(Struct, kw_only=True):
    """An issue, or with `head` and `base` a pull request."""

    repo: Repo
    number: int
    author: str
    title: str
    body: str | None
    created: float
    updated: float = 0
    editor: str | None = None
    edited: float = 0
    id: int = field(default_factory=new_id)
    unread_by: set = set()
    head: Branch | None = None
    base: Branch | None = None
    state: str = "open"
    draft: bool = False
    merged: bool = False
    labels: list = []
    assignees: list = []
    events: list = []
    comments: list = []
    reviews: list = []
    reactions: list = []

    @property
    def url(self):
        return f"{self.repo.site}/{self.repo.name}/{'pull' if self.head else 'issues'}/{self.number}"

    @property
    def inline(self):
        return [comment for comment in self.comments if comment.place and comment.review.state != "PENDING"]

    def as_issue(self):
        return self._shown() | ({"pull_request": {"html_url": self.url}} if self.head else {})

    def as_pull(self):
        return self._shown() | {"head": self.head.shown(), "base": self.base.shown(), "merged": self.merged}

    def _shown(self):
        return {
            "number": self.number,
            "html_url": self.url,
            "title": self.title,
            "body": self.body or None,
            "user": user(self.author),
            "state": self.state,
            "draft": self.draft,
            "comments": sum(not comment.place for comment in self.comments),
            "labels": [{"name": name} for name in self.labels],
            "assignees": [*map(user, self.assignees)],
            "created_at": stamp(self.created),
            "updated_at": stamp(self.updated),
        }
