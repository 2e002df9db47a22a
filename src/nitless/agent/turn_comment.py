"""The text of the comment that ends a turn."""

from nitless.agent.state import TurnResult
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.sanitise import line, prose


def turn_text(result: TurnResult, model: str, forge: Forge) -> str:
    """Empty for a turn that has nothing to say."""
    max_chars = forge.capabilities.max_body // 2
    escaped = _prose_within(result.message, max_chars)
    opened = f"Opened {result.opened.url}" if result.opened else ""
    if not (escaped or result.notes or opened or result.attachment):
        return ""
    notes = (line(clip(note, 2000)) for note in (result.push_note, *result.notes))
    return blocks(
        escaped,
        *notes,
        opened,
        result.attachment,
        MarkdownStyle(forge.capabilities).byline(model if escaped else "no model"),
    )


def _prose_within(message: str, max_chars: int) -> str:
    """Escaping makes a text longer, so it is cut until the escaped form fits."""
    escaped = prose(message, formatted=True)
    while len(escaped) > max_chars:
        message = clip(message, int(len(message) * 0.9 * max_chars / len(escaped)))
        escaped = prose(message, formatted=True)
    return escaped
