"""A check belongs to a commit, so the open pull requests that share a head share one. It shows the worst of them."""

from collections.abc import Awaitable, Callable, Sequence

from nitless.core.finding import Severity
from nitless.core.gate import Gate, decide
from nitless.core.pulls import CheckOutcome, Pull
from nitless.core.reason import Reason
from nitless.forges.protocols import Forge
from nitless.policy.triggers import same_commit
from nitless.publish.history import PullRecord


async def siblings_of(forge: Forge, pull: Pull) -> list[Pull]:
    others = await forge.updated_pulls(pull.ref.repo, 0)
    return [other for other in others if other.ref.number != pull.ref.number and same_commit(other.head, pull.head)]


async def sibling_failure(
    pull: Pull, siblings: Sequence[Pull], fail_on: Severity, read: Callable[[Pull], Awaitable[PullRecord]]
) -> CheckOutcome | None:
    """The check to show if one of the siblings must not merge."""
    for other in siblings:
        if (gate := _gate_of(other, await read(other), pull, fail_on)) != "passed":
            problem = "an open finding" if gate == "blocked" else "unread code"
            title = f"Pull request {other.ref.number} has the same commit, with {problem}"
            return CheckOutcome("failure", title, f"Settle {other.url}, or close it and review this one again.")
    return None


def _gate_of(other: Pull, record: PullRecord, pull: Pull, fail_on: Severity) -> Gate:
    checked, reviewed = record.state.checked, record.state.reviewed
    if checked and checked.fail_on and checked.covers(other):
        return checked.gate
    is_read = other.base_branch == pull.base_branch or bool(reviewed and same_commit(reviewed.head, other.head))
    # A draft cannot merge. And anyone can open a pull request from a fork, which must not hold up another person's.
    is_exempt = other.is_draft or (other.from_fork and other.author != pull.author)
    return decide(
        record.history.standing("skipped", Reason("not_reviewed", "")), fail_on, accepted=is_read or is_exempt
    )
