"""GitLab's webhooks. Those about confidential issues and internal notes have other names, and are not acted on."""

import base64
import hmac
from collections.abc import Mapping
from typing import Generic, TypeVar

from msgspec import Struct

from nitless.core import events
from nitless.core.errors import Rejected
from nitless.core.pulls import Comment, RepoRef
from nitless.forges import webhooks
from nitless.forges.gitlab import wire
from nitless.forges.protocols import Hooks
from nitless.forges.shapes import Commit, Number
from nitless.forges.webhooks import About, header, read

T = TypeVar("T")

SIGNING_PREFIX = "whsec_"


class _Envelope(Struct):
    project: wire.Project | None = None


class _Payload(Struct, kw_only=True):
    project: wire.Project
    user: wire.User


class _LastCommit(Struct):
    id: Commit


class _Subject(Struct):
    iid: Number
    title: str = ""
    url: str = ""
    description: str | None = None
    action: str = ""
    oldrev: str | None = None
    last_commit: _LastCommit | None = None
    source_branch: str = ""


class _Change(Struct, Generic[T]):
    previous: T
    current: T


class _Label(Struct, frozen=True):
    title: str


class _Reviewer(wire.User):
    state: str | None = None
    re_requested: bool | None = False


class _Changes(Struct):
    target_branch: object = None
    draft: _Change[bool | None] | None = None
    labels: _Change[list[_Label]] | None = None
    assignees: _Change[list[wire.User]] | None = None
    reviewers: _Change[list[_Reviewer]] | tuple[list[_Reviewer], list[_Reviewer]] | None = None


class _Update(_Payload, kw_only=True):
    object_attributes: _Subject
    changes: _Changes | None = None


class _Note(wire.Note, kw_only=True):
    note: str
    url: str = ""
    action: str = "create"
    discussion_id: wire.DiscussionId | None = None
    author_id: int | None = None
    updated_by_id: int | None = None


class _Noted(_Payload, kw_only=True):
    object_attributes: _Note
    merge_request: _Subject | None = None
    issue: _Subject | None = None


class _Job(Struct):
    name: str
    status: str
    allow_failure: bool = False


class _Run(Struct):
    id: int
    sha: Commit
    status: str
    ref: str = ""


class _Pipeline(Struct):
    project: wire.Project
    object_attributes: _Run
    user: wire.User | None = None
    merge_request: _Subject | None = None
    builds: list[_Job] = []


