"""The test driver for these fakes. People act on the state itself, and the fake sends its own webhooks for it."""

import re
from contextlib import closing, contextmanager

from nitless.core.pulls import PullRef
from tests.fakes.threaded.oauth import CLIENT
from tests.fakes.threaded.state import LEVELS, Note, Place, Token, Topic, new_id
from tests.sites import Check, HostedRepo, Inline, Review, Said, Site

TRAILER = re.compile(r"(.*)\n\n\[nitless-review\]: #(\w+):(\w+)(:dismissed)?", re.DOTALL)


class ThreadedSite(Site):
    """The role `bot` has an account, `actions` a repository's own token, and `read-only` the bot's without writes.

    `PATHS` translates the patterns that tests give to `fail`, which are in GitHub's words.
    """

    owner, lacks = "maintainer", frozenset({"reviews", "polling", "forking"})

    def __init__(self, server):
        super().__init__(server.front)
        self.server, self.events, self.fail, self.bot = server, server.events, self._fail, self.login("bot")
        for role in ("author", "maintainer", "stranger", "bot"):
            self.add_token(role, Token(role))
        self.add_token("read-only", Token("bot", writes=False))
        self.add_token("actions", Token(self.TOKEN_USER, of_repository=True))

    @classmethod
    @contextmanager
    def running(cls, folder):
        with closing(cls.SERVER(folder)) as server:
            yield cls(server)

    def _fail(self, method, path, *how, **options):
        self.server.front.fail(*self.PATHS.get(f"{method} {path}", f"{method} {path}").split(), *how, **options)

    def add_token(self, role, token):
        self.tokens[role] = f"canary{new_id()}"
        self.server.tokens[self.tokens[role]] = token

    def env(self, role="bot"):
        return {f"{self.kind.upper()}_URL": self.url, f"{self.kind.upper()}_TOKEN": self.tokens[role]}

    def oauth_env(self):
        return dict(zip((f"{self.kind.upper()}_CLIENT_{part}" for part in ("ID", "SECRET")), CLIENT, strict=True))

    def create_repo(self, work, private=True):
        repo = StoredRepo(self, f"{self.owner}/demo{next(self._numbers)}", work)
        writers = dict.fromkeys(("author", self.TOKEN_USER), "write")
        self.server.add_repo(repo.name, private, writers | {"maintainer": "admin", "bot": "admin", "stranger": "read"})
        repo.push()
        return repo

    def push(self, repo, refspec, by):
        """Not over HTTP, since starting git's HTTP client would double the cost."""
        stored, token = self.server.find(repo.name), self.server.tokens[self.tokens[by]]
        assert token.writes and stored.level(token.login) >= LEVELS["write"]
        repo.work.git("send-pack", "--quiet", stored.folder, refspec)
        self.server.follow_push(stored, token.login)

    def fork_name(self, repo, by):
        return f"{by}/{repo.name.rpartition('/')[2]}"

    def add_hook(self, repo, url, secret):
        repo.stored.hooks.append((url, secret))

    def checks(self, repo, commit):
        newest = {status["name"]: status for status in repo.stored.statuses if status["sha"] == commit}
        return [Check(self.STATES[status["state"]], status["description"]) for status in newest.values()]

    def prune(self, repo):
        repo.stored.git("gc", "--quiet", "--prune=now")


class StoredRepo(HostedRepo):
    @property
    def stored(self):
        return self.site.server.find(self.name)

    @property
    def clone_url(self):
        return f"{self.site.url}{self.site.server.GIT}/{self.name}.git"

    def open_pull(self, branch="topic", title="A change", body="", by="author", fork=False, draft=False, base="main"):
        server, source = self.site.server, self
        if fork or by == "stranger":
            source = StoredRepo(self.site, self.site.fork_name(self, by), self.work)
            if not source.stored:
                server.add_repo(source.name, self.stored.private, {by: "admin", "bot": "read"})
        source.push(branch, force=True, by=by)
        details = {"branch": branch, "base": base, "title": title, "body": body, "draft": draft}
        with server.lock:
            return StoredPull(self, server.open_pull(self.stored, source.stored, by, **details))

    def open_issue(self, title="A problem", body="", by="author"):
        issue = Topic(self.stored, len(self.stored.issues) + 1, by, title, body)
        self.stored.issues[issue.number] = issue
        self.site.server.announce(issue, by, "opened")
        return StoredTopic(self, issue)

    def pulls(self):
        return [StoredPull(self, pull) for pull in self.stored.pulls.values() if pull.state == "open"]

    def rename(self, name):
        server = self.site.server
        stored = server.moved[self.name.lower()] = server.repos.pop(self.name.lower())
        self.name = stored.name = f"{self.site.owner}/{name}"
        server.repos[self.name.lower()] = stored


