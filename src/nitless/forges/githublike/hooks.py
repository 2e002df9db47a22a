"""Webhooks as GitHub and Gitea both send them."""

from abc import abstractmethod
from typing import get_args
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from nitless.core import events
from nitless.core.errors import Rejected
from nitless.core.pulls import Comment, RepoRef
from nitless.forges.field_types import CommitId, Number, RepoName
from nitless.forges.githublike import wire
from nitless.forges.webhooks import CommentAction, ParsedBody, TopicAndActor, WebhookParser, read

MAX_FORM_BYTES = 2 * 2**20  # Decoding one takes dozens of times its size in memory.
COMMENT_ACTIONS: dict[str, CommentAction] = {action: action for action in get_args(CommentAction)}


class _Head(Struct):
    sha: CommitId


class TopicJson(Struct):
    """An issue or a pull request. An issue that is a pull request has `pull_request`, and no `head`."""

    number: Number
    title: str = ""
    html_url: str = ""
    body: str | None = None
    head: _Head | None = None
    pull_request: object = None
    draft: bool = False
    merged: bool | None = False
    assignees: list[wire.UserJson | None] | None = None


class _RepoName(Struct):
    full_name: RepoName


class TopicPayload(Struct, kw_only=True):
    """The body of a webhook about an issue or a pull request."""

    repository: _RepoName
    sender: wire.UserJson
    issue: TopicJson | None = None
    pull_request: TopicJson | None = None
    requested_reviewer: wire.UserJson | None = None

    @property
    def item(self) -> TopicJson:
        if (item := self.pull_request or self.issue) is None:
            raise Rejected("The webhook names no issue or pull request.")
        return item

    @property
    def head(self) -> str | None:
        return self.item.head.sha if self.item.head else None

    def about(self, site: str) -> TopicAndActor:
        topic = events.Topic(
            repo=RepoRef(site, self.repository.full_name),
            number=self.item.number,
            is_pull=self.pull_request is not None or self.item.pull_request is not None,
            title=self.item.title,
            url=self.item.html_url,
        )
        return {"topic": topic, "actor": wire.to_user(self.sender)}


class _CommentPayload(TopicPayload, kw_only=True):
    comment: wire.CommentJson


class _RepoId(Struct):
    id: int


class _Target(Struct):
    repo: _RepoId | None = None


class _RunsPull(Struct):
    number: Number
    base: _Target | None = None

    def goes_into(self, repo: wire.RepositoryJson) -> bool:
        """A fork's own pull request from one of our branches is listed too, under its number there."""
        return not (self.base and self.base.repo) or self.base.repo.id == repo.id


class _Run(Struct):
    head_sha: CommitId
    conclusion: str | None = None
    name: str | None = None
    display_title: str = ""
    head_branch: str | None = None
    html_url: str = ""
    pull_requests: list[_RunsPull | None] | None = None
    head_repository: _RepoId | None = None


class _RunPayload(Struct):
    repository: wire.RepositoryJson
    sender: wire.UserJson
    workflow_run: _Run


class _OptionalRepo(Struct):
    id: int | None = None
    full_name: RepoName | None = None


class _Envelope(Struct):
    action: str | None = None
    repository: _OptionalRepo | None = None


class GitHubLikeHooks(WebhookParser):
    """The parser for the webhooks that GitHub and Gitea send alike."""

    @abstractmethod
    def _own_event(self, name: str, action: str, body: bytes) -> events.Event | None:
        """What only this forge sends, or sends its own way."""

    def _parse_body(self, name: str, body: bytes) -> ParsedBody:
        if body.startswith(b"payload="):  # A hook that was left at GitHub's default content type.
            body = _from_form(body)
        envelope = read(body, _Envelope)
        action, repo = envelope.action or "", envelope.repository or _OptionalRepo()
        event = self._own_event(name, action, body) or self._shared_event(name, action, body)
        return ParsedBody(f"{name}.{action}" if action else name, [event], repo.full_name, repo.id)

    def _repo(self, name: str) -> RepoRef:
        return RepoRef(self.site, name)

    def _shared_event(self, name: str, action: str, body: bytes) -> events.Event | None:
        if name in ("pull_request", "issues"):
            return self._topic_event(name, action, read(body, TopicPayload))
        if name == "issue_comment" and action in COMMENT_ACTIONS:
            payload = read(body, _CommentPayload)
            return self._commented(payload, action, payload.comment.to_comment())
        if (name, action) == ("workflow_run", "completed"):
            return self._failed_run(read(body, _RunPayload))
        return None

    def _topic_event(self, name: str, action: str, payload: TopicPayload) -> events.Event | None:
        about, head = payload.about(self.site), payload.head or ""
        match name, action:
            case "pull_request", "opened":
                return events.PullOpened(**about, head=head, body=payload.item.body or "")
            case "pull_request", "reopened":
                return events.PullReopened(**about, head=head)
            case "pull_request", "ready_for_review":
                return events.PullReady(**about, head=head)
            case "pull_request", "synchronize" | "synchronized":
                return events.PullPushed(**about, head=head)
            case "pull_request", "closed" | "deleted":
                return events.PullClosed(**about, merged=bool(payload.item.merged))
            case "pull_request", "review_requested" if payload.requested_reviewer:
                return events.ReviewRequested(**about, reviewer=wire.to_user(payload.requested_reviewer))
            case "issues", "opened":
                return events.IssueOpened(**about, body=payload.item.body or "")
            case "issues", "closed" | "deleted":
                return events.IssueClosed(**about)
        return None

    def _commented(
        self, payload: TopicPayload, action: str, comment: Comment, thread: events.ThreadPosition | None = None
    ) -> events.Commented:
        about = payload.about(self.site)
        return events.Commented(**about, comment=comment, action=COMMENT_ACTIONS[action], thread=thread)

    def _failed_run(self, payload: _RunPayload) -> events.CiFailed | None:
        run = payload.workflow_run
        if run.conclusion not in ("failure", "timed_out"):
            return None
        is_in_fork = run.head_repository is not None and run.head_repository.id != payload.repository.id
        return events.CiFailed(
            repo=self._repo(payload.repository.full_name),
            actor=wire.to_user(payload.sender),
            name=run.name or run.display_title,
            commit=run.head_sha,
            branch="" if is_in_fork else run.head_branch or "",  # A fork's `main` is not ours.
            url=run.html_url,
            pulls=tuple(pull.number for pull in run.pull_requests or () if pull and pull.goes_into(payload.repository)),
        )


def _from_form(body: bytes) -> bytes:
    if len(body) > MAX_FORM_BYTES:
        raise Rejected("The webhook is too large to read as a form. Set its content type to application/json.")
    return unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
