"""Merge the two passes of a deep review where they describe one defect in different words."""

from collections.abc import Collection

from msgspec.structs import replace

from nitless.core.errors import ModelError
from nitless.core.finding import Finding
from nitless.core.text import clip
from nitless.llm.messages import Message, ModelRequest
from nitless.review.engine.parse_answer import SCHEMA, read_rulings
from nitless.review.engine.prompt import Fence, prompt_text
from nitless.review.findings.filter import FilteredFindings
from nitless.review.findings.validate import drop
from nitless.review.input import ReviewInput

_NEARBY_LINES = 15
_MAX_COMPARED = 60


async def merge_passes(review: ReviewInput, filtered: FilteredFindings, second: Collection[str]) -> FilteredFindings:
    """Asks the model which nearby findings are duplicates. It is shown no code, and if it fails, all findings are kept.

    `second` holds the titles that only the second pass gave.
    """
    found = [finding for finding in filtered.new if finding.source == "model"][:_MAX_COMPARED] if second else []
    pairs = [
        (earlier, later)
        for index, later in enumerate(found)
        for earlier in found[:index]
        if (earlier.title in second) != (later.title in second) and _are_near(earlier, later)
    ]
    if not (pairs and review.model):
        return filtered
    listed = dict(enumerate((finding for finding in found if any(finding in pair for pair in pairs)), 1))
    listing = "\n\n".join(
        f"id {number}: {finding.place}: {finding.title}\n{clip(finding.failure_scenario, 600)}"
        for number, finding in listed.items()
    )
    fence = Fence()
    messages = (Message("system", prompt_text("merge")), Message("user", f"{fence.legend}\n\n{fence(listing)}"))
    try:
        rulings = await review.model.ask(ModelRequest(purpose="merge", messages=messages, schema=SCHEMA), read_rulings)
    except ModelError:
        return filtered
    # Only the less severe of a pair can go, so merging never lifts a block.
    repeated = {listed.get(ruling.id) for ruling in rulings if ruling.ruling == "duplicate"}
    repeated &= {later for _, later in pairs}
    dropped = [drop(finding, "duplicate") for finding in filtered.new if finding in repeated]
    kept = [finding for finding in filtered.new if finding not in repeated]
    return replace(filtered, new=kept, dropped=[*filtered.dropped, *dropped])


def _are_near(one: Finding, other: Finding) -> bool:
    """Whether the findings, or the changed lines that cause them, lie close together."""
    return any(
        a.file == b.file and abs(a.line - b.line) <= _NEARBY_LINES
        for a in (one, one.cause or one)
        for b in (other, other.cause or other)
    )
