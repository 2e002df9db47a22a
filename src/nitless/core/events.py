"""What happened on a forge, as types that all forges share. Only the adapters see raw webhook JSON.

Events are stored, so a new field needs a default and a tag never changes. An event says what happened then; whoever
acts on it asks the forge what is true now.
"""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from nitless.core.pulls import Comment, PullRef, RepoRef, User
from nitless.core.report import Verdict
from nitless.core.secrets import redact_patch, without_opening_block


class Topic(Struct, frozen=True, kw_only=True):
    """A pull request or an issue. Some forges number the two apart, so `is_pull` is part of the identity."""

    repo: RepoRef
    number: int
    is_pull: bool
    title: str = ""
    url: str = ""

    @property
    def pull(self) -> PullRef:
        return PullRef(self.repo, self.number)


class ThreadPosition(Struct, frozen=True, kw_only=True):
    """Where an inline comment stands. A reply goes to `first_comment_id`."""

    first_comment_id: str
    path: str
    line: int | None = None
    diff_hunk: str = ""
    # The first line of a range. It and `line` are None on deleted code, and once the thread is known to be outdated.
    start_line: int | None = None

    def __post_init__(self) -> None:
        # The hunk is stored with its event and quoted in prompts, where its file's name is no longer known.
        hunk = without_opening_block(self.diff_hunk, self.path)
        force_setattr(self, "diff_hunk", redact_patch(hunk, self.path))


class _Event(Struct, frozen=True, kw_only=True, tag_field="kind"):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class TopicEvent(_Event, frozen=True, kw_only=True):
    """`actor` did something on a pull request or an issue."""

    topic: Topic
    actor: User


class PullOpened(TopicEvent, frozen=True, kw_only=True, tag="pull_opened"):
    """A pull request was opened."""

    head: str
    body: str = ""  # The description. Empty unless we know that the event's actor wrote it.
    unconfirmed_body: str | None = None  # In place of `body`, if someone else may have edited it before we read it.


class PullReady(TopicEvent, frozen=True, kw_only=True, tag="pull_ready"):
    """A draft pull request was marked ready for review."""

    head: str


class PullPushed(TopicEvent, frozen=True, kw_only=True, tag="pull_pushed"):
    """The head moved, or the pull request got another target branch."""

    head: str


class PullReopened(TopicEvent, frozen=True, kw_only=True, tag="pull_reopened"):
    """A closed pull request was opened again."""

    head: str


class PullNoticed(_Event, frozen=True, kw_only=True, tag="pull_noticed"):
    """An open pull request was updated while we received no events. It is not known who pushed."""

    topic: Topic
    head: str


class PullClosed(TopicEvent, frozen=True, kw_only=True, tag="pull_closed"):
    """A pull request was closed or merged."""

    merged: bool = False


class IssueOpened(TopicEvent, frozen=True, kw_only=True, tag="issue_opened"):
    """An issue was opened."""

    body: str = ""  # The description, if the actor wrote it.
    unconfirmed_body: str | None = None  # In place of `body`, if someone else may have edited it before we read it.


class IssueClosed(TopicEvent, frozen=True, kw_only=True, tag="issue_closed"):
    """An issue was closed."""


class Labelled(TopicEvent, frozen=True, kw_only=True, tag="labelled"):
    """The labels changed. `added` and `removed` are both empty where the forge does not say how."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    head: str | None = None  # A pull request's head when the labels changed.


class Assigned(TopicEvent, frozen=True, kw_only=True, tag="assigned"):
    """An issue or a pull request was assigned to someone."""

    assignees: tuple[User, ...]
    body: str = ""  # The description of the issue or pull request.
    unconfirmed_body: str | None = None  # In place of `body`, if someone else may have edited it before we read it.


class ReviewRequested(TopicEvent, frozen=True, kw_only=True, tag="review_requested"):
    """A user was asked to review a pull request."""

    reviewer: User


class Commented(TopicEvent, frozen=True, kw_only=True, tag="commented"):
    """A comment was created, edited or deleted, possibly by someone other than its author.

    `thread` is set for an inline comment. `altered` means that it had been edited, by someone unknown, before we read
    it.
    """

    comment: Comment
    action: Literal["created", "edited", "deleted", "altered"] = "created"
    thread: ThreadPosition | None = None


class ThreadChanged(TopicEvent, frozen=True, kw_only=True, tag="thread_changed"):
    """A review thread may have been resolved or reopened, or a comment's thumbs-down given or taken back."""


