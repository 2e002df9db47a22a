"""What the rest of nitless needs from a forge.

Reads are retried. A write is never repeated blindly: when its result is unknown, it raises `WriteUnconfirmed`.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from nitless.core.events import Event, ThreadPosition, Topic
from nitless.core.pulls import (
    ApiAccess,
    Capabilities,
    CheckOutcome,
    Comment,
    Diagnosis,
    DraftReview,
    Identity,
    Issue,
    PostedReview,
    Pull,
    PullRef,
    PullSource,
    PushTarget,
    Remote,
    RepoRef,
    ScopedToken,
    Thread,
    User,
)


class Pulls(Protocol):
    """Reading a pull request and fetching its code."""

    async def pull(self, ref: PullRef) -> Pull:
        """Its `ref` has the repository's present name, in the forge's own spelling."""

    async def remote(self, repo: RepoRef) -> Remote: ...

    async def source(self, pull: Pull) -> PullSource: ...

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str: ...


class Users(Protocol):
    """Our own account, and who may write."""

    async def me(self) -> User:
        """Whose name our comments carry. Asked once, then remembered."""

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        """Raises when the forge will not say."""


class Comments(Protocol):
    """The comments of a pull request."""

    async def comments(self, ref: PullRef) -> list[Comment]:
        """The whole conversation, oldest first, without inline comments."""

    async def post_comment(self, ref: PullRef, body: str) -> Comment: ...

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        """Works for inline comments too."""

    async def delete_comment(self, ref: PullRef, comment: Comment) -> None:
        """Works for inline comments too."""

    async def last_writer(self, repo: RepoRef, comment: Comment) -> User | None:
        """Who last edited a comment, or else its author. None if it may have been edited by someone unknown."""

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        """Who gave a comment in the conversation a thumbs-down."""


class Reviews(Protocol):
    """Reviews and their inline threads."""

    async def reviews(self, ref: PullRef) -> list[PostedReview]:
        """Submitted reviews, oldest first."""

    async def threads(self, ref: PullRef, reviews: Sequence[PostedReview], *, by: User | None = None) -> list[Thread]:
        """The inline threads that we began, or that `by` did. `reviews` is what `reviews()` gave."""

    async def post_review(self, pull: Pull, review: DraftReview) -> PostedReview:
        """Clears our own leftover drafts. A verdict that the forge will not take from us posts as a comment.

        A draft that a person is writing under the same account is left alone, and the review is `Rejected`.
        """

    async def dismiss_review(self, ref: PullRef, review: PostedReview, reason: str) -> None: ...

    async def resolve_thread(self, ref: PullRef, thread: Thread) -> None: ...

    async def reopen_thread(self, ref: PullRef, thread: Thread) -> None: ...


class Checks(Protocol):
    """A check run where the forge and the token allow one, else a commit status."""

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        """Gives the handle for `close_check`."""

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None: ...

    async def set_target_check(self, repo: RepoRef, commit: str, branch: str, outcome: CheckOutcome | None) -> None:
        """Sets the commit status `nitless/BRANCH`, on a forge where a branch can require it by name.

        With no outcome it becomes pending, unless the commit has it already.
        """


class Requests(Protocol):
    """Reading and answering people's requests."""

    async def react(self, topic: Topic, comment: Comment | None) -> None:
        """Adds the eyes emoji to a comment, or to the description."""

    async def review_comments(self, ref: PullRef, review_id: str) -> list[tuple[Comment, ThreadPosition]]:
        """A review's inline comments, except those edited since it was submitted, since any writer can edit one."""

    async def inline_comments(self, ref: PullRef) -> list[tuple[Comment, ThreadPosition]]:
        """All inline comments, by anyone, oldest first."""

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment: ...

    async def label_adder(self, ref: PullRef, label: str) -> User | None:
        """Who added a label last. None if it has been taken off since."""


