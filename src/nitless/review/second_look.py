"""One more call, which tries to refute each candidate. If it fails, they all stand."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from nitless.core.errors import InvalidReply, ModelError
from nitless.core.finding import Finding
from nitless.core.report import Dropped
from nitless.llm.messages import Reply
from nitless.review.conversation import Conversation
from nitless.review.intake import drop
from nitless.review.prompt import second_look_task
from nitless.review.reply import Ruling, read_answer, read_rulings


async def refute(
    conversation: Conversation, purpose: str, candidates: Sequence[Finding]
) -> tuple[dict[Finding, Dropped], str | None]:
    """The candidates that fall, and a notice if any went unverified."""
    task = second_look_task(candidates, conversation.fence)
    try:
        answer = await conversation.ask(purpose, task, partial(_read, candidates))
    except ModelError as error:
        return {}, f"The findings are unverified, because the second look failed: {error}"
    rulings = {ruling.id: ruling for ruling in answer}
    fallen: dict[Finding, Dropped] = {}
    for number, finding in enumerate(candidates, 1):
        ruling = rulings.get(number)
        has_original = len(fallen) < number - 1
        if ruling and (ruling.ruling == "refuted" or (ruling.ruling == "duplicate" and has_original)):
            fallen[finding] = drop(finding, ruling.ruling, ruling.reason)
    missed = set(range(1, len(candidates) + 1)) - rulings.keys()
    return fallen, "Some findings are unverified: the second look passed them over." if missed else None


def _read(candidates: Sequence[Finding], reply: Reply) -> Sequence[Ruling]:
    """Some models uphold a candidate by reporting it again."""
    try:
        return read_rulings(reply)
    except InvalidReply:
        with suppress(InvalidReply):
            again = {finding.title for finding in read_answer(reply).findings}
            if upheld := [Ruling(n, "stands") for n, finding in enumerate(candidates, 1) if finding.title in again]:
                return upheld
        raise