class ReviewSubmitted(TopicEvent, frozen=True, kw_only=True, tag="review_submitted"):
    """A review was submitted. If the forge sends no `review_id`, its inline comments must be looked up."""

    review_id: str | None
    verdict: Verdict
    body: str = ""
    url: str = ""


class CiFailed(_Event, frozen=True, kw_only=True, tag="ci_failed"):
    """A CI run failed."""

    repo: RepoRef
    actor: User
    name: str
    commit: str
    branch: str = ""
    url: str = ""
    pulls: tuple[int, ...] = ()


class CiStarted(_Event, frozen=True, kw_only=True, tag="ci_started"):
    """A CI run started that does not have the commit's earlier checks. `step` names the run and its state."""

    repo: RepoRef
    commit: str
    step: str
    pulls: tuple[int, ...] = ()


class MergeQueued(_Event, frozen=True, kw_only=True, tag="merge_queued"):
    """A merge queue made a commit and waits for its checks."""

    repo: RepoRef
    commit: str
    number: int | None = None  # The pull request that the commit was made for.
    base_branch: str = ""


def queued_pull(branch: str) -> int | None:
    """The number in the name of a merge queue's branch, `gh-readonly-queue/main/pr-12-COMMIT`."""
    found = re.search(r"/pr-(\d{1,9})-[0-9a-f]+$", branch)
    return int(found[1]) if found else None


class AccessRevoked(_Event, frozen=True, kw_only=True, tag="access_revoked"):
    """We were removed from `repos`, or from everything that `owner` has when there are none."""

    site: str
    owner: str
    repos: tuple[RepoRef, ...] = ()


class UnhandledEvent(_Event, frozen=True, kw_only=True, tag="unknown"):
    """Well formed and signed, but nothing that we act on. `name` is the forge's own, such as `star.created`."""

    name: str
    repo: RepoRef | None = None


Described = PullOpened | IssueOpened | Assigned

Event = (
    PullOpened
    | PullReady
    | PullPushed
    | PullReopened
    | PullNoticed
    | PullClosed
    | IssueOpened
    | IssueClosed
    | Labelled
    | Assigned
    | ReviewRequested
    | Commented
    | ThreadChanged
    | ReviewSubmitted
    | CiFailed
    | CiStarted
    | MergeQueued
    | AccessRevoked
    | UnhandledEvent
)


class WebhookDelivery(Struct, frozen=True):
    """One verified webhook. The forge's `id` stays the same when it sends the delivery again.

    `more` holds further events, where a forge sends several in one webhook. `repo_id` is the forge's own id for
    the repository, or empty if it is not known.
    """

    id: str
    event: Event
    more: tuple[Event, ...] = ()
    repo_id: str = ""

    def parts(self) -> "list[WebhookDelivery]":
        """One for each event, with an id of its own."""
        others = (WebhookDelivery(f"{self.id}+{number}", event) for number, event in enumerate(self.more, 1))
        return [WebhookDelivery(self.id, self.event, repo_id=self.repo_id), *others]


def topic_of(event: Event) -> Topic | None:
    return event.topic if isinstance(event, TopicEvent | PullNoticed) else None


def repo_of(event: Event) -> RepoRef | None:
    if isinstance(event, CiFailed | CiStarted | MergeQueued | UnhandledEvent):
        return event.repo
    return None if isinstance(event, AccessRevoked) else event.topic.repo


def actor_of(event: Event) -> User | None:
    return event.actor if isinstance(event, TopicEvent | CiFailed) else None