class StoredTopic:
    def __init__(self, repo, stored):
        self.repo, self.site, self.server, self.stored = repo, repo.site, repo.site.server, stored
        self.number, self.title, self.body = stored.number, stored.title, stored.body
        self.author, self.url = self.site.login(stored.author), self.server.page_of(stored)

    @property
    def ref(self):
        return PullRef(self.repo.ref, self.number)

    def comment(self, body, by="maintainer", **more):
        return self._said(self.server.add_note(self.stored, Note(by, body, **more)))

    def comments(self):
        return [self._said(note) for note in self._notes() if not (note.first.place or TRAILER.fullmatch(note.body))]

    def edit(self, comment, body, by="maintainer"):
        (note := self.stored.note(comment.id)).edit(body, by)
        self.server.announce(self.stored, by, "edited", note=note)

    def delete(self, comment, by="maintainer"):
        self.stored.notes.remove(note := self.stored.note(comment.id))
        self.server.announce(self.stored, by, "deleted", note=note)

    def dislike(self, comment, by="maintainer"):
        """Where there are no reactions, people resolve the comment."""
        if "reactions" in self.site.lacks:
            self.stored.note(comment.id).resolved_by = by
        else:
            self.stored.note(comment.id).reactions.append((by, "thumbsdown"))

    def reactions(self, comment=None):
        return list((self.stored.note(comment.id) if comment else self.stored).reactions)

    def label(self, name, by="maintainer"):
        self.stored.label_events.append((by, "add", name))
        self._change(by, labels=[*self.stored.labels, name])

    def unlabel(self, name, by="maintainer"):
        self.stored.label_events.append((by, "remove", name))
        self._change(by, labels=[label for label in self.stored.labels if label != name])

    def assign(self, login, by="maintainer"):
        self._change(by, assignees=[*self.stored.assignees, self.site.role(login)])

    def close(self, by="maintainer"):
        self.server.set_state(self.stored, "closed", by)

    def _change(self, by, **fields):
        before = {name: getattr(self.stored, name) for name in fields}
        for name, value in fields.items():
            setattr(self.stored, name, value)
        if "base" in fields:
            self.server.measure(self.stored)
        self.server.announce(self.stored, by, "changed", before=before)

    def _notes(self):
        return [note for note in self.stored.visible() if not (note.deleted or note.system)]

    def _said(self, note):
        return Said(id=note.id, author=self.site.login(note.author), body=note.body)


class StoredPull(StoredTopic):
    def __init__(self, repo, stored):
        super().__init__(repo, stored)
        self.branch, self.base, self.head = stored.branch, stored.base, stored.head

    @property
    def source(self):
        return StoredRepo(self.site, self.stored.source.name, self.repo.work)

    def push(self, force=False, by=None):
        self.source.push(self.branch, force, by or self.stored.author)
        self.head = self.repo.work.git("rev-parse", "HEAD")

    def review(self, verdict="comment", body="A review", comments=(), by="maintainer"):
        for path, line, text in comments:
            old = next(old for old, new in self.stored.diff_lines(path, path) if new == line)
            self.comment(text, by, place=Place(path, path, old, line, self.head), pending=not verdict, resolvable=True)
        if body:
            self.comment(body, by, pending=not verdict)
        if verdict in ("approve", "request_changes"):
            self.server.judge(self.stored, by, verdict)

    def reviews(self):
        """Each comment of ours that holds a verdict, and each run of inline comments that no such comment ends."""
        found, run = [], None
        for note in self._notes():
            said = {"id": note.id, "author": self.site.login(note.author)}
            is_same = run is not None and run.author == said["author"]
            if told := TRAILER.fullmatch(note.body):
                ends_run = is_same and run.head == told[3]
                review = Review(**said, body=told[1], verdict=told[2], head=told[3], dismissed=bool(told[4]))
                found, run = [*found[: -1 if ends_run else None], review], None
            elif not note.place:
                run = None
            elif not (is_same and run.head == note.place.head):
                found.append(run := Review(**said, body="", verdict="comment", head=note.place.head, dismissed=False))
        return found

    def verdicts(self):
        """What stands in the forge's own terms, by role. On GitLab, changes are requested by an open thread."""
        threads = (n for n in self._notes() if n.resolvable and not (n.place or n.parent or n.resolved_by))
        return self.stored.verdicts | {note.author: "request_changes" for note in threads}

    def drafts(self):
        return [note.body for note in self.stored.notes if note.pending]

    def inline(self):
        return [
            Inline(
                id=note.id,
                author=self.site.login(note.author),
                body=note.body,
                path=place.path,
                line=place.new or place.old,
                side="new" if place.new else "old",
                resolved=note.first.resolved_by is not None,
            )
            for note in self._notes()
            if (place := note.first.place)
        ]

    def reply(self, comment, body, by="maintainer"):
        self.comment(body, by, parent=self.stored.note(comment.id))

    def resolve(self, comment, by="maintainer"):
        (note := self.stored.note(comment.id)).resolved_by = by
        self.server.announce(self.stored, by, "resolved", note=note)

    def unresolve(self, comment, by="maintainer"):
        (note := self.stored.note(comment.id)).resolved_by = None
        self.server.announce(self.stored, by, "unresolved", note=note)

    def checks(self):
        return self.repo.checks(self.head)

    def fail_ci(self, job="tests", by="author"):
        self.server.announce(self.stored, by, "ci_failed", job=job)

    def request_review(self, login, by="maintainer"):
        self._change(by, reviewers=[*self.stored.reviewers, self.site.role(login)])

    def update(self, by="maintainer", **fields):
        self._change(by, **fields)

    def ready(self, by="author"):
        self._change(by, draft=False)

    def reopen(self, by="maintainer"):
        self.server.set_state(self.stored, "open", by)

    def merge(self, by="maintainer"):
        self.server.set_state(self.stored, "merged", by)
