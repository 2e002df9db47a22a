"""Read how people with write access answered our findings on recent pull requests."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules
from nitless.core.pulls import Comment, Pull, PullRef, RepoRef, Thread, User
from nitless.forges.protocols import Forge
from nitless.policy.access import RepoAccess
from nitless.publish.dismissals import is_rejection
from nitless.publish.marker_formats import StoredFinding
from nitless.publish.markers import Markers, has_marker

PULLS_PER_BATCH = 4


class FindingFeedback(Struct, frozen=True, kw_only=True):
    """A posted finding and how people responded. Only responses from trigger users count."""

    finding: Finding
    url: str
    replies: tuple[str, ...]
    rejected: bool
    resolved: bool
    fixed: bool


class FeedbackReader:
    """A reader of feedback on posted findings, also those that another login (such as the Action's) posted."""

    def __init__(self, forge: Forge, repo: RepoRef, settings: Settings) -> None:
        self._forge, self._access = forge, RepoAccess(forge, repo, settings.allowed_users)
        self._ignored = IgnoreRules(settings.ignore)

    async def on_pulls(self, pulls: Sequence[Pull], progress: Callable[[str], None]) -> list[FindingFeedback]:
        found: list[FindingFeedback] = []
        for start in range(0, len(pulls), PULLS_PER_BATCH):
            progress(f"Reading pull requests: {start} of {len(pulls)}")
            batch = pulls[start : start + PULLS_PER_BATCH]
            for feedback in await asyncio.gather(*(self._on_pull(pull.ref) for pull in batch)):
                found += feedback
        return found

    async def _on_pull(self, ref: PullRef) -> list[FindingFeedback]:
        reviews, comments = await asyncio.gather(self._forge.reviews(ref), self._forge.comments(ref))
        threads = []
        for poster in dict.fromkeys(review.author for review in reviews if has_marker(review.body)):
            if await self._is_trusted_poster(poster):
                threads += await self._forge.threads(ref, reviews, by=poster)
        for comment in comments:
            if _stored_finding(ref, comment) and await self._is_trusted_poster(comment.author):
                threads.append(
                    Thread(comment.id, comment, disliked_by=tuple(await self._forge.dislikers(ref, comment)))
                )
        return [feedback for thread in threads if (feedback := await self._feedback_in(ref, thread))]

    async def _feedback_in(self, ref: PullRef, thread: Thread) -> FindingFeedback | None:
        stored = _stored_finding(ref, thread.first)
        if not stored or stored.source != "model" or self._ignored(stored.file):
            return None
        replies = [r.body for r in thread.replies if not has_marker(r.body) and await self._is_trigger_user(r.author)]
        disliked = any([await self._is_trigger_user(user) for user in thread.disliked_by])
        resolved = thread.resolved_by is not None and await self._is_trigger_user(thread.resolved_by)
        if not (replies or disliked or resolved or stored.fixed):
            return None
        return FindingFeedback(
            finding=stored.finding,
            url=thread.first.url,
            replies=tuple(replies),
            rejected=disliked or any(map(is_rejection, replies)),
            resolved=resolved,
            fixed=stored.fixed,
        )

    async def _is_trusted_poster(self, user: User) -> bool:
        """Anyone can copy a marker, so only those from bots, ourselves and writers count as findings."""
        return user.is_bot or user == await self._forge.me() or await self._access.can_write(user.login)

    async def _is_trigger_user(self, user: User) -> bool:
        return not user.is_bot and await self._access.is_trigger_user(user.login)


def _stored_finding(ref: PullRef, comment: Comment) -> StoredFinding | None:
    """The signature is not checked, since a terminal lacks the key. Callers check the comment's author instead."""
    marker = Markers((), ref, html=True).read("finding", StoredFinding, comment.body)
    return marker.content if marker else None
