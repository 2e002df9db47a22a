"""Bring the findings from the output of checks into a review."""

from msgspec.structs import replace

from nitless.review.engine.planning import RequestPlan
from nitless.review.findings.incremental import PriorReviews
from nitless.review.input import ReviewInput


def with_check_findings(
    review: ReviewInput, prior: PriorReviews, plan: RequestPlan
) -> tuple[PriorReviews, RequestPlan]:
    """Adds the checks' findings to the plan.

    An earlier finding of a check is fixed if that check ran in full without reporting it, or if no checks are set now.
    """
    earlier = {posted.finding.fingerprint for posted in prior.posted if posted.finding.source == "check"}
    settled = review.rechecked if review.settings.checks else earlier
    findings, limits = (*plan.context.findings, *review.check_findings), (*plan.context.limits, *review.check_notices)
    context = replace(plan.context, findings=findings, limits=limits)
    return replace(prior, proven_fixed=prior.proven_fixed | settled), replace(plan, context=context)
