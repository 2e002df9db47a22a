"""Our section of a pull request's description: the last review's summary and walkthrough, between two markers."""

import re

from nitless.core.history import ReviewedPatch
from nitless.publish.markdown import blocks
from nitless.publish.sanitise import prose
from nitless.publish.walkthrough import walkthrough_text

_START, _END = "nitless:1:description-start", "nitless:1:description-end"
# Only quoted lines may lie between the markers, so that the author's text is safe even if one marker is deleted.
_SECTION = re.compile(
    rf"^(?:<!-- |\[nitless\]: #){_START}(?: -->)?\r?\n(?>(?:>.*|[ \r]*)\n)*+(?:<!-- |\[nitless\]: #){_END}(?: -->)?",
    re.MULTILINE,
)
_MAX_WALKTHROUGH_CHARS = 8000


def with_section(body: str, reviewed: ReviewedPatch, *, html: bool) -> str:
    """The section is a quote: that sets it apart from the author's words, and no command in a quote counts."""
    text = blocks(
        f"**Summary by nitless**, at `{reviewed.head[:10]}`",
        prose(reviewed.summary),
        walkthrough_text(reviewed.walkthrough, _MAX_WALKTHROUGH_CHARS),
    )
    start, end = (f"<!-- {name} -->" if html else f"[nitless]: #{name}" for name in (_START, _END))
    section = blocks(start, "\n".join(f"> {row}".rstrip() for row in text.split("\n")), end)
    replaced, found = _SECTION.subn(lambda _: section, body, count=1)
    return replaced if found else blocks(body, section)


def without_section(body: str) -> str:
    """What the author wrote."""
    return _SECTION.sub("", body).strip()
