"""The JSON that Bitbucket Data Center sends. Only the fields that we read are named."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from nitless.core import pulls
from nitless.core.events import ThreadPosition
from nitless.forges.field_types import CommitId, Number
from nitless.forges.threaded.base import RepoDetails

Segment = Annotated[str, Meta(pattern=r"\A(?!\.\.?\Z)~?[\w.-]+\Z")]
Date = int | datetime  # Milliseconds, but some servers since 10.3 send a date as text.


def seconds(date: Date) -> float:
    return date / 1000 if isinstance(date, int) else date.timestamp()


class DataCenterUser(Struct, rename="camel"):
    name: str
    slug: str = ""
    display_name: str | None = None
    email_address: str | None = None
    active: bool = True


def to_user(user: DataCenterUser | None) -> pulls.User:
    """The token of a project or a repository has an account of its own, whose name no person's can have."""
    return pulls.User(user.name, user.name.startswith("access-token-user/")) if user else pulls.User("ghost")


class DataCenterProject(Struct):
    key: Segment
    public: bool = False


class DataCenterRepository(Struct):
    slug: Segment
    project: DataCenterProject
    id: int | None = None
    public: bool = False

    @property
    def name(self) -> str:
        return f"{self.project.key}/{self.slug}"


class DataCenterBranch(Struct, rename="camel"):
    display_id: str


class DataCenterPullSide(DataCenterBranch):
    repository: DataCenterRepository
    latest_commit: CommitId


class Participant(Struct):
    user: DataCenterUser | None = None


class DataCenterPull(Struct, rename="camel"):
    id: Number
    title: str
    state: str
    from_ref: DataCenterPullSide
    to_ref: DataCenterPullSide
    created_date: Date = 0
    updated_date: Date = 0
    author: Participant | None = None
    description: str | None = None
    draft: bool = False

    def ref(self, site: str) -> pulls.PullRef:
        return pulls.PullRef(pulls.RepoRef(site, self.to_ref.repository.name), self.id)

    def to_pull(self, site: str, repo_details: RepoDetails) -> pulls.Pull:
        repo = self.to_ref.repository
        return pulls.Pull(
            ref=self.ref(site),
            url=pull_page_url(self.ref(site)),
            title=self.title,
            body=self.description or "",
            author=to_user(self.author.user if self.author else None),
            is_open=self.state == "OPEN",
            is_draft=self.draft,
            labels=(),
            head=self.from_ref.latest_commit,
            head_branch=self.from_ref.display_id,
            base_branch=self.to_ref.display_id,
            base=self.to_ref.latest_commit,
            default_branch=repo_details.default_branch,
            from_fork=self.from_ref.repository.name != repo.name,
            is_private=not (repo.public or repo.project.public),
        )


class _Path(Struct):
    components: list[str] = []


class _Start(Struct, rename="camel"):
    start_line: int | None = None


class DataCenterAnchor(Struct, rename="camel"):
    path: str | _Path
    line: int | None = None
    file_type: str = "TO"
    diff_type: str = "EFFECTIVE"
    orphaned: bool = False
    multiline_marker: _Start | None = None

    def place(self, thread: int) -> ThreadPosition:
        is_current = self.file_type == "TO" and self.diff_type == "EFFECTIVE" and not self.orphaned
        return ThreadPosition(
            first_comment_id=str(thread),
            path=self.path if isinstance(self.path, str) else "/".join(self.path.components),
            line=self.line if is_current else None,
            start_line=self.multiline_marker.start_line if is_current and self.multiline_marker else None,
        )


class _Emoticon(Struct):
    shortcut: str = ""


class _Reaction(Struct):
    emoticon: _Emoticon | None = None
    users: list[DataCenterUser] = []


class _Properties(Struct):
    reactions: list[_Reaction] = []


class DataCenterComment(Struct, rename="camel"):
    id: int
    created_date: Date = 0
    updated_date: Date = 0
    version: int = 0
    text: str = ""
    state: str = "OPEN"
    author: DataCenterUser | None = None
    comments: list["DataCenterComment"] = []
    thread_resolved: bool = False
    thread_resolver: DataCenterUser | None = None
    properties: _Properties | None = None

    @property
    def resolved_by(self) -> pulls.User | None:
        return to_user(self.thread_resolver) if self.thread_resolved else None

    @property
    def disliked_by(self) -> tuple[pulls.User, ...]:
        for reaction in self.properties.reactions if self.properties else ():
            if reaction.emoticon and reaction.emoticon.shortcut == "thumbsdown":
                return tuple(map(to_user, reaction.users))
        return ()

    def with_replies(self) -> Iterator["DataCenterComment"]:
        waiting = [self]
        while waiting:
            comment = waiting.pop()
            yield comment
            waiting += comment.comments

    def to_comment(self, ref: pulls.PullRef, *, inline: bool) -> pulls.Comment:
        url = f"{pull_page_url(ref)}/overview?commentId={self.id}"
        return pulls.Comment(str(self.id), to_user(self.author), self.text, url, inline)


def path_of(repo: pulls.RepoRef) -> str:
    """A person's own repositories are in a project whose key is `~` and their name."""
    return "/projects/{}/repos/{}".format(*repo.name.split("/", 1))


def pull_page_url(ref: pulls.PullRef) -> str:
    return f"{ref.repo.site}{path_of(ref.repo)}/pull-requests/{ref.number}"
