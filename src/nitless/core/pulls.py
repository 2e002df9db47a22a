"""Pull requests, their comments and their reviews, as types that all forges share."""

from typing import Literal

from msgspec import Struct

from nitless.core.change import Description, Side
from nitless.core.report import Verdict


class RepoRef(Struct, frozen=True):
    """A repository on a forge. `site` is the forge's web address without a final slash."""

    site: str
    name: str

    def __str__(self) -> str:
        return f"{self.site}/{self.name}"


class PullRef(Struct, frozen=True):
    """A pull request's repository and number."""

    repo: RepoRef
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


class User(Struct, frozen=True):
    """An account on a forge. A GitHub App's login always ends in `[bot]`, whichever API named it."""

    login: str
    is_bot: bool = False


class Pull(Struct, frozen=True, kw_only=True):
    """A pull request, as the forge last described it."""

    ref: PullRef
    url: str
    title: str
    body: str
    author: User
    is_open: bool
    is_draft: bool
    labels: tuple[str, ...]
    head: str  # May be abbreviated: compare by prefix.
    head_branch: str
    base_branch: str
    base: str | None  # Where the forge says the base was. Needed once the pull request is merged.
    default_branch: str
    from_fork: bool
    is_private: bool
    comment_count: int | None = None  # None if the forge does not say. Used only to detect new or deleted comments.
    has_inline_comments: bool = False  # Set if it has inline comments that `comment_count` does not include.

    @property
    def description(self) -> Description:
        return Description(self.title, self.body, self.author.login, self.head_branch, self.base_branch)


class Remote(Struct, frozen=True):
    """How git reaches a repository."""

    url: str
    authorization: str | None = None

    def __repr__(self) -> str:
        return f"Remote({self.url!r})"


class PullSource(Struct, frozen=True):
    """Where a pull request's commits are. `head_remote` is set when the head is only in a fork."""

    remote: Remote
    head_ref: str
    head_remote: Remote | None = None


class Comment(Struct, frozen=True):
    """A comment on a pull request or an issue."""

    id: str
    author: User
    body: str
    url: str = ""
    inline: bool = False
    is_edited: bool = False  # It may have been edited. Set only on forges where others than its author can do that.
    node_id: str = ""  # Its id in GitHub's GraphQL API.


class Thread(Struct, frozen=True):
    """An inline comment and what people did with it. `resolved_by` is None while it is open."""

    id: str
    first: Comment
    replies: tuple[Comment, ...] = ()
    resolved_by: User | None = None
    disliked_by: tuple[User, ...] = ()


class PostedReview(Struct, frozen=True):
    """A review that is on the forge."""

    id: str
    author: User
    body: str
    verdict: Verdict
    head: str
    url: str
    dismissed: bool = False
    comment_count: int | None = None  # The number of inline comments, or None if the forge does not say.
    submitted_at: float = 0  # 0 if the forge does not say.
    comments: tuple[Comment, ...] = ()  # Its inline comments, as far as they were seen when it was posted.


class Anchor(Struct, frozen=True):
    """A line in the diff. An added line has only `new`, a deleted one only `old`, an unchanged one both.

    `start` begins a range of new lines that ends at `new`, within one hunk.
    """

    path: str
    old_path: str
    old: int | None
    new: int | None
    start: int | None = None

    @property
    def side(self) -> Side:
        return "old" if self.new is None else "new"


class DraftComment(Struct, frozen=True):
    """An inline comment that is not yet posted."""

    anchor: Anchor
    body: str


class DraftReview(Struct, frozen=True):
    """A review that is not yet posted."""

    head: str
    verdict: Verdict
    body: str
    comments: tuple[DraftComment, ...] = ()


class CheckOutcome(Struct, frozen=True):
    """The result of our check. A forge with no neutral state passes it only if `waived` (no review is due)."""

    conclusion: Literal["success", "neutral", "failure"]
    title: str
    details: str = ""
    waived: bool = False


class Capabilities(Struct, frozen=True, kw_only=True):
    """What a forge can show and do. Rendering adapts to this record."""

    max_body: int
    html: bool  # It renders `<details>` as a fold, and hides `<!-- -->` comments.
    mermaid: bool
    ranges: bool
    # The fence of a one-click fix: "plain" is `suggestion`, "offsets" is `suggestion:-A+B`.
    suggestions: Literal["plain", "offsets"] | None
    resolves_threads: bool
    verdicts_apart: bool = False  # A verdict can be withdrawn only if its review holds no inline comment.
    names_threads: bool = True  # A webhook says which inline thread a comment is in.
    groups_comments: bool = False  # Every inline comment is part of a review that has an event of its own.
    awaits_checks: bool = True  # A check can be required by name, so a missing one blocks the merge.
    lists_whole_pulls: bool = False  # Listing pull requests gives as much detail as reading each one.


class ScopedToken(Struct, frozen=True):
    """A short-lived token and what it may access. `expires` is in seconds since the epoch."""

    token: str
    expires: float
    repositories: tuple[str, ...]
    permissions: dict[str, str]
    api_authorization: str
    git_authorization: str

    def __repr__(self) -> str:
        return f"ScopedToken({self.repositories!r}, {self.permissions!r})"


Dialect = Literal["github", "gitlab", "bitbucket_cloud", "bitbucket_datacenter"]  # Gitea uses GitHub's.


class ApiAccess(Struct, frozen=True):
    """The address and credentials of a forge's API."""

    url: str
    graphql_url: str | None
    authorization: str | None
    dialect: Dialect = "github"

    def __repr__(self) -> str:
        return f"ApiAccess({self.url!r})"


class Issue(Struct, frozen=True):
    """What an issue and a pull request have in common."""

    title: str
    body: str
    url: str
    author: User
    is_open: bool
    labels: tuple[str, ...] = ()


class PushTarget(Struct, frozen=True):
    """Where a branch of ours goes: the repository itself, or our fork of it."""

    repo: RepoRef
    remote: Remote


class Identity(Struct, frozen=True):
    """A commit author: a name, and a no-reply address that the forge links to the account."""

    name: str
    email: str


class Diagnosis(Struct, frozen=True):
    """The result of one setup test. `problem` is None if it passed; otherwise it says what to change."""

    what: str
    problem: str | None = None
