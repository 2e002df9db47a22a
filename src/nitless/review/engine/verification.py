"""Verify findings: one more request for each part tries to refute the doubtful ones. If it fails, all are kept."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.errors import InvalidReply, ModelError
from nitless.core.finding import Finding, rank
from nitless.core.report import DroppedFinding
from nitless.core.text import count
from nitless.llm.messages import ModelReply
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import PROMPT_CUT, Ruling, read_answer, read_rulings
from nitless.review.engine.prompt import verification_message
from nitless.review.findings.filter import FilteredFindings
from nitless.review.findings.validate import drop
from nitless.review.input import ReviewInput


async def verify_findings(
    review: ReviewInput, filtered: FilteredFindings, conversations: Mapping[str, Conversation]
) -> FilteredFindings:
    """Each new finding goes back to the conversation that it came from, which holds its code."""
    doubtful: dict[Conversation, list[Finding]] = defaultdict(list)
    for finding in filtered.new:
        if needs_verifying(finding, review.settings) and finding.fingerprint in conversations:
            doubtful[conversations[finding.fingerprint]].append(finding)
    if not doubtful:
        return filtered
    review.progress(f"Verifying {count(sum(map(len, doubtful.values())), 'finding')}")
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_refute(conversation, candidates)) for conversation, candidates in doubtful.items()]
    results = [task.result() for task in tasks]
    rejected = {finding: dropped for refuted, _ in results for finding, dropped in refuted.items()}
    notices = [notice for _, notice in results if notice]
    kept = [finding for finding in filtered.new if finding not in rejected]
    return replace(filtered, new=kept, dropped=[*filtered.dropped, *rejected.values()], unverified=notices)


def needs_verifying(finding: Finding, settings: Settings) -> bool:
    """By default, only a finding that would block a merge is worth another request."""
    if finding.source != "model" or settings.verify is False:
        return False
    if settings.verify:
        return finding.confidence != "high" or rank(finding.severity) >= rank(settings.block_on)
    thresholds = (settings.fail_on, settings.block_on if settings.verdicts else None)
    return settings.effort != "quick" and any(finding.reaches(level) for level in thresholds if level)


async def _refute(
    conversation: Conversation, candidates: Sequence[Finding]
) -> tuple[dict[Finding, DroppedFinding], str | None]:
    """The candidates to drop, and a notice if any went unverified."""
    task = verification_message(candidates, conversation.fence)
    try:
        # Stored reports use the name "second look", so it must not change.
        answer = await conversation.ask("second look", task, partial(_read, candidates))
    except ModelError as error:
        return {}, f"The findings are unverified, because the request to verify them failed: {error}"
    rulings = {ruling.id: ruling for ruling in answer}
    rejected: dict[Finding, DroppedFinding] = {}
    any_stands = False  # A candidate can be a duplicate only after an earlier candidate has been kept.
    for number, finding in enumerate(candidates, 1):
        ruling = rulings.get(number)
        if ruling and (ruling.ruling == "refuted" or (ruling.ruling == "duplicate" and any_stands)):
            rejected[finding] = drop(finding, ruling.ruling, ruling.reason)
        else:
            any_stands = True
    missed = any(number not in rulings for number in range(1, len(candidates) + 1))
    return rejected, "Some findings are unverified: the model did not rule on them." if missed else None


def _read(candidates: Sequence[Finding], reply: ModelReply) -> Sequence[Ruling]:
    if reply.prompt_cut:  # The model may not have seen the code.
        raise ModelError(PROMPT_CUT)
    try:
        return read_rulings(reply)
    except InvalidReply:
        if upheld := _reported_again(candidates, reply):
            return upheld
        raise


def _reported_again(candidates: Sequence[Finding], reply: ModelReply) -> list[Ruling]:
    """Some models uphold a candidate by reporting it again."""
    with suppress(InvalidReply):
        titles = {finding.title for finding in read_answer(reply).findings}
        return [Ruling(number, "stands") for number, finding in enumerate(candidates, 1) if finding.title in titles]
    return []
