"""Add up what a pull request has cost, from its status comment and its cost comments. No I/O."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from nitless.core.pulls import Comment
from nitless.publish.marker_formats import CARRIED_RUNS, RunSpend, StatusState, StoredCost
from nitless.publish.markers import Markers, split_marker, visible_text

_MAX_USD, _MAX_RUN_CHARS, _MAX_RESERVATIONS = 1e6, 100, 200


def cost_comments(markers: Markers, ours: Sequence[Comment]) -> dict[Comment, StoredCost]:
    found = ((comment, markers.read("cost", StoredCost, comment.body)) for comment in ours)
    return {
        comment: marked.content if marked.trusted else _only_its_charges(marked.content)
        for comment, marked in found
        if marked and marked.content
    }


def reservations_in(markers: Markers, status: Comment | None, but: Collection[str] = ()) -> dict[str, float]:
    """What runs have reserved in a status comment, by run, except for the runs in `but`."""
    marked = markers.read("reserved", dict[str, float], split_marker(status.body)[1]) if status else None
    if not (marked and marked.content):
        return {}
    largest = sorted(marked.content.items(), key=lambda each: -each[1])[:_MAX_RESERVATIONS]
    return {run[:_MAX_RUN_CHARS]: usd for run, usd in largest if 0 < usd < _MAX_USD and run not in but}


def with_reservations(markers: Markers, body: str, reservations: Mapping[str, float]) -> str:
    """A status comment's body with these reservations. They have a marker of their own, so the state stays as it is."""
    reserved = markers.write("reserved", reservations) if reservations else ""
    return "\n\n".join(filter(None, (split_marker(body)[0], reserved, visible_text(body))))


def status_body(markers: Markers, state: StatusState, text: str, earlier: Comment | None, ended: str = "") -> str:
    """Keeps the reservations in `earlier`, except those of the run `ended` and of the runs that `state` counts."""
    unsettled = reservations_in(markers, earlier, but={ended, *(spend.run for spend in state.recent)})
    return with_reservations(markers, markers.write("status", state, text), unsettled)


def with_costs(state: StatusState, markers: Markers, ours: Sequence[Comment]) -> tuple[StatusState, dict[str, float]]:
    """`state` with every cost that our comments record, and what each run that has not settled reserves besides.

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
    in_status = [each for comment in ours for each in reservations_in(markers, comment).items()]
    # A run that has outgrown the status comment is in two places. Its larger figure sorts last, and so counts.
    reserved = dict(sorted([*in_status, *((cost.run, cost.reserved) for cost in costs)]))
    return (
        replace(state, charged=max([state.charged, *totals, *(cost.total for cost in costs)])),
        {run: usd for run, usd in reserved.items() if run not in counted},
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
