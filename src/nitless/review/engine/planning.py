"""Decide what the model will be shown, within its window and the budget."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.context.conventions import load_conventions
from nitless.context.gather import TracedContext, gather_context
from nitless.context.readable.diffs import readable_change
from nitless.core.context import Excerpt, Part
from nitless.core.text import estimate_tokens
from nitless.git.masked_files import masked_diffs
from nitless.review.engine.intent import within_budget
from nitless.review.engine.prompt import Fence, PromptBackground, opening_messages
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import ReviewInput

_TASK_AND_TOOLS_TOKENS = 1100
_SMALLEST_PART_TOKENS = 500
_CONVENTIONS_SHARE = 0.2
_INTENT_SHARE = 0.15


class RequestPlan(Struct, frozen=True):
    """What a review will send: the background that all requests share, and one part of the change for each."""

    background: PromptBackground
    context: TracedContext

    def tokens(self, review: ReviewInput, part: Part) -> int:
        messages = opening_messages(self.background, part, review.settings, Fence())
        return sum(estimate_tokens(message.text) for message in messages) + _TASK_AND_TOOLS_TOKENS


def plan_requests(
    review: ReviewInput, prior: PriorReviews, focus: Collection[str] | None, ceiling: int | None = None
) -> RequestPlan:
    """`focus` limits the parts to some changed files. `ceiling` lowers the size of a part."""
    change, settings = review.change, review.settings
    room = min((model.prompt_room() for model in (review.model, review.second_model) if model), default=10**9)
    paths = [
        path for file in change.files if focus is None or file.path in focus for path in {file.path, file.old_path}
    ]
    conventions = load_conventions(review.repo, change.revisions.rules, paths, settings, int(room * _CONVENTIONS_SHARE))
    known = [posted for posted in prior.posted if posted.state != "fixed" and posted.finding.source == "model"]
    summary = review.history.reviewed.summary if review.history.reviewed else ""
    description = within_budget(change.description, int(room * _INTENT_SHARE))
    push = readable_change(review.repo, prior.push).files if prior.push else ()
    pushed = masked_diffs(review.repo, [file for file in push if file.hunks])
    background = PromptBackground(
        description, conventions.excerpts, known, pushed=pushed, checks=review.checks, summary=summary
    )
    overhead = RequestPlan(background, TracedContext(())).tokens(review, Part(()))
    tokens = max(min(settings.context_budget_tokens, room - overhead, ceiling or room), _SMALLEST_PART_TOKENS)
    whole = conventions.whole_paths
    context = gather_context(review.repo, change, settings, tokens, focus, whole)
    if prior.push and context.parts:
        push_context = gather_context(review.repo, prior.push, settings, tokens, None, whole)
        push_code = [excerpt for part in push_context.parts for excerpt in part.excerpts if excerpt.kind == "code"]
        open_files = {posted.finding.file for posted in known if posted.state == "open"}
        parts = tuple(_with_push_context(part, push_code, open_files, tokens) for part in context.parts)
        context = replace(context, parts=parts)
    return RequestPlan(replace(background, certain=context.findings), replace(context, rule_files=conventions.files))


def _with_push_context(part: Part, push_code: Sequence[Excerpt], open_files: Collection[str], room: int) -> Part:
    """Replaces a part's related code with the code related to the latest push. Files with open findings stay."""
    kept = [excerpt for excerpt in part.excerpts if excerpt.kind != "code" or excerpt.path in open_files]
    room -= sum(estimate_tokens(excerpt.text) for excerpt in kept)
    for excerpt in push_code:
        if excerpt in kept:
            continue
        room -= estimate_tokens(excerpt.text)
        if room < 0:
            break
        kept.append(excerpt)
    return replace(part, excerpts=tuple(kept))
