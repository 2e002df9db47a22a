"""The JSON that GitHub and Gitea both send. Only the fields that we read are named."""

from datetime import datetime

from msgspec import Struct

from nitless.core import pulls
from nitless.core.report import Verdict
from nitless.forges.comment_events import EDIT_GRACE_SECONDS
from nitless.forges.field_types import CommitId, Number, RepoName

GHOST = pulls.User("ghost")
VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approve",
    "CHANGES_REQUESTED": "request_changes",
    "REQUEST_CHANGES": "request_changes",
}


def seconds(at: datetime | None) -> float:
    return at.timestamp() if at else 0


class UserJson(Struct):
    login: str
    id: int = 0
    type: str = "User"


def to_user(user: UserJson | None) -> pulls.User:
    """A deleted account is null. Gitea has no bot accounts but its own, whose ids are below its ghost's -1."""
    if user is None:
        return GHOST
    return pulls.User(user.login, user.type == "Bot" or user.login.endswith("[bot]") or user.id < -1)


class LabelJson(Struct):
    name: str


class PermissionsJson(Struct):
    admin: bool = False
    push: bool = False
    pull: bool = False  # On Gitea a team may see a repository's issues and not its code.


class OwnerJson(Struct):
    visibility: str = "public"  # On Gitea an owner may be hidden, or shown only to those who sign in.


class RepositoryJson(Struct):
    id: int
    full_name: RepoName
    private: bool = True
    internal: bool = False  # On Gitea: public, but only to those who may see its owner.
    default_branch: str = ""
    archived: bool = False
    permissions: PermissionsJson | None = None
    owner: OwnerJson | None = None

    @property
    def is_public(self) -> bool:
        return not (self.private or self.internal) and (self.owner or OwnerJson()).visibility == "public"

    @property
    def access(self) -> PermissionsJson:
        return self.permissions or PermissionsJson()


class HeadJson(Struct):
    ref: str
    sha: CommitId
    label: str | None = None
    repo: RepositoryJson | None = None


class BaseJson(Struct):
    ref: str
    sha: CommitId
    repo: RepositoryJson


class PullJson(Struct):
    number: Number
    html_url: str
    title: str
    state: str
    head: HeadJson
    base: BaseJson
    updated_at: datetime
    user: UserJson | None = None
    body: str | None = None
    draft: bool = False
    labels: list[LabelJson] | None = None
    merge_base: CommitId | None = None
    comments: int | None = None
    review_comments: int | None = None

    def to_pull(self, site: str) -> pulls.Pull:
        """The repository gets its present name, whatever name or letter case it was asked for by."""
        repo, head = self.base.repo, self.head
        # Once a branch is deleted, Gitea keeps its name only in the label.
        branch = head.label if head.label and head.ref.startswith("refs/pull/") else head.ref
        return pulls.Pull(
            ref=pulls.PullRef(pulls.RepoRef(site, repo.full_name), self.number),
            url=self.html_url,
            title=self.title,
            body=self.body or "",
            author=to_user(self.user),
            is_open=self.state == "open",
            is_draft=self.draft,
            labels=tuple(label.name for label in self.labels or ()),
            head=head.sha,
            head_branch=branch,
            base_branch=self.base.ref,
            base=self.merge_base or self.base.sha or None,
            default_branch=repo.default_branch,
            from_fork=head.repo is None or head.repo.id != repo.id,
            is_private=repo.private or repo.internal,
            comment_count=self.comments,
            has_inline_comments=bool(self.review_comments),
        )


class IssueJson(Struct):
    number: Number
    title: str
    html_url: str
    state: str
    created_at: datetime
    updated_at: datetime | None = None
    user: UserJson | None = None
    body: str | None = None
    labels: list[LabelJson] | None = None
    pull_request: dict[str, object] | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None

    def to_issue(self) -> pulls.Issue:
        labels = tuple(label.name for label in self.labels or ())
        return pulls.Issue(self.title, self.body or "", self.html_url, to_user(self.user), self.state == "open", labels)


class CommentJson(Struct, kw_only=True):
    id: int
    node_id: str = ""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    user: UserJson | None = None
    body: str | None = None
    html_url: str = ""

    def to_comment(self, *, inline: bool = False) -> pulls.Comment:
        author, is_edited = to_user(self.user), self.is_edited_since(0)
        return pulls.Comment(str(self.id), author, self.body or "", self.html_url, inline, is_edited, self.node_id)

    def is_edited_since(self, at: float) -> bool:
        return seconds(self.updated_at) > max(seconds(self.created_at), at) + EDIT_GRACE_SECONDS


class InlineCommentJson(CommentJson, kw_only=True):
    path: str = ""
    diff_hunk: str = ""
    pull_request_review_id: int | None = None

    @property
    def review_id(self) -> str:
        return str(self.pull_request_review_id)


class ReactionJson(Struct):
    content: str
    user: UserJson | None = None


class StatusJson(Struct):
    context: str


class ReviewJson(Struct):
    id: int
    state: str
    user: UserJson | None = None
    body: str | None = None
    commit_id: str | None = None
    html_url: str = ""
    dismissed: bool = False
    comments_count: int | None = None
    submitted_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def finished(self) -> float:
        """When it was submitted. Gitea's `submitted_at` is when its draft was begun."""
        return seconds(self.updated_at or self.submitted_at)

    @property
    def is_submitted(self) -> bool:
        return self.state not in ("PENDING", "REQUEST_REVIEW")

    def to_review(self) -> pulls.PostedReview:
        return pulls.PostedReview(
            id=str(self.id),
            author=to_user(self.user),
            body=self.body or "",
            verdict=VERDICTS.get(self.state.upper(), "comment"),
            head=self.commit_id or "",
            url=self.html_url,
            dismissed=self.dismissed or self.state == "DISMISSED",
            comment_count=self.comments_count,
            submitted_at=seconds(self.submitted_at),
        )


class AccessJson(Struct):
    permission: str

    @property
    def can_write(self) -> bool:
        return self.permission in ("write", "admin", "owner")
