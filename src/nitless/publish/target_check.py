"""The status `nitless/BRANCH`, which only a run for that target branch sets.

A check belongs to a commit. When the target branch changes, CI may start no job or the service may be down, and
`nitless` then keeps a pass that was for another diff. This status is missing instead. A fork's job of the same name
cannot replace it either: GitHub requires both a job and a commit status that share a name.
"""

import logging

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.pulls import CheckOutcome, RepoRef
from nitless.forges.protocols import Forge

log = logging.getLogger(__name__)

REQUIRE_CHECKS = (
    "In each protected branch, require two checks: `nitless`, and `nitless/` with the branch's name, as in "
    "`nitless/main`. The first alone can keep a pass that was for another target branch."
)


async def set_target_check(forge: Forge, repo: RepoRef, commit: str, branch: str, outcome: CheckOutcome | None) -> None:
    """A refusal is no error: a workflow or an App may not have `statuses: write`, and a missing status never passes."""
    try:
        await forge.set_target_check(repo, commit, branch, outcome)
    except (Forbidden, NotFound, Rejected) as error:
        log.info("No check is shown for the target branch: %s", error)
