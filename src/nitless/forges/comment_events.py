"""Turns a comment that was read from the API into the event that its webhook would have sent."""

from msgspec.structs import replace

from nitless.core.events import Commented, ThreadPosition, Topic
from nitless.core.pulls import Capabilities, Comment

EDIT_GRACE_SECONDS = 1  # A forge may save a new comment in two steps, which is not an edit.


def as_event(
    capabilities: Capabilities,
    topic: Topic,
    comment: Comment,
    place: ThreadPosition | None,
    written: float,
    changed: float,
) -> tuple[float, Commented]:
    """Gives the event and its time. An edited comment is marked `altered`, since anyone may have edited it."""
    comment = replace(comment, inline=place is not None and capabilities.names_threads)
    event = Commented(topic=topic, actor=comment.author, comment=comment, thread=place)
    return (changed, replace(event, action="altered")) if changed > written + EDIT_GRACE_SECONDS else (written, event)
