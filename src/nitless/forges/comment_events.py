"""Tell a comment that was read from a forge as its webhook would have told it."""

from msgspec.structs import replace

from nitless.core.events import Commented, ThreadPosition, Topic
from nitless.core.pulls import Capabilities, Comment

SAME_MOMENT = 1  # A forge may save a new text in two steps.


def as_event(
    abilities: Capabilities,
    topic: Topic,
    comment: Comment,
    place: ThreadPosition | None,
    written: float,
    changed: float,
) -> tuple[float, Commented]:
    """With its time. Others may edit a person's comment, so one that has changed does not pass for their words."""
    comment = replace(comment, inline=place is not None and abilities.names_threads)
    event = Commented(topic=topic, actor=comment.author, comment=comment, thread=place)
    return (changed, replace(event, action="altered")) if changed > written + SAME_MOMENT else (written, event)
