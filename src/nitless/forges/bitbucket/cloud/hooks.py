"""Bitbucket Cloud's webhooks."""

from typing import Annotated

from msgspec import Meta, Struct

from nitless.core import events
from nitless.core.pulls import RepoRef
from nitless.forges.base import CHECK_NAME
from nitless.forges.bitbucket.cloud import wire
from nitless.forges.webhooks import CommentAction, ParsedBody, TopicAndActor, WebhookParser, read

COMMENT_ACTIONS: dict[str, CommentAction] = {
    "pullrequest:comment_created": "created",
    "pullrequest:comment_updated": "edited",
    "pullrequest:comment_deleted": "deleted",
}


class _Envelope(Struct):
    repository: wire.CloudRepository | None = None


class _Payload(Struct):
    repository: wire.CloudRepository
    pullrequest: wire.CloudPull
    actor: wire.CloudUser | None = None
    comment: wire.CloudComment | None = None


class _CommitLink(Struct):
    href: Annotated[str, Meta(pattern=r"/[0-9a-f]{7,64}\Z")]


class _StatusLinks(Struct):
    commit: _CommitLink


class _Status(Struct):
    key: str
    state: str
    links: _StatusLinks  # The only documented place that names its commit.
    name: str | None = None
    url: str | None = None
    refname: str | None = None


class _Built(Struct):
    repository: wire.CloudRepository
    commit_status: _Status
    actor: wire.CloudUser | None = None


class CloudHooks(WebhookParser):
    """The parser for Bitbucket Cloud's webhooks."""

    EVENT_HEADERS = ("x-event-key",)
    DELIVERY_HEADERS = ("x-request-uuid",)

    def _parse_body(self, name: str, body: bytes) -> ParsedBody:
        repo = read(body, _Envelope).repository
        event: events.Event | None = None
        if name.startswith("pullrequest:"):
            event = self._on_pull(name, read(body, _Payload))
        elif name in ("repo:commit_status_created", "repo:commit_status_updated"):
            event = self._ci_failure(read(body, _Built))
        return ParsedBody(name, [event], repo.full_name if repo else None, repo.uuid if repo else None)

    def _on_pull(self, name: str, payload: _Payload) -> events.Event | None:
        pull, repo = payload.pullrequest, RepoRef(self.site, payload.repository.full_name)
        url = f"{repo}/pull-requests/{pull.id}"
        topic = events.Topic(repo=repo, number=pull.id, is_pull=True, title=pull.title, url=url)
        about: TopicAndActor = {"topic": topic, "actor": wire.to_user(payload.actor)}
        if name in COMMENT_ACTIONS and (comment := payload.comment) and not comment.pending:
            place = comment.inline.place((comment.parent or comment).id) if comment.inline else None
            parsed = comment.to_comment(topic.pull, inline=place is not None)
            return events.Commented(**about, comment=parsed, action=COMMENT_ACTIONS[name], thread=place)
        match name.removeprefix("pullrequest:"):
            case "created":
                return events.PullOpened(**about, head=pull.head, body=pull.description or "")
            case "push":
                return events.PullPushed(**about, head=pull.head)
            case "updated" if pull.state == "OPEN":
                # A push and a new title look the same, so the actor cannot be taken for the pusher.
                return events.PullNoticed(topic=topic, head=pull.head)
            case "fulfilled" | "rejected":
                return events.PullClosed(**about, merged=pull.state == "MERGED")
            case "comment_resolved" | "comment_reopened":
                return events.ThreadChanged(**about)
            case "approved":
                return events.ReviewSubmitted(**about, review_id=None, verdict="approve", url=url)
            case "changes_request_created":
                return events.ReviewSubmitted(**about, review_id=None, verdict="request_changes", url=url)
        return None

    def _ci_failure(self, payload: _Built) -> events.CiFailed | None:
        status = payload.commit_status
        if status.state != "FAILED" or status.key == CHECK_NAME:
            return None
        return events.CiFailed(
            repo=RepoRef(self.site, payload.repository.full_name),
            actor=wire.to_user(payload.actor),
            name=status.name or status.key,
            commit=status.links.commit.href.rpartition("/")[2],
            branch=status.refname or "",
            url=status.url or "",
        )
