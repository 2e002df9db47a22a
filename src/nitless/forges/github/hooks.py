"""GitHub's webhooks."""

from msgspec import Struct

from nitless.core import events
from nitless.forges.field_types import CommitId
from nitless.forges.github.threads import GitHubInlineComment
from nitless.forges.githublike import wire
from nitless.forges.githublike.hooks import COMMENT_ACTIONS, GitHubLikeHooks, TopicPayload
from nitless.forges.webhooks import read


class _Changes(Struct):
    base: object = None
    old_issue: object = None


class _Change(TopicPayload, kw_only=True):
    label: wire.LabelJson | None = None
    assignee: wire.UserJson | None = None
    changes: _Changes | None = None


class _Inline(TopicPayload, kw_only=True):
    comment: GitHubInlineComment


class _Reviewed(TopicPayload, kw_only=True):
    review: wire.ReviewJson


class _Group(Struct):
    head_sha: CommitId
    head_ref: str = ""
    base_ref: str = ""


class _Queued(Struct):
    repository: wire.RepositoryJson
    merge_group: _Group


class _Account(Struct):
    login: str = ""  # An enterprise has none.


class _Installation(Struct):
    account: _Account


class _Removal(Struct):
    installation: _Installation
    repositories_removed: list[wire.RepositoryJson] = []


class GitHubHooks(GitHubLikeHooks):
    """The parser for GitHub's webhooks."""

    EVENT_HEADERS = ("x-github-event",)
    DELIVERY_HEADERS = ("x-github-delivery",)
    SIGNATURE_HEADERS = ("x-hub-signature-256",)

    def _own_event(self, name: str, action: str, body: bytes) -> events.Event | None:
        match name, action:
            case "pull_request" | "issues", "labeled" | "unlabeled" | "assigned" | "edited" | "opened":
                return self._changed(action, read(body, _Change))
            case "pull_request_review_comment", _ if action in COMMENT_ACTIONS:
                inline = read(body, _Inline)
                return self._commented(inline, action, inline.comment.to_comment(inline=True), inline.comment.thread)
            case "pull_request_review", "submitted":
                reviewed = read(body, _Reviewed)
                review, about = reviewed.review.to_review(), reviewed.about(self.site)
                return events.ReviewSubmitted(
                    **about, review_id=review.id, verdict=review.verdict, body=review.body, url=review.url
                )
            case "pull_request_review_thread", "resolved" | "unresolved":
                return events.ThreadChanged(**read(body, TopicPayload).about(self.site))
            case "merge_group", "checks_requested":
                queued = read(body, _Queued)
                repo = self._repo(queued.repository.full_name)
                group = queued.merge_group
                number, branch = events.queued_pull(group.head_ref), group.base_ref.removeprefix("refs/heads/")
                return events.MergeQueued(repo=repo, commit=group.head_sha, number=number, base_branch=branch)
            case "installation", "deleted" | "suspend":
                return events.AccessRevoked(site=self.site, owner=read(body, _Removal).installation.account.login)
            case "installation_repositories", "removed":
                removal = read(body, _Removal)
                # With no repository named, the event would mean all of them.
                if repos := tuple(self._repo(repo.full_name) for repo in removal.repositories_removed):
                    return events.AccessRevoked(site=self.site, owner=removal.installation.account.login, repos=repos)
        return None

    def _changed(self, action: str, payload: _Change) -> events.Event | None:
        about, labels = payload.about(self.site), (payload.label.name,) if payload.label else ()
        match action:
            case "opened" if payload.changes and payload.changes.old_issue:  # Transferred: its text is no new request.
                return events.IssueOpened(**about)
            case "labeled":
                return events.Labelled(**about, added=labels, head=payload.head)
            case "unlabeled":
                return events.Labelled(**about, removed=labels, head=payload.head)
            case "assigned" if payload.assignee:
                assignees = (wire.to_user(payload.assignee),)
                return events.Assigned(**about, assignees=assignees, body=payload.item.body or "")
            case "edited" if payload.head and payload.changes and payload.changes.base:
                return events.PullPushed(**about, head=payload.head)
        return None


hooks = GitHubHooks
