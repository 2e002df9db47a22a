"""The JSON that GitLab sends. Only the fields that we read are named."""

import re
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from nitless.core import pulls
from nitless.core.events import ThreadPosition, Topic
from nitless.forges.comment_events import EDIT_GRACE_SECONDS
from nitless.forges.field_types import CommitId, Number
from nitless.forges.threaded.base import RepoDetails
from nitless.forges.threaded.notes import Note

_SEGMENT = r"(?!\.\.?(?:[/!]|\Z))[\w.-]+"
ProjectPath = Annotated[str, Meta(pattern=rf"\A{_SEGMENT}(?:/{_SEGMENT})+\Z")]
DiscussionId = Annotated[str, Meta(pattern=r"\A[\w-]+\Z")]

# Only the reply about a user has a `bot` field, so go by the names that GitLab gives to tokens and service accounts.
_BOT = re.compile(r"(?:project|group)_\d+_bot\w*|service_account_\w+")


class GitLabUser(Struct):
    username: str
    id: int = 0


def to_user(user: GitLabUser | None) -> pulls.User:
    return pulls.User(user.username, bool(_BOT.fullmatch(user.username))) if user else pulls.User("ghost")


class GitLabProject(Struct):
    path_with_namespace: ProjectPath
    id: int | None = None
    default_branch: str | None = None
    visibility: str | None = None  # Left out for a visitor, who sees only public projects.
    resolve_outdated_diff_discussions: bool | None = None
    issues_access_level: str | None = None


class DiffRefs(Struct):
    base_sha: CommitId | None = None
    start_sha: CommitId | None = None
    head_sha: CommitId | None = None


class GitLabPipeline(Struct):
    id: int
    sha: str = ""
    ref: str = ""

    @property
    def is_on_merged_result(self) -> bool:
        return self.ref.startswith("refs/merge-requests/") and not self.ref.endswith("/head")


class _References(Struct):
    full: Annotated[str, Meta(pattern=rf"\A{_SEGMENT}(?:/{_SEGMENT})+!\d+\Z")]


class GitLabIssue(Struct, kw_only=True):
    iid: Number
    title: str
    state: str
    web_url: str
    created_at: datetime
    description: str | None = None
    author: GitLabUser | None = None
    labels: list[str] = []
    confidential: bool | None = False

    def to_issue(self) -> pulls.Issue:
        author, is_open = to_user(self.author), self.state == "opened"
        return pulls.Issue(self.title, self.description or "", self.web_url, author, is_open, tuple(self.labels))


class MergeRequest(GitLabIssue, kw_only=True):
    source_branch: str
    target_branch: str
    source_project_id: int | None
    target_project_id: int
    updated_at: datetime
    sha: CommitId | None = None
    draft: bool = False
    user_notes_count: int | None = None
    references: _References | None = None
    diff_refs: DiffRefs | None = None  # Not in lists, and null until GitLab has worked out the diff.
    head_pipeline: GitLabPipeline | None = None

    def to_pull(self, repo: pulls.RepoRef, repo_details: RepoDetails) -> pulls.Pull:
        name = self.references.full.partition("!")[0] if self.references else repo.name
        return pulls.Pull(
            ref=pulls.PullRef(pulls.RepoRef(repo.site, name), self.iid),
            url=self.web_url,
            title=self.title,
            body=self.description or "",
            author=to_user(self.author),
            is_open=self.state == "opened",
            is_draft=self.draft,
            labels=tuple(self.labels),
            head=self.sha or "",
            head_branch=self.source_branch,
            base_branch=self.target_branch,
            base=self.diff_refs.base_sha if self.diff_refs else None,
            default_branch=repo_details.default_branch,
            from_fork=self.source_project_id != self.target_project_id,
            is_private=repo_details.is_private,
            comment_count=self.user_notes_count,
        )


class _Line(Struct):
    new_line: int | None = None


class _Range(Struct):
    start: _Line | None = None


class Position(Struct):
    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    head_sha: str | None = None
    line_range: _Range | None = None

    def place(self, discussion: str) -> ThreadPosition:
        start = self.line_range.start.new_line if self.line_range and self.line_range.start else None
        return ThreadPosition(
            first_comment_id=discussion,
            path=self.new_path or self.old_path or "",
            line=self.new_line,
            start_line=start if start and self.new_line and start < self.new_line else None,
        )


class AnyNote(Struct, kw_only=True):
    """What the API and a webhook say alike."""

    id: int
    system: bool = False
    internal: bool | None = False
    confidential: bool | None = False
    position: Position | None = None

    @property
    def is_public(self) -> bool:
        """We answer where everyone can read, so we do not read what only members may."""
        return not (self.system or self.internal or self.confidential)


class GitLabNote(AnyNote, kw_only=True):
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    author: GitLabUser | None = None
    resolved: bool | None = False
    resolved_by: GitLabUser | None = None

    def to_comment(self, page: str, *, inline: bool = False) -> pulls.Comment:
        url = f"{page}#note_{self.id}"
        is_edited = (self.updated_at - self.created_at).total_seconds() > EDIT_GRACE_SECONDS
        return pulls.Comment(str(self.id), to_user(self.author), self.body or "", url, inline, is_edited)

    def to_note(self, page: str, place: ThreadPosition | None = None) -> Note:
        comment, created, updated = self.to_comment(page, inline=bool(place)), self.created_at, self.updated_at
        return Note(comment=comment, thread="", created=created.timestamp(), updated=updated.timestamp(), place=place)


class Discussion(Struct):
    id: DiscussionId
    notes: Annotated[list[GitLabNote], Meta(min_length=1)]


def topic_page_url(ref: pulls.PullRef, collection: str = "merge_requests") -> str:
    return f"{ref.repo}/-/{collection}/{ref.number}"


def collection_of(topic: Topic) -> str:
    return "merge_requests" if topic.is_pull else "issues"
