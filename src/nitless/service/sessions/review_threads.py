"""Find out which review thread a comment is in, and which comments a review holds."""

from msgspec import Struct

from nitless.core import events
from nitless.core.events import ThreadPosition
from nitless.core.pulls import Comment, PostedReview, User
from nitless.core.secrets import redact
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.policy.commands import is_bare_command
from nitless.policy.session_access import is_pleasantry, is_question_for_anyone
from nitless.policy.triggers import is_me
from nitless.publish.dismissals import is_rejection
from nitless.publish.markers import has_marker, visible_text
from nitless.publish.turn_taking import is_our_turn
from nitless.service.requests import parse_request

_MAX_HUNK_CHARS = 6000
_MAX_COMMENT_CHARS = 6000
_MAX_COMMENTS = 20
_RECENT_SECONDS = 120

PositionedComments = list[tuple[Comment, ThreadPosition]]


class ThreadContext(Struct, frozen=True):
    """A review thread's position, and the comments in it that come before the one being handled."""

    place: ThreadPosition
    earlier: tuple[Comment, ...]

    def is_under_our_finding(self, me: User) -> bool:
        return bool(self.earlier) and is_me(self.earlier[0].author, me) and has_marker(self.earlier[0].body)

    @property
    def text(self) -> str:
        place, shown = self.place, [*self.earlier[:1], *self.earlier[1:][-_MAX_COMMENTS:]]
        rows = [
            f"File: {place.path}" + (f", line {place.line}" if place.line else ""),
            place.diff_hunk[-_MAX_HUNK_CHARS:],
        ]
        rows += [f"{each.author.login} wrote:\n{clip(visible_text(each.body), _MAX_COMMENT_CHARS)}" for each in shown]
        return "\n\n".join(filter(None, rows))


def thread_of(comment_id: str, placed: PositionedComments) -> ThreadContext | None:
    for index, (comment, place) in enumerate(placed):
        if comment.id == comment_id:
            first = place.first_comment_id
            return ThreadContext(place, tuple(each for each, its in placed[:index] if its.first_comment_id == first))
    return None


async def find_thread(forge: Forge, event: events.Commented) -> ThreadContext | None:
    if not event.topic.is_pull or (event.thread is None and forge.capabilities.names_threads):
        return None
    found = thread_of(event.comment.id, await forge.inline_comments(event.topic.pull))
    return found or (ThreadContext(event.thread, ()) if event.thread else None)


async def addresses_us(comment: Comment, thread: ThreadContext | None, me: User) -> bool:
    if comment.author.is_bot or is_me(comment.author, me):
        return False
    if is_bare_command(comment.body) or await parse_request(comment.body, me.login) is not None:
        return True
    if not (thread and thread.is_under_our_finding(me)):
        return False
    return is_question_for_anyone(comment.body) and is_our_turn(comment, thread.earlier[1:])


def asks_nothing(text: str, thread: ThreadContext | None, me: User) -> bool:
    """A thank-you, or the dismissal of one of our findings."""
    return is_pleasantry(text) or (thread is not None and thread.is_under_our_finding(me) and is_rejection(text))


async def reviews_behind(forge: Forge, event: events.ReviewSubmitted, received_at: float) -> list[str]:
    """The ids of the event's review. If the forge sent none, return every recent review that matches."""
    if event.review_id or forge.capabilities.names_threads:
        return [event.review_id] if event.review_id else []

    def fits(review: PostedReview) -> bool:
        return (review.author.login, redact(review.body).strip()) == (event.actor.login, redact(event.body).strip())

    alike = list(filter(fits, await forge.reviews(event.topic.pull)))
    recent = [review for review in alike if review.submitted_at > received_at - _RECENT_SECONDS]
    return [review.id for review in recent or alike[-1:]]
