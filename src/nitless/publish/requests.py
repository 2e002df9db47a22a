"""A review that a person asked for: when it reads everything again, what a focus changes, and how it is answered."""

import hashlib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless.context.conventions import MAX_TOKENS, load_conventions
from nitless.core.history import ReviewHistory
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.text import count
from nitless.publish.sanitise import code_span
from nitless.review.input import ReviewInput
from nitless.review.verdict import verdict

FOCUSED = Reason("focused", "it looked at one subject only. Say /nitless:review for a whole review")
_UNCHANGED = (
    "This commit was reviewed with the same rules and model, so no model was asked. The check is up to date. "
    "To have everything read again, say `/nitless:review full`."
)


class ReviewRequest(Struct, frozen=True):
    """What a person asked for. `focus` is untrusted text."""

    full: bool = False
    focus: str = ""


def setup_id(review: ReviewInput, model: str | None) -> str:
    """A hash of the model and the rules that a review of this change is made with."""
    settings, change = review.settings, review.change
    # The rule files of the root, and of the folders that hold a changed file.
    paths = [file.path for file in change.files]
    conventions = load_conventions(review.repo, change.revisions.rules, paths, settings, MAX_TOKENS)
    models = (model, settings.second_model, settings.effort)
    rules = (settings.rules, settings.review_instructions, [excerpt.text for excerpt in conventions.excerpts])
    thresholds = (settings.severity_threshold, settings.min_confidence)
    return hashlib.sha256(msgspec.json.encode((models, rules, thresholds))).hexdigest()[:12]


def as_focused(report: Report, review: ReviewInput, history: ReviewHistory) -> Report:
    """A focused review only adds findings. It closes none, and the patch counts as read only if it was before."""
    was_open = {posted.finding.fingerprint for posted in history.posted if posted.state == "open"}
    kept = tuple(finding for finding in report.fixed if finding.fingerprint in was_open)
    report = replace(report, fixed=(), still_open=report.still_open + kept)
    earlier = history.reviewed
    if earlier and report.patch == earlier.patch and report.head == earlier.head:
        unsure = report.unsure or earlier.unsure
        report = replace(report, summary=earlier.summary, walkthrough=earlier.walkthrough, unsure=unsure)
    elif report.status == "complete":
        report = replace(report, status="partial", reason=FOCUSED, patch=None)
    else:
        report = replace(report, patch=None)
    may_approve = report.verdict == "approve"
    return replace(report, verdict=verdict(report, review.settings, may_approve=may_approve))


def answer_to(request: ReviewRequest, report: Report, history: ReviewHistory) -> str:
    """The reply to a focused or repeated request, after which the status comment alone would hardly change."""
    is_repeat = history.reviewed is not None and history.reviewed.head == report.head
    if not (request.focus or is_repeat) or not (report.status == "complete" or report.reason == FOCUSED):
        return ""
    if not report.usage.calls and not (request.full or request.focus or report.findings):
        return _UNCHANGED if report.model else ""
    found = count(len(report.findings), "new finding") if report.findings else "no new findings"
    if request.focus:
        return f"Reviewed for {code_span(request.focus)}: {found}."
    return f"Reviewed this commit again: {found}."
