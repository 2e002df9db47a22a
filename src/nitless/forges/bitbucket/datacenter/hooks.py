"""Bitbucket Data Center's webhooks. They do not say where a comment stands, and there are none about builds."""

from collections.abc import Iterator

from msgspec import Struct

from nitless.core import events
from nitless.forges.bitbucket.datacenter import wire
from nitless.forges.webhooks import CommentAction, ParsedBody, TopicAndActor, WebhookParser, read

COMMENT_ACTIONS: dict[str, CommentAction] = {
    "pr:comment:added": "created",
    "pr:comment:edited": "edited",
    "pr:comment:deleted": "deleted",
}


class _Envelope(Struct, rename="camel"):
    repository: wire.DataCenterRepository | None = None
    pull_request: wire.DataCenterPull | None = None


class _Payload(Struct, rename="camel"):
    pull_request: wire.DataCenterPull
    actor: wire.DataCenterUser | None = None
    comment: wire.DataCenterComment | None = None
    previous_target: wire.DataCenterBranch | None = None
    previous_draft: bool = False
    added_reviewers: list[wire.DataCenterUser] = []


class DataCenterHooks(WebhookParser):
    """The parser for Bitbucket Data Center's webhooks."""

    EVENT_HEADERS = ("x-event-key",)
    DELIVERY_HEADERS = ("x-request-id",)

    def _parse_body(self, name: str, body: bytes) -> ParsedBody:
        envelope = read(body, _Envelope)
        repo = envelope.pull_request.to_ref.repository if envelope.pull_request else envelope.repository
        found = self._on_pull(name, read(body, _Payload)) if name.startswith("pr:") else ()
        return ParsedBody(name, found, repo.name if repo else None, repo.id if repo else None)

    def _on_pull(self, name: str, payload: _Payload) -> Iterator[events.Event]:
        pull, ref = payload.pull_request, payload.pull_request.ref(self.site)
        topic = events.Topic(
            repo=ref.repo, number=ref.number, is_pull=True, title=pull.title, url=wire.pull_page_url(ref)
        )
        about: TopicAndActor = {"topic": topic, "actor": wire.to_user(payload.actor)}
        head, target = pull.from_ref.latest_commit, payload.previous_target
        if name in COMMENT_ACTIONS and (comment := payload.comment) and comment.state != "PENDING":
            yield events.Commented(**about, comment=comment.to_comment(ref, inline=False), action=COMMENT_ACTIONS[name])
        match name.removeprefix("pr:"):
            case "opened":  # Also when it is reopened, perhaps by someone else.
                is_own = pull.author is not None and wire.to_user(pull.author.user) == about["actor"]
                yield events.PullOpened(**about, head=head, body=(is_own and pull.description) or "")
            case "from_ref_updated":
                yield events.PullPushed(**about, head=head)
            case "modified" if target and target.display_id != pull.to_ref.display_id:
                yield events.PullPushed(**about, head=head)
            case "modified" if payload.previous_draft and not pull.draft:
                yield events.PullReady(**about, head=head)
            case "merged" | "declined" | "deleted":
                yield events.PullClosed(**about, merged=pull.state == "MERGED")
            case "reviewer:updated":
                for reviewer in payload.added_reviewers:
                    yield events.ReviewRequested(**about, reviewer=wire.to_user(reviewer))
            case "reviewer:approved":
                yield events.ReviewSubmitted(**about, review_id=None, verdict="approve", url=topic.url)
            case "reviewer:needs_work" | "reviewer:changes_requested":
                yield events.ReviewSubmitted(**about, review_id=None, verdict="request_changes", url=topic.url)
