"""The one comment of a turn."""

from contextlib import suppress

from nitless.agent.state import TurnState
from nitless.core.errors import NotFound
from nitless.core.events import Topic
from nitless.core.pulls import Comment
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.markers import Markers
from nitless.publish.sanitise import line, prose
from nitless.publish.writes import write_once


def turn_text(progress: TurnState, model: str, forge: Forge) -> str:
    """Empty for a turn that has nothing to say."""
    room = forge.abilities.max_body // 2
    said = _prose_within(progress.message, room)
    opened = f"Opened {progress.opened.url}" if progress.opened else ""
    if not (said or progress.notes or opened or progress.attachment):
        return ""
    notes = (line(clip(note, 2000)) for note in (progress.pushed, *progress.notes))
    return blocks(
        said, *notes, opened, progress.attachment, MarkdownStyle(forge.abilities).byline(model if said else "no model")
    )


def _prose_within(message: str, room: int) -> str:
    """Escaping makes a text longer, so it is cut until the escaped form fits."""
    said = prose(message, formatted=True)
    while len(said) > room:
        message = clip(message, int(len(message) * 0.9 * room / len(said)))
        said = prose(message, formatted=True)
    return said


async def post(forge: Forge, topic: Topic, thread: str | None, name: str, text: str) -> Comment:
    """Posts once for each `name`, in the review thread that begins with the comment `thread` if that still exists."""
    me = (await forge.me()).login.lower()
    marker = Markers([name], topic.pull, html=forge.abilities.html).write("reply", name)
    body = blocks(marker, text)

    async def ours() -> list[Comment]:
        inline = [comment for comment, _ in await forge.inline_comments(topic.pull)] if thread else []
        return [each for each in (*inline, *await forge.topic_comments(topic)) if each.author.login.lower() == me]

    async def write() -> Comment:
        if thread:
            with suppress(NotFound):
                return await forge.reply(topic.pull, thread, body)
        return await forge.post_on(topic, body)

    posted = next((comment for comment in await ours() if comment.body.startswith(marker)), None)
    return posted or await write_once(body, write, ours)
