"""The JSON of GitLab's webhooks. Only the fields that we read are named."""

from typing import Generic, TypeVar

from msgspec import Struct

from nitless.forges.field_types import CommitId, Number
from nitless.forges.gitlab import wire

T = TypeVar("T")


class Envelope(Struct):
    project: wire.GitLabProject | None = None


class HookPayload(Struct, kw_only=True):
    project: wire.GitLabProject
    user: wire.GitLabUser


class LastCommit(Struct):
    id: CommitId


class HookTopic(Struct):
    iid: Number
    title: str = ""
    url: str = ""
    description: str | None = None
    author_id: int | None = None
    action: str = ""
    oldrev: str | None = None
    last_commit: LastCommit | None = None
    source_branch: str = ""


class FieldChange(Struct, Generic[T]):
    previous: T
    current: T


class HookLabel(Struct):
    title: str


class HookReviewer(wire.GitLabUser):
    state: str | None = None
    re_requested: bool | None = False


class FieldChanges(Struct):
    target_branch: object = None
    draft: FieldChange[bool | None] | None = None
    labels: FieldChange[list[HookLabel]] | None = None
    assignees: FieldChange[list[wire.GitLabUser]] | None = None
    reviewers: FieldChange[list[HookReviewer]] | tuple[list[HookReviewer], list[HookReviewer]] | None = None


class UpdateHook(HookPayload, kw_only=True):
    object_attributes: HookTopic
    changes: FieldChanges | None = None
    assignees: list[wire.GitLabUser] | None = None
    reviewers: list[HookReviewer] | None = None


class ChangedNames(Struct):
    changes: dict[str, object] | None = None


class HookEmoji(Struct):
    name: str


class EmojiHook(HookPayload, kw_only=True):
    object_attributes: HookEmoji
    merge_request: HookTopic | None = None
    note: object = None


class HookNote(wire.AnyNote, kw_only=True):
    note: str
    action: str = "create"
    discussion_id: wire.DiscussionId | None = None
    author_id: int | None = None
    updated_by_id: int | None = None


class NoteHook(HookPayload, kw_only=True):
    object_attributes: HookNote
    merge_request: HookTopic | None = None
    issue: HookTopic | None = None


class HookBuild(Struct):
    name: str
    status: str
    allow_failure: bool = False


class HookPipeline(Struct):
    id: int
    sha: CommitId
    status: str
    ref: str = ""
    source: str | None = None


class PipelineHook(Struct):
    project: wire.GitLabProject
    object_attributes: HookPipeline
    user: wire.GitLabUser | None = None
    merge_request: HookTopic | None = None
    builds: list[HookBuild] = []