class CatchUpSource(Protocol):
    """Lists for finding events whose webhooks were missed. `since` is in seconds since the epoch."""

    async def repositories(self) -> dict[RepoRef, str]:
        """All that we were given, with their ids, but for archived ones."""

    async def repository_id(self, repo: RepoRef) -> str:
        """Unlike its name, this never passes to another repository."""

    async def updated_pulls(self, repo: RepoRef, since: float) -> list[Pull]:
        """Open ones, last updated first."""

    async def recent_pulls(self, repo: RepoRef, limit: int) -> list[Pull]:
        """Open or not, last updated first."""

    async def updated_topics(self, repo: RepoRef, since: float) -> list[Topic]:
        """Open issues and pull requests."""

    async def events_on(self, topic: Topic, since: float) -> list[tuple[float, Event]]:
        """Oldest first, with their times, as webhooks would have sent them. Pushes and labels are left out."""

    async def redeliver_failed(self, since: float) -> int | None:
        """Asks again for the webhooks that never arrived, and counts them. None if the forge cannot tell."""


class Topics(Protocol):
    """The conversation of an issue or a pull request."""

    async def issue(self, topic: Topic) -> Issue: ...

    async def linked_issue(self, pull: Pull, repo: RepoRef, number: int) -> Issue | None:
        """Raises `Forbidden` unless every reader of `pull` can see it. None if the number is not an issue's."""

    async def topic_comments(self, topic: Topic) -> list[Comment]: ...

    async def post_on(self, topic: Topic, body: str) -> Comment: ...


class Contributing(Protocol):
    """Pushing a branch and opening a pull request."""

    async def require_somewhere_to_push(self, repo: RepoRef) -> None:
        """Raises `Forbidden` if we may only read, and can make no fork. Changes nothing."""

    async def push_target(self, repo: RepoRef) -> PushTarget:
        """Where to push: as the App if it may write code, else as the account, which forks if it may not push."""

    async def open_pull(self, repo: RepoRef, target: RepoRef, *, branch: str, base: str, title: str, body: str) -> Pull:
        """`target` holds the branch. If the branch already has an open pull request, gives that one."""

    async def set_description(self, ref: PullRef, body: str) -> None:
        """Changes nothing else about the pull request."""

    async def is_protected(self, repo: RepoRef, branch: str) -> bool:
        """Whether a protection rule may cover the branch. Raises when the forge will not say."""

    async def identity(self, repo: RepoRef, login: str) -> Identity: ...

    async def api_access(self, repo: RepoRef) -> ApiAccess:
        """Our own full access, for the broker."""


class Notification(Struct, frozen=True):
    """A notice that something has happened on a topic since the account last read it."""

    id: str
    topic: Topic
    repo_id: str = ""


class Inbox(Protocol):
    """An account's notifications, for where no webhook can reach us."""

    @property
    def interval(self) -> float:
        """The seconds that the forge wants between polls."""

    async def account(self) -> User: ...

    async def unread(self) -> list[Notification]: ...

    async def events(self, notification: Notification, since: float) -> list[Event]:
        """Oldest first, as webhooks would have sent them. Pushes and labels are left out."""

    async def mark_read(self, notification: Notification) -> None:
        """This also covers whatever was said after `events` looked, so look once more afterwards."""


class TokenIssuer(Protocol):
    """A source of short-lived tokens with narrowed access."""

    async def mint(
        self, repos: Sequence[RepoRef], permissions: Mapping[str, str], *, or_fewer: bool = False
    ) -> ScopedToken:
        """A new token that reaches only these repositories, of one owner, with only these permissions.

        One that the App was not granted is an error, unless `or_fewer` lets it be left out.
        """

    async def revoke(self, grant: ScopedToken) -> None: ...


class OAuthAccount(Protocol):
    """What one person's token says about them."""

    async def user(self) -> User: ...

    async def teams(self) -> list[str]:
        """Each as `organisation/team`, or by its bare name if it has no parent, as a workspace has none."""

    async def readable(self) -> dict[RepoRef, str]:
        """The repositories whose code they may read as a member, with their ids. Being public is not enough."""

    async def also_readable(self, repos: Sequence[RepoRef]) -> dict[RepoRef, str]:
        """Those of `repos` that they may read as a member, but that the forge leaves out of `readable`."""


class Forge(Pulls, Users, Comments, Reviews, Checks, Requests, CatchUpSource, Topics, Contributing, Protocol):
    """Everything that nitless does on a code host. Adapters implement it by extending `BaseForge`."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def token_issuer(self) -> TokenIssuer | None:
        """Set where we are an App that can make narrow tokens."""

    @property
    def inbox(self) -> Inbox | None: ...

    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        """Tests the credentials, and their permissions on `repo`. Writes nothing, and raises no `ForgeError`."""
