"""A check belongs to a commit, so the open pull requests that share a head share one. It shows the worst of them."""

from collections.abc import Awaitable, Callable, Sequence

from nitless.core.finding import Severity
from nitless.core.gate import Gate, decide
from nitless.core.pulls import CheckOutcome, Pull
from nitless.core.reason import Reason
from nitless.forges.protocols import Forge
from nitless.policy.triggers import same_commit
from nitless.publish.check import PROBLEMS
from nitless.publish.history import PullRecord


async def siblings_of(forge: Forge, pull: Pull) -> list[Pull]:
    others = await forge.updated_pulls(pull.ref.repo, 0)
    return [other for other in others if other.ref.number != pull.ref.number and same_commit(other.head, pull.head)]


async def sibling_failure(
    pull: Pull, siblings: Sequence[Pull], fail_on: Severity | None, read: Callable[[Pull], Awaitable[PullRecord]]
) -> CheckOutcome | None:
    """The check to show if one of the siblings must not merge. `fail_on` is this run's, and theirs may differ."""
    for other in siblings:
        needs_no_review = other.is_draft or other.base_branch == pull.base_branch  # A draft cannot merge.
        if (gate := recorded_gate(other, await read(other), fail_on, needs_no_review=needs_no_review)) != "passed":
            title = f"Pull request {other.ref.number} has the same commit, with {PROBLEMS[gate]}"
            return CheckOutcome("failure", title, f"Settle or close {other.url}. In CI, then review this one again.")
    return None


def recorded_gate(pull: Pull, record: PullRecord, fail_on: Severity | None, *, needs_no_review: bool = False) -> Gate:
    """The gate according to what earlier runs left on the pull request. A pass without `fail_on` is judged again."""
    checked, reviewed = record.state.checked, record.state.reviewed
    if checked and checked.covers(pull) and (checked.fail_on or checked.gate != "passed"):
        return checked.gate
    is_retargeted = checked is not None and checked.base_branch != pull.base_branch
    is_read = bool(reviewed and same_commit(reviewed.head, pull.head)) and not is_retargeted
    report = record.history.standing("skipped", Reason("not_reviewed", ""))
    return decide(report, fail_on, accepted=(is_read or needs_no_review) and not record.lost)
