"""Add up what a pull request has cost, from its status comment and its cost comments. No I/O."""

from collections.abc import Sequence

from msgspec.structs import replace

from nitless.core.pulls import Comment
from nitless.publish.marker_formats import CARRIED_RUNS, RunSpend, StatusState, StoredCost
from nitless.publish.markers import Markers

_MAX_USD, _MAX_RUN_CHARS = 1e6, 100


def cost_comments(markers: Markers, ours: Sequence[Comment]) -> dict[Comment, StoredCost]:
    found = ((comment, markers.read("cost", StoredCost, comment.body)) for comment in ours)
    return {
        comment: marked.content if marked.trusted else _only_its_charges(marked.content)
        for comment, marked in found
        if marked and marked.content
    }


def with_costs(state: StatusState, markers: Markers, ours: Sequence[Comment]) -> tuple[StatusState, float]:
    """`state` with every cost that our comments record, and what runs that have not settled reserve besides.

    Unverified markers count too, so that a new key does not reset the total for `max_pr_cost_usd`. This is safe, since
    a forged figure can only stop reviews sooner.
    """
    costs = cost_comments(markers, ours).values()
    settled = [spend for cost in costs for spend in cost.settled]
    statuses = [marked for comment in ours if (marked := markers.read("status", StatusState, comment.body))]
    verified = [spend for marked in statuses if marked.trusted and marked.content for spend in marked.content.latest]
    state = state.plus([*verified, *settled])
    totals = [marked.content.plus(settled).charged for marked in statuses if marked.content]
    counted = {spend.run for spend in state.recent}
    return (
        replace(state, charged=max([state.charged, *totals, *(cost.total for cost in costs)])),
        sum(cost.reserved for cost in costs if cost.run not in counted),
    )


def outdated_costs(stored: StatusState, markers: Markers, ours: Sequence[Comment]) -> list[Comment]:
    """Cost comments whose runs the status comment counted long ago. Once it forgets those, they would count again."""
    older = {spend.run for spend in stored.recent} - {spend.run for spend in stored.latest}
    return [comment for comment, cost in cost_comments(markers, ours).items() if cost.run in older]


def _only_its_charges(cost: StoredCost) -> StoredCost:
    """An unverified marker may raise the total, but not lower it or overfill the status comment's marker."""
    charges = [spend for spend in cost.settled[-CARRIED_RUNS:] if 0 < spend.charged < _MAX_USD]
    settled = tuple(RunSpend(spend.run[:_MAX_RUN_CHARS], 0, 0, spend.charged) for spend in charges)
    return replace(cost, reserved=max(cost.reserved, 0), settled=settled)
