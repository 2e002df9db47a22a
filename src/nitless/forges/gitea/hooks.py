"""The webhooks of Gitea and Forgejo."""

import re

from msgspec import Struct, field

from nitless.core import events
from nitless.core.report import Verdict
from nitless.forges.githublike import wire
from nitless.forges.githublike.hooks import GitHubLikeHooks, TopicPayload
from nitless.forges.webhooks import read

VERDICTS: dict[str, Verdict] = {
    "pull_request_comment": "comment",
    "pull_request_approved": "approve",
    "pull_request_rejected": "request_changes",
}
DRAFT_TITLE = re.compile(r"\s*(?:(?:wip|draft):|\[(?:wip|draft)\])", re.IGNORECASE)


class _Before(Struct):
    text: str = field(name="from", default="")


class _Changes(Struct):
    title: _Before | None = None
    ref: _Before | None = None
    added_labels: list[wire.LabelJson] | None = None
    removed_labels: list[wire.LabelJson] | None = None


class _Change(TopicPayload, kw_only=True):
    changes: _Changes | None = None


class _Review(Struct):
    content: str = ""


class _Reviewed(TopicPayload, kw_only=True):
    review: _Review


class GiteaHooks(GitHubLikeHooks):
    """The parser for Gitea's and Forgejo's webhooks."""

    EVENT_HEADERS = ("x-gitea-event", "x-forgejo-event")
    DELIVERY_HEADERS = ("x-gitea-delivery", "x-forgejo-delivery")
    SIGNATURE_HEADERS = ("x-gitea-signature", "x-forgejo-signature")
    SIGNATURE_PREFIX = ""

    def _own_event(self, name: str, action: str, body: bytes) -> events.Event | None:
        if name in VERDICTS and action == "reviewed":
            payload = read(body, _Reviewed)
            about, text = payload.about(self.site), payload.review.content
            return events.ReviewSubmitted(
                **about, review_id=None, verdict=VERDICTS[name], body=text, url=about["topic"].url
            )
        return self._changed(action, read(body, _Change)) if name in ("pull_request", "issues") else None

    def _changed(self, action: str, payload: _Change) -> events.Event | None:
        about, changes, item = payload.about(self.site), payload.changes or _Changes(), payload.item
        match action:
            case "label_updated" | "label_cleared":
                added = tuple(label.name for label in changes.added_labels or ())
                removed = tuple(label.name for label in changes.removed_labels or ())
                return events.Labelled(**about, added=added, removed=removed, head=payload.head)
            case "assigned":  # Gitea lists everyone, not only who was added.
                assignees = tuple(map(wire.to_user, item.assignees or ()))
                return events.Assigned(**about, assignees=assignees, body=item.body or "")
            case "edited" if payload.head and changes.ref:
                return events.PullPushed(**about, head=payload.head)
            case "edited" if payload.head and changes.title and not item.draft:
                # A draft is a title with a prefix, and a server may have prefixes of its own.
                if DRAFT_TITLE.match(changes.title.text) or changes.title.text.endswith(f" {item.title}"):
                    return events.PullReady(**about, head=payload.head)
        return None


hooks = GiteaHooks
