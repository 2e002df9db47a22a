"""Decide what the model will be shown, within its window and the budget."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.context.conventions import CUT_NOTE, load_conventions
from nitless.context.gather import gather_context
from nitless.core.context import Context, Excerpt, Part
from nitless.core.text import estimate_tokens
from nitless.review.engine.prompt import Fence, PromptBackground, opening_messages
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import ReviewInput

_TASK_AND_TOOLS_TOKENS = 900
_SMALLEST_PART_TOKENS = 500
_CONVENTIONS_SHARE = 0.2


class RequestPlan(Struct, frozen=True):
    background: PromptBackground
    context: Context

    def tokens(self, job: ReviewInput, part: Part) -> int:
        messages = opening_messages(self.background, part, job.settings, Fence())
        return sum(estimate_tokens(message.text) for message in messages) + _TASK_AND_TOOLS_TOKENS


def plan_requests(
    job: ReviewInput, earlier: PriorReviews, focus: Collection[str] | None, ceiling: int | None = None
) -> RequestPlan:
    """`focus` limits the parts to some changed files. `ceiling` lowers the size of a part."""
    change, settings = job.change, job.settings
    room = job.model.prompt_room() if job.model else 10**9
    paths = [file.path for file in change.files if focus is None or file.path in focus]
    conventions = load_conventions(job.repo, change.revisions.rules, paths, settings, int(room * _CONVENTIONS_SHARE))
    known = [posted for posted in earlier.posted if posted.state != "fixed" and posted.finding.source == "model"]
    summary = job.history.reviewed.summary if job.history.reviewed else ""
    background = PromptBackground(
        change.description, conventions, earlier=known, pushed=earlier.pushed or (), checks=job.checks, summary=summary
    )
    overhead = RequestPlan(background, Context(())).tokens(job, Part(()))
    tokens = max(min(settings.context_budget_tokens, room - overhead, ceiling or room), _SMALLEST_PART_TOKENS)
    whole = [excerpt.path for excerpt in conventions if not excerpt.text.endswith(CUT_NOTE)]
    context = gather_context(job.repo, change, settings, tokens, focus, whole)
    if earlier.push and context.parts:
        of_push = gather_context(job.repo, earlier.push, settings, tokens, None, whole)
        reached = [excerpt for part in of_push.parts for excerpt in part.excerpts if excerpt.kind == "code"]
        in_question = {posted.finding.file for posted in known if posted.state == "open"}
        context = replace(context, parts=tuple(_refocused(p, reached, in_question, tokens) for p in context.parts))
    return RequestPlan(replace(background, certain=context.findings), context)


def _refocused(part: Part, reached: Sequence[Excerpt], in_question: Collection[str], room: int) -> Part:
    """After a push, the related code is what the push reaches. That includes the pull request's own earlier files."""
    kept = [excerpt for excerpt in part.excerpts if excerpt.kind != "code" or excerpt.path in in_question]
    room -= sum(estimate_tokens(excerpt.text) for excerpt in kept)
    for excerpt in reached:
        if excerpt in kept:
            continue
        room -= estimate_tokens(excerpt.text)
        if room < 0:
            break
        kept.append(excerpt)
    return replace(part, excerpts=tuple(kept))
