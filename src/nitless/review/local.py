"""Reviews that a person or their coding agent asks for. A review of a work tree builds on the previous review."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.finding import OUTSIDE_AGENT
from nitless.core.history import ReviewHistory
from nitless.core.report import Report
from nitless.core.text import count
from nitless.llm.endpoint import choose_endpoint
from nitless.review.engine.outside import MAX_PART_TOKENS, OutsideAnswer, OutsideEngine
from nitless.review.input import ReviewInput
from nitless.review.local_history import LocalHistory
from nitless.review.pipeline import review_change
from nitless.review.runtime import Runtime

_ANSWERED = "An outside agent answered this review. nitless checked that the quoted code exists, not the reasoning."
_NOT_USED = "Nothing was left to ask about this change, so the answer was not used."
_UNFINISHED = "Give the answers to all requests together. Until then, this review is not remembered."


async def review_and_remember(review: ReviewInput, runtime: Runtime) -> Report:
    """A review by the configured model. For a work tree, it builds on the stored history and is saved there."""
    if review.work is None:
        return await review_change(review, runtime)
    endpoint = choose_endpoint(review.settings, runtime.env)
    reviewer = (endpoint and (endpoint.url, endpoint.model), runtime.run_checks)
    stored = LocalHistory(runtime.data_folder, review, review.work, reviewer)
    review = replace(review, history=stored.load(afresh=runtime.full))
    return _remember(await review_change(review, runtime), review, stored)


async def write_requests(review: ReviewInput, runtime: Runtime) -> tuple[list[str], Report]:
    """The requests for an outside agent, if there is anything to ask, and what is known without its answers."""
    engine = OutsideEngine()
    review, stored = _for_outside_agent(review, runtime)
    if stored:
        review = replace(review, history=stored.load(afresh=runtime.full))
    report = await review_change(review, runtime, outside=engine)
    return engine.requests, report if engine.requests or not stored else _remember(report, review, stored)


async def review_answers(review: ReviewInput, runtime: Runtime, answers: Sequence[str]) -> Report:
    """A review from an outside agent's answers, one for each request. A request with none leaves its files unread."""
    parsed = list(map(OutsideAnswer.parse, answers))
    engine = OutsideEngine(parsed)
    review, stored = _for_outside_agent(review, runtime)
    if stored:
        review = replace(review, history=_history_answered(parsed, review, runtime, stored))
    engine.check_ids(review)
    report = await review_change(review, runtime, outside=engine)
    notices = [_ANSWERED if engine.requests else _NOT_USED, *engine.notices]
    # Do not save the review yet: that would change the requests that are still to be answered.
    if stored and engine.is_unfinished:
        return replace(report, notices=(*notices, _UNFINISHED, *report.notices))
    report = replace(report, notices=(*notices, *report.notices))
    return _remember(report, review, stored) if stored else report


def _for_outside_agent(review: ReviewInput, runtime: Runtime) -> tuple[ReviewInput, LocalHistory | None]:
    tokens = min(review.settings.context_budget_tokens, MAX_PART_TOKENS)
    settings = replace(review.settings, context_budget_tokens=tokens)
    review = replace(review, settings=settings, has_outside_agent=True, may_approve=False)
    reviewer = (OUTSIDE_AGENT, runtime.run_checks)
    return review, LocalHistory(runtime.data_folder, review, review.work, reviewer) if review.work else None


def _history_answered(
    answers: Sequence[OutsideAnswer], review: ReviewInput, runtime: Runtime, stored: LocalHistory
) -> ReviewHistory:
    """The history that the requests were written with.

    If no answer has an id and this head has been reviewed already, the answers start a fresh review.
    """
    history, fresh = stored.load(afresh=runtime.full), stored.load(afresh=True)
    if all(each.request_id is None for each in answers):
        return fresh if history.reviewed and history.reviewed.head == review.change.revisions.head else history
    return fresh if any(each.is_for(replace(review, history=fresh)) for each in answers) else history


def _remember(report: Report, review: ReviewInput, stored: LocalHistory) -> Report:
    if report.status != "failed":
        stored.save(report, review.history)
    notices = report.notices
    if stored.elsewhere:
        notices += (f"Outside these paths, {count(len(stored.elsewhere), 'earlier finding')} went unchecked.",)
    dropped = tuple(entry for entry in report.dropped if entry.reason != "already_posted")
    return replace(report, dropped=dropped, notices=notices, rule_files=report.rule_files or stored.rule_files)
