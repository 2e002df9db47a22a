"""What the rest of nitless needs from a forge.

Reads are retried. A write is never repeated blindly: when its fate is unknown, it raises `Unconfirmed`.
"""

from collections.abc import Sequence
from typing import Protocol

from nitless.core.pulls import (
    Abilities,
    CheckOutcome,
    Comment,
    DraftReview,
    PostedReview,
    Pull,
    PullRef,
    PullSource,
    Remote,
    RepoRef,
    Thread,
    User,
)


class Pulls(Protocol):
    async def pull(self, ref: PullRef) -> Pull:
        """Its `ref` has the repository's present name, in the forge's own spelling."""

    async def remote(self, repo: RepoRef) -> Remote: ...

    async def source(self, pull: Pull) -> PullSource: ...

    def file_url(self, repo: RepoRef, commit: str, path: str, line: int) -> str: ...


class People(Protocol):
    async def me(self) -> User:
        """Whose name our comments carry. Asked once, then remembered."""

    async def can_write(self, repo: RepoRef, login: str) -> bool:
        """Raises when the forge will not say."""


class Comments(Protocol):
    async def comments(self, ref: PullRef) -> list[Comment]:
        """The whole conversation, oldest first, without inline comments."""

    async def post_comment(self, ref: PullRef, body: str) -> Comment: ...

    async def edit_comment(self, ref: PullRef, comment: Comment, body: str) -> None:
        """Works for inline comments too."""

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        """Who gave a comment in the conversation a thumbs-down."""


class Reviews(Protocol):
    async def reviews(self, ref: PullRef) -> list[PostedReview]:
        """Submitted reviews, oldest first."""

    async def threads(self, ref: PullRef, reviews: Sequence[PostedReview]) -> list[Thread]:
        """The inline threads that we began. `reviews` is what `reviews()` gave, which saves a call."""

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


class Forge(Pulls, People, Comments, Reviews, Checks, Protocol):
    @property
    def abilities(self) -> Abilities: ...
