"""GitLab's webhooks. Those about confidential issues and internal notes have other names, and are not acted on."""

import base64
import hmac
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nitless.core import events
from nitless.core.errors import Rejected
from nitless.core.pulls import Comment, RepoRef
from nitless.forges.gitlab import payloads, wire
from nitless.forges.webhooks import ParsedBody, TopicAndActor, WebhookParser, header, read

SIGNING_PREFIX = "whsec_"


class GitLabHooks(WebhookParser):
    """The parser for GitLab's webhooks."""

    EVENT_HEADERS = ("x-gitlab-event",)
    DELIVERY_HEADERS = ("webhook-id", "idempotency-key")

    def verify(self, headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        """A secret token arrives as it is. A signing token signs the body."""
        if secret.startswith(SIGNING_PREFIX) and (signatures := header(headers, "webhook-signature")):
            return _is_among(_signature(headers, body, secret), signatures.split())
        return _is_among(secret, [header(headers, "x-gitlab-token")])

    def _parse_body(self, name: str, body: bytes) -> ParsedBody:
        project = read(body, payloads.Envelope).project
        found: Iterable[events.Event | None] = ()
        if name in ("Merge Request Hook", "Issue Hook"):
            payload, is_pull = read(body, payloads.UpdateHook), name != "Issue Hook"
            found = self._updated(payload, is_pull=is_pull)
            if is_pull and _is_about_threads(payload, body):
                found = [events.ThreadChanged(**self._about(payload, payload.object_attributes, is_pull=True))]
        elif name == "Emoji Hook":
            emoji = read(body, payloads.EmojiHook)
            if emoji.merge_request and emoji.note and emoji.object_attributes.name.startswith("thumbsdown"):
                found = [events.ThreadChanged(**self._about(emoji, emoji.merge_request, is_pull=True))]
        elif name == "Note Hook":
            found = [self._note_event(read(body, payloads.NoteHook))]
        elif name == "Pipeline Hook":
            pipeline = read(body, payloads.PipelineHook)
            found = [self._ci_start(pipeline), self._ci_failure(pipeline)]
        repo_id = project.id if project else None
        return ParsedBody(name, found, project.path_with_namespace if project else None, repo_id)

    def _about(self, payload: payloads.HookPayload, item: payloads.HookTopic, *, is_pull: bool) -> TopicAndActor:
        repo = RepoRef(self.site, payload.project.path_with_namespace)
        topic = events.Topic(repo=repo, number=item.iid, is_pull=is_pull, title=item.title, url=item.url)
        return {"topic": topic, "actor": wire.to_user(payload.user)}

    def _updated(self, payload: payloads.UpdateHook, *, is_pull: bool) -> Iterator[events.Event]:
        """One form or one comment can change the people, the labels and more at once."""
        item, changes = payload.object_attributes, payload.changes or payloads.FieldChanges()
        about, body = self._about(payload, item, is_pull=is_pull), item.description or ""
        head = item.last_commit.id if item.last_commit else ""
        match is_pull, item.action:
            case False, "open":  # Also when someone moves or clones another's issue.
                yield events.IssueOpened(**about, body=body if item.author_id == payload.user.id else "")
            case False, "close":
                yield events.IssueClosed(**about)
            case True, "open":
                yield events.PullOpened(**about, head=head, body=body)
            case True, "reopen":
                yield events.PullReopened(**about, head=head)
            case True, "close" | "merge":
                yield events.PullClosed(**about, merged=item.action == "merge")
            case True, "approved" | "approval":
                yield events.ReviewSubmitted(**about, review_id=None, verdict="approve", url=item.url)
            case True, "update" if item.oldrev or changes.target_branch:
                yield events.PullPushed(**about, head=head)
            case True, "update" if changes.draft and not changes.draft.current:
                yield events.PullReady(**about, head=head)
        if item.action == "open":  # The first reviewers and assignees get no webhook of their own.
            yield from _reviewers_changed(about, [], payload.reviewers or [])
            yield from _assigned(about, body, [], payload.assignees or [])
        elif item.action == "update" and not item.oldrev:  # A push can list old people and labels as new.
            yield from _changed(about, body, head, changes)

    def _note_event(self, payload: payloads.NoteHook) -> events.Event | None:
        note, item = payload.object_attributes, payload.merge_request or payload.issue
        if item is None or not note.is_public:
            return None
        about, thread = self._about(payload, item, is_pull=payload.merge_request is not None), None
        if note.position and note.position.new_path:
            if not note.discussion_id:
                raise Rejected("The webhook names no discussion for its inline note.")
            thread = note.position.place(note.discussion_id)
        page = wire.topic_page_url(about["topic"].pull, wire.collection_of(about["topic"]))
        comment = Comment(str(note.id), about["actor"], note.note, f"{page}#note_{note.id}", inline=thread is not None)
        is_new = note.action == "create"
        # Someone else edited it, but the payload's user is still the author.
        if not is_new and note.updated_by_id not in (None, note.author_id):
            about["actor"] = wire.to_user(None)
        return events.Commented(**about, comment=comment, action="created" if is_new else "edited", thread=thread)

    def _ci_start(self, payload: payloads.PipelineHook) -> events.CiStarted | None:
        """Both states count, since a pending pipeline may not be its merge request's newest one yet."""
        run, pull = payload.object_attributes, payload.merge_request
        if run.status not in ("pending", "running") or run.source == "external":  # A status creates an external one.
            return None
        repo, step = RepoRef(self.site, payload.project.path_with_namespace), f"{run.id} {run.status}"
        return events.CiStarted(repo=repo, commit=run.sha, step=step, pulls=(pull.iid,) if pull else ())

    def _ci_failure(self, payload: payloads.PipelineHook) -> events.CiFailed | None:
        """A status of ours can fail a pipeline too, but is not among its jobs."""
        run, pull = payload.object_attributes, payload.merge_request
        failed = [job.name for job in payload.builds if job.status == "failed" and not job.allow_failure]
        if run.status != "failed" or not failed:
            return None
        repo = RepoRef(self.site, payload.project.path_with_namespace)
        return events.CiFailed(
            repo=repo,
            actor=wire.to_user(payload.user),
            name=", ".join(failed),
            commit=run.sha,
            branch=pull.source_branch if pull else run.ref,
            url=f"{repo}/-/pipelines/{run.id}",
            pulls=(pull.iid,) if pull else (),
        )


def _is_about_threads(payload: payloads.UpdateHook, body: bytes) -> bool:
    """When the last open thread is resolved, GitLab sends an update in which nothing else has changed."""
    item, changed = payload.object_attributes, set(read(body, payloads.ChangedNames).changes or ())
    return item.action == "update" and not item.oldrev and changed <= {"updated_at", "blocking_discussions_resolved"}


def _signature(headers: Mapping[str, str], body: bytes, secret: str) -> str:
    """Empty if the secret holds no key."""
    try:
        key = base64.b64decode(secret.removeprefix(SIGNING_PREFIX))
    except ValueError:
        return ""
    signed = f"{header(headers, 'webhook-id')}.{header(headers, 'webhook-timestamp')}."
    digest = hmac.digest(key, signed.encode(errors="replace") + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}" if key else ""


def _is_among(expected: str, given: Sequence[str]) -> bool:
    return bool(expected) and any(
        hmac.compare_digest(expected.encode(), each.encode(errors="replace")) for each in given
    )


def _changed(about: TopicAndActor, body: str, head: str, changes: payloads.FieldChanges) -> Iterator[events.Event]:
    if isinstance(changes.reviewers, tuple):
        yield from _reviewers_changed(about, *changes.reviewers)
    elif changes.reviewers:
        yield from _reviewers_changed(about, changes.reviewers.previous, changes.reviewers.current)
    if changes.assignees:
        yield from _assigned(about, body, changes.assignees.previous, changes.assignees.current)
    if changes.labels:
        before = dict.fromkeys(label.title for label in changes.labels.previous)
        after = dict.fromkeys(label.title for label in changes.labels.current)
        added = tuple(title for title in after if title not in before)
        removed = tuple(title for title in before if title not in after)
        yield events.Labelled(**about, added=added, removed=removed, head=head or None)


def _reviewers_changed(
    about: TopicAndActor, before: Sequence[payloads.HookReviewer], after: Sequence[payloads.HookReviewer]
) -> Iterator[events.Event]:
    states = {reviewer.username: reviewer.state for reviewer in before}
    for reviewer in after:
        if reviewer.state == "requested_changes" and states.get(reviewer.username) != "requested_changes":
            yield events.ReviewSubmitted(**about, review_id=None, verdict="request_changes", url=about["topic"].url)
        elif reviewer.re_requested or reviewer.username not in states:
            yield events.ReviewRequested(**about, reviewer=wire.to_user(reviewer))


def _assigned(
    about: TopicAndActor, body: str, before: Sequence[wire.GitLabUser], after: Sequence[wire.GitLabUser]
) -> Iterator[events.Assigned]:
    earlier = {user.username for user in before}
    if added := tuple(wire.to_user(user) for user in after if user.username not in earlier):
        yield events.Assigned(**about, assignees=added, body=body)


hooks = GitLabHooks
