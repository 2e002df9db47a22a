"""Where a missing check allows the merge, the check is pending from the event on, however long its job waits."""

from contextlib import suppress

import sqlalchemy as sa

from nitless.core.errors import Forbidden, NotFound
from nitless.core.pulls import Pull, PullRef
from nitless.forges.protocols import Forge
from nitless.service.reviews.job import OPENING
from nitless.store import reviews


async def open_early(forge: Forge, pull: Pull) -> None:
    """The caller must queue a job that closes the check, and call `note_opened`."""
    with suppress(Forbidden, NotFound):
        await forge.open_check(pull.ref.repo, pull.head)


def note_opened(db: sa.Connection, ref: PullRef) -> None:
    """Makes a review close the check even if it is cancelled before it begins."""
    is_queued = (reviews.of_pull(ref), reviews.reviews.c.state == "queued")
    db.execute(sa.update(reviews.reviews).where(*is_queued).values(check_handle=OPENING))