class GitLabHooks:
    def __init__(self, site: str) -> None:
        self.site = site

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        """A secret token arrives as it is. A signing token signs the body."""
        given = [header(headers, ("x-gitlab-token",))]
        if secret.startswith(SIGNING_PREFIX) and (signatures := header(headers, ("webhook-signature",))):
            signed = f"{header(headers, ('webhook-id',))}.{header(headers, ('webhook-timestamp',))}."
            try:
                key = base64.b64decode(secret.removeprefix(SIGNING_PREFIX))
            except ValueError:
                return False
            digest = hmac.digest(key, signed.encode(errors="replace") + body, "sha256")
            given, secret = signatures.split(), f"v1,{base64.b64encode(digest).decode()}" if key else ""
        return bool(secret) and any(hmac.compare_digest(secret.encode(), g.encode(errors="replace")) for g in given)

    def parse(self, headers: Mapping[str, str], body: bytes) -> events.Delivery:
        name, project = webhooks.event_name(headers, ("x-gitlab-event",)), read(body, _Envelope).project
        event: events.Event | None = None
        if name in ("Merge Request Hook", "Issue Hook"):
            event = self._updated(read(body, _Update), is_pull=name != "Issue Hook")
        elif name == "Note Hook":
            event = self._noted(read(body, _Noted))
        elif name == "Pipeline Hook":
            event = self._failed(read(body, _Pipeline))
        return events.Delivery(
            webhooks.delivery_id(headers, ("webhook-id", "idempotency-key"), body),
            event or webhooks.unknown(name, self.site, project.path_with_namespace if project else None),
        )

    def _about(self, payload: _Payload, subject: _Subject, *, is_pull: bool) -> About:
        repo = RepoRef(self.site, payload.project.path_with_namespace)
        topic = events.Topic(repo=repo, number=subject.iid, is_pull=is_pull, title=subject.title, url=subject.url)
        return {"topic": topic, "actor": wire.person(payload.user)}

    def _updated(self, payload: _Update, *, is_pull: bool) -> events.Event | None:
        subject, changes = payload.object_attributes, payload.changes or _Changes()
        about, head = self._about(payload, subject, is_pull=is_pull), subject.last_commit and subject.last_commit.id
        match is_pull, subject.action:
            case False, "open":
                return events.IssueOpened(**about, body=subject.description or "")
            case False, "close":
                return events.IssueClosed(**about)
            case True, "open":
                return events.PullOpened(**about, head=head or "", body=subject.description or "")
            case True, "reopen":
                return events.PullReopened(**about, head=head or "")
            case True, "close" | "merge":
                return events.PullClosed(**about, merged=subject.action == "merge")
            case True, "approved" | "approval":
                return events.ReviewSubmitted(**about, review_id=None, verdict="approve", url=subject.url)
            case True, "update" if subject.oldrev or changes.target_branch:
                return events.PullPushed(**about, head=head or "")
            case True, "update" if changes.draft and not changes.draft.current:
                return events.PullReady(**about, head=head or "")
            case _, "update":
                return _people_changed(about, subject, changes) or _labels_changed(about, head or None, changes)
        return None

    def _noted(self, payload: _Noted) -> events.Event | None:
        note, subject = payload.object_attributes, payload.merge_request or payload.issue
        if subject is None or not note.is_public:
            return None
        about, thread = self._about(payload, subject, is_pull=payload.merge_request is not None), None
        if note.position and note.position.new_path:
            if not note.discussion_id:
                raise Rejected("The webhook names no discussion for its inline note.")
            thread = note.position.place(note.discussion_id)
        comment = Comment(str(note.id), about["actor"], note.note, note.url, inline=thread is not None)
        is_new = note.action == "create"
        if not is_new and note.updated_by_id not in (None, note.author_id):  # The user is the author all the same.
            about["actor"] = wire.person(None)
        return events.Commented(**about, comment=comment, action="created" if is_new else "edited", thread=thread)

    def _failed(self, payload: _Pipeline) -> events.CiFailed | None:
        """A status of ours can fail a pipeline too, but is not among its jobs."""
        run, pull = payload.object_attributes, payload.merge_request
        failed = [job.name for job in payload.builds if job.status == "failed" and not job.allow_failure]
        if run.status != "failed" or not failed:
            return None
        repo = RepoRef(self.site, payload.project.path_with_namespace)
        return events.CiFailed(
            repo=repo,
            actor=wire.person(payload.user),
            name=", ".join(failed),
            commit=run.sha,
            branch=pull.source_branch if pull else run.ref,
            url=f"{repo}/-/pipelines/{run.id}",
            pulls=(pull.iid,) if pull else (),
        )


def _labels_changed(about: About, head: str | None, changes: _Changes) -> events.Labelled | None:
    if changes.labels is None:
        return None
    before, after = changes.labels.previous, changes.labels.current
    added = tuple(label.title for label in after if label not in before)
    removed = tuple(label.title for label in before if label not in after)
    return events.Labelled(**about, added=added, removed=removed, head=head)


def _people_changed(about: About, subject: _Subject, changes: _Changes) -> events.Event | None:
    if reviewers := changes.reviewers:
        before, after = reviewers if isinstance(reviewers, tuple) else (reviewers.previous, reviewers.current)
        states = {reviewer.username: reviewer.state for reviewer in before}
        for reviewer in after:
            if reviewer.state == "requested_changes" != states.get(reviewer.username):
                return events.ReviewSubmitted(**about, review_id=None, verdict="request_changes", url=subject.url)
            if reviewer.re_requested or reviewer.username not in states:
                return events.ReviewRequested(**about, reviewer=wire.person(reviewer))
    if assignees := changes.assignees:
        before_names = {user.username for user in assignees.previous}
        if added := tuple(wire.person(user) for user in assignees.current if user.username not in before_names):
            return events.Assigned(**about, assignees=added, body=subject.description or "")
    return None


def hooks(site: str) -> Hooks:
    return GitLabHooks(site)
