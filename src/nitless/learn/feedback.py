"""Read how people with write access answered our findings on recent pull requests."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules
from nitless.core.pulls import Comment, Pull, PullRef, RepoRef, Thread, User
from nitless.forges.protocols import Forge
from nitless.policy.access import is_trigger_user
from nitless.publish.dismissals import is_rejection
from nitless.publish.marker_formats import StoredFinding
from nitless.publish.markers import Markers, has_marker

PULLS_AT_ONCE = 4


class FindingFeedback(Struct, frozen=True, kw_only=True):
    """A finding and its fate. Only people with write access are heard."""

    finding: Finding
    url: str
    replies: tuple[str, ...]
    rejected: bool
    resolved: bool
    fixed: bool


class FeedbackReader:
    """The findings may carry another login than the token's, as when a person runs this and the Action posted them."""

    def __init__(self, forge: Forge, repo: RepoRef, settings: Settings) -> None:
        self._forge, self._repo, self._allowed = forge, repo, settings.allowed_users
        self._ignored = IgnoreRules(settings.ignore)
        self._writers: dict[str, bool] = {}

    async def on_pulls(self, pulls: Sequence[Pull], progress: Callable[[str], None]) -> list[FindingFeedback]:
        found: list[FindingFeedback] = []
        for start in range(0, len(pulls), PULLS_AT_ONCE):
            progress(f"Reading pull requests: {start} of {len(pulls)}")
            batch = pulls[start : start + PULLS_AT_ONCE]
            for answered in await asyncio.gather(*(self._on_pull(pull.ref) for pull in batch)):
                found += answered
        return found

    async def _on_pull(self, ref: PullRef) -> list[FindingFeedback]:
        reviews, comments = await asyncio.gather(self._forge.reviews(ref), self._forge.comments(ref))
        threads = []
        for poster in dict.fromkeys(review.author for review in reviews if has_marker(review.body)):
            if await self._may_post(poster):
                threads += await self._forge.threads(ref, reviews, by=poster)
        for comment in comments:
            if _stored(ref, comment) and await self._may_post(comment.author):
                threads.append(
                    Thread(comment.id, comment, disliked_by=tuple(await self._forge.dislikers(ref, comment)))
                )
        return [answered for thread in threads if (answered := await self._answered(ref, thread))]

    async def _answered(self, ref: PullRef, thread: Thread) -> FindingFeedback | None:
        stored = _stored(ref, thread.first)
        if not stored or stored.source != "model" or self._ignored(stored.file):
            return None
        replies = [r.body for r in thread.replies if not has_marker(r.body) and await self._is_heard(r.author)]
        disliked = any([await self._is_heard(user) for user in thread.disliked_by])
        resolved = thread.resolved_by is not None and await self._is_heard(thread.resolved_by)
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

    async def _may_post(self, user: User) -> bool:
        """A stranger can copy a marker, and so put words in our mouth."""
        return user.is_bot or user == await self._forge.me() or await self._can_write(user.login)

    async def _is_heard(self, user: User) -> bool:
        if user.is_bot:
            return False
        return is_trigger_user(user.login, self._allowed, self._allowed is None and await self._can_write(user.login))

    async def _can_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = await self._forge.can_write(self._repo, login)
        return self._writers[login]


def _stored(ref: PullRef, comment: Comment) -> StoredFinding | None:
    """A person's terminal lacks the key that signed the marker, so its author vouches for it."""
    marked = Markers((), ref, html=True).read("finding", StoredFinding, comment.body)
    return marked.content if marked else None
