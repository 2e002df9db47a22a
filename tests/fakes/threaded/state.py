"""Repositories, pull requests and comments, in no forge's own words."""

import itertools
import re
import time
from datetime import UTC, datetime

from msgspec import Struct, field

from tests.repos import WorkTree, branches_in, init_git_folder

LEVELS = {None: 0, "guest": 1, "read": 2, "write": 3, "admin": 4}
new_id = itertools.count(1000).__next__


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def found(value, what="Resource"):
    if value is None:
        raise Refusal(404, f"{what} not found")
    return value


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Token(Struct):
    """A token `of_repository` belongs to no person. Only one from OAuth has `scopes`."""

    login: str
    writes: bool = True
    of_repository: bool = False
    scopes: frozenset | None = None


class Place(Struct):
    path: str
    old_path: str
    old: int | None
    new: int | None
    head: str


class Note(Struct, eq=False):
    author: str
    body: str
    place: Place | None = None
    parent: "Note | None" = None
    pending: bool = False
    resolvable: bool = False
    system: bool = False
    internal: bool = False
    deleted: bool = False
    resolved_by: str | None = None
    editor: str | None = None
    version: int = 0
    reactions: list = []
    id: int = field(default_factory=new_id)
    created: float = field(default_factory=time.time)
    updated: float = 0

    @property
    def first(self):
        return self.parent.first if self.parent else self

    def edit(self, body, by=None):
        self.body, self.updated, self.editor = body, time.time(), by


class Version(Struct, frozen=True):
    base: str
    start: str
    head: str


class Repo:
    def __init__(self, folder, name, private, members):
        self.id, self.name, self.private, self.members = new_id(), name, private, members
        self.folder, self.pulls, self.issues, self.hooks, self.statuses = folder / str(self.id), {}, {}, [], []
        self.pipelines, self.resolves_outdated, self.protected = [], False, []
        self.refused_lines = set()  # A forge may see another diff than git does, and refuse a (path, new line).
        self.git = WorkTree(self.folder).git
        config = "[uploadpack]\nallowAnySHA1InWant\nallowFilter\n[receive]\nautogc = false\n"
        init_git_folder(self.folder, bare=True, config=config)

    def level(self, login):
        return max(LEVELS[self.members.get(login)], LEVELS[None if self.private else "read"])

    def branches(self):
        return branches_in(self.folder)

    def commit(self, name):
        """Its whole name, if it is here."""
        if name in self.branches().values():
            return name
        return (re.fullmatch("[0-9a-f]+", name) and self.git("rev-parse", f"--disambiguate={name}")) or None


class Topic(Struct, eq=False):
    """An issue, or with a `source`, a pull request."""

    repo: Repo
    number: int
    author: str
    title: str
    body: str
    source: Repo | None = None
    branch: str = ""
    base: str = ""
    draft: bool = False
    confidential: bool = False
    state: str = "open"
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    versions: list[Version] = []
    notes: list[Note] = []
    verdicts: dict = {}
    reviewers: list = []
    assignees: list = []
    labels: list = []
    label_events: list = []
    reactions: list = []
    commands: list = []  # The quick actions that GitLab ran.

    @property
    def head(self):
        return self.versions[-1].head

    def note(self, number, viewer=None):
        return found(next((note for note in self.visible(viewer) if str(note.id) == str(number)), None), "Comment")

    def visible(self, viewer=None):
        return [note for note in self.notes if not note.pending or note.author == viewer]

    def diff_lines(self, path, old_path, version=None):
        """The old and new number of each line that the diff shows."""
        version, lines = version or self.versions[-1], set()
        patch = self.source.git("--literal-pathspecs", "diff", "-M", version.base, version.head, "--", path, old_path)
        for old, new, rows in re.findall(r"^@@ -(\d+)\S* \+(\d+).*\n((?:[ +\\-].*\n?)*)", patch, re.MULTILINE):
            olds, news = itertools.count(int(old)), itertools.count(int(new))
            for sign in (row[0] for row in rows.split("\n") if row[:1] not in ("", "\\")):
                lines.add((None if sign == "+" else next(olds), None if sign == "-" else next(news)))
        return lines
