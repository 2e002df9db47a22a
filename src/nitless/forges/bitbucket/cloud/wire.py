"""The JSON that Bitbucket Cloud sends. Only the fields that we read are named."""

from datetime import datetime

from msgspec import Struct

from nitless.core import pulls
from nitless.core.events import ThreadPosition
from nitless.forges.field_types import CommitId, Number, RepoName
from nitless.forges.threaded.base import RepoDetails


class CloudUser(Struct):
    type: str = "user"
    account_id: str | None = None
    uuid: str | None = None
    display_name: str | None = None


def to_user(account: CloudUser | None) -> pulls.User:
    """Anyone can take another's nickname, so a login is the account's id, in braces as a mention has it."""
    if account is None or not (account.account_id or account.uuid):
        return pulls.User("ghost")
    login = f"{{{account.account_id}}}" if account.account_id else account.uuid
    return pulls.User(login or "", is_bot=account.type != "user")


class CloudBranch(Struct):
    name: str


class CloudRepository(Struct):
    full_name: RepoName
    uuid: str = ""
    is_private: bool = True
    mainbranch: CloudBranch | None = None


class Hash(Struct):
    hash: CommitId


class CloudPullSide(Struct):
    branch: CloudBranch
    commit: Hash | None = None
    repository: CloudRepository | None = None  # Null once a fork is deleted.


class CloudPull(Struct):
    id: Number
    title: str
    state: str
    source: CloudPullSide
    destination: CloudPullSide
    created_on: datetime
    updated_on: datetime
    description: str | None = None
    author: CloudUser | None = None
    draft: bool = False
    comment_count: int | None = None

    @property
    def head(self) -> str:
        """The first twelve characters of the commit id, which is all that Bitbucket sends."""
        return self.source.commit.hash if self.source.commit else ""

    def to_pull(self, repo: pulls.RepoRef, repo_details: RepoDetails) -> pulls.Pull:
        target, source = self.destination.repository, self.source.repository
        ref = pulls.PullRef(pulls.RepoRef(repo.site, target.full_name if target else repo.name), self.id)
        return pulls.Pull(
            ref=ref,
            url=pull_page_url(ref),
            title=self.title,
            body=self.description or "",
            author=to_user(self.author),
            is_open=self.state == "OPEN",
            is_draft=self.draft,
            labels=(),
            head=self.head,
            head_branch=self.source.branch.name,
            base_branch=self.destination.branch.name,
            base=self.destination.commit.hash if self.destination.commit else None,
            default_branch=repo_details.default_branch,
            from_fork=source is None or source.full_name != ref.repo.name,
            is_private=repo_details.is_private,
            comment_count=self.comment_count,
        )


class Content(Struct):
    raw: str | None = None


class Parent(Struct):
    id: int


class Inline(Struct):
    path: str
    to: int | None = None
    start_to: int | None = None
    outdated: bool | None = False

    def place(self, thread: int) -> ThreadPosition:
        line, start = (None, None) if self.outdated else (self.to, self.start_to)
        return ThreadPosition(first_comment_id=str(thread), path=self.path, line=line, start_line=start)


class Resolution(Struct):
    user: CloudUser | None = None


class CloudComment(Struct):
    id: int
    content: Content
    created_on: datetime
    updated_on: datetime | None = None
    user: CloudUser | None = None
    parent: Parent | None = None
    inline: Inline | None = None
    resolution: Resolution | None = None
    deleted: bool = False
    pending: bool = False

    @property
    def resolved_by(self) -> pulls.User | None:
        return to_user(self.resolution.user) if self.resolution else None

    def to_comment(self, ref: pulls.PullRef, *, inline: bool) -> pulls.Comment:
        url = f"{pull_page_url(ref)}#comment-{self.id}"
        return pulls.Comment(str(self.id), to_user(self.user), self.content.raw or "", url, inline)


def pull_page_url(ref: pulls.PullRef) -> str:
    return f"{ref.repo}/pull-requests/{ref.number}"
