"""Read how people with write access answered our findings, and what they said in their own reviews."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from nitless.config.settings import Rule, Settings
from nitless.core.errors import UsageError
from nitless.core.events import ThreadPosition
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules
from nitless.core.pulls import Comment, PostedReview, Pull, PullRef, RepoRef, Thread, User
from nitless.forges.protocols import Forge
from nitless.learn.remembered import remembered_rule
from nitless.policy.access import RepoAccess
from nitless.policy.commands import Command, parse_comment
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

    @property
    def file(self) -> str:
        return self.finding.file


class ReviewComment(Struct, frozen=True, kw_only=True):
    """An inline comment that a trigger user made on someone else's change, with what trigger users replied."""

    file: str
    url: str
    code: str
    text: str
    replies: tuple[str, ...] = ()


class StatedRule(Struct, frozen=True):
    """A rule that a trigger user gave with `/nitless:remember`, in the comment at `url`."""

    rule: Rule
    url: str


Feedback = FindingFeedback | ReviewComment


class FeedbackReader:
    """A reader of feedback on posted findings, also those that another login (such as the Action's) posted."""

    def __init__(self, forge: Forge, repo: RepoRef, settings: Settings) -> None:
        self._forge, self._access = forge, RepoAccess(forge, repo, settings.allowed_users)
        self._ignored, self._settings = IgnoreRules(settings.ignore), settings

    async def on_pulls(self, pulls: Sequence[Pull], progress: Callable[[str], None]) -> list[Feedback | StatedRule]:
        found: list[Feedback | StatedRule] = []
        for start in range(0, len(pulls), PULLS_PER_BATCH):
            progress(f"Reading pull requests: {start} of {len(pulls)}")
            for feedback in await asyncio.gather(*map(self._on_pull, pulls[start : start + PULLS_PER_BATCH])):
                found += feedback
        return found

    async def _on_pull(self, pull: Pull) -> list[Feedback | StatedRule]:
        forge, ref = self._forge, pull.ref
        reviews, comments = await asyncio.gather(forge.reviews(ref), forge.comments(ref))
        inline = await forge.inline_comments(ref)
        # A terminal does not know the login that people mention, but our comments show it.
        bot = next((comment.author.login for comment in comments if has_marker(comment.body)), "nitless")
        return [
            *await self._on_findings(ref, reviews, comments),
            *await self._review_comments(pull, inline, bot),
            *await self._stated_rules([*comments, *(comment for comment, _ in inline)], bot),
        ]

    async def _review_comments(
        self, pull: Pull, inline: Sequence[tuple[Comment, ThreadPosition]], bot: str
    ) -> list[ReviewComment]:
        found: dict[str, ReviewComment] = {}
        openers: dict[str, Comment] = {}  # On GitLab a thread's id is not its first comment's.
        for comment, place in inline:
            opens_thread = openers.setdefault(place.first_comment_id, comment) is comment
            if self._ignored(place.path) or not await self._is_by_trigger_user(comment):
                continue
            if opening := found.get(place.first_comment_id):
                found[place.first_comment_id] = replace(opening, replies=(*opening.replies, comment.body))
            is_review = opens_thread and comment.author.login != pull.author.login
            if is_review and parse_comment(comment.body, bot) is None:
                code, text = place.diff_hunk, comment.body
                found[place.first_comment_id] = ReviewComment(file=place.path, url=comment.url, code=code, text=text)
        return list(found.values())

    async def _stated_rules(self, comments: Sequence[Comment], bot: str) -> list[StatedRule]:
        found = []
        for comment in comments:
            said = parse_comment(comment.body, bot)
            if isinstance(said, Command) and said.name == "remember" and await self._is_by_trigger_user(comment):
                with suppress(UsageError):  # An invalid rule was also refused when it was given.
                    found.append(StatedRule(remembered_rule(said.argument, self._settings), comment.url))
        return found

    async def _is_by_trigger_user(self, comment: Comment) -> bool:
        return not has_marker(comment.body) and await self._is_trigger_user(comment.author)

    async def _on_findings(
        self, ref: PullRef, reviews: Sequence[PostedReview], comments: Sequence[Comment]
    ) -> list[FindingFeedback]:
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
        replies = [r.body for r in thread.replies if await self._is_by_trigger_user(r)]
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
