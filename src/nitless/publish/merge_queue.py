"""A merge queue's commit gets no review. Its check repeats that of the pull request that it was made for."""

from collections.abc import Callable
from contextlib import suppress

from nitless.core.errors import NotFound
from nitless.core.finding import Severity
from nitless.core.pulls import CheckOutcome, Pull, PullRef, RepoRef
from nitless.forges.protocols import Forge
from nitless.publish.check import PROBLEMS
from nitless.publish.pull_review import PullReview
from nitless.publish.shared_head import recorded_gate


async def queue_outcome(
    forge: Forge, repo: RepoRef, number: int | None, fail_on: Severity | None, review_of: Callable[[Pull], PullReview]
) -> CheckOutcome:
    """`fail_on` is the operator's. It decides only if the pull request is not known."""
    with suppress(NotFound):
        if number is not None:
            return await _outcome_of(review_of(await forge.pull(PullRef(repo, number))))
    if fail_on:
        return CheckOutcome("failure", "Merge queue: the pull request of this commit was not found")
    return CheckOutcome("success", "Merge queue: reviews happen on the pull requests")


async def _outcome_of(review: PullReview) -> CheckOutcome:
    pull = review.pull
    gate = recorded_gate(pull, await review.record(), await review.fail_on())
    if gate == "passed":
        return CheckOutcome("success", f"Merge queue: pull request {pull.ref.number} passed its check")
    title = f"Merge queue: pull request {pull.ref.number} has {PROBLEMS[gate]}"
    return CheckOutcome("failure", title, f"Say `/nitless:review` on {pull.url}, then queue it again.")
