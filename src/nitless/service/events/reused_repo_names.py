"""Stop a new repository from inheriting the reviews and sessions of a deleted or renamed one with its name."""

import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.service.reviews.job import cancel_review
from nitless.service.sessions.closing import close
from nitless.service.state import Service
from nitless.store import repository_ids, reviews, sessions
from nitless.store.schema import of_repo

_WHY = "Another repository has taken this one's name."


def note_id(db: sa.Connection, service: Service, repo: RepoRef, forge_id: str, event_id: int | None = None) -> None:
    """If the name had another id, end that repository's work and move its history. `event_id` is of the new one."""
    if not repository_ids.record(db, repo, forge_id):
        return
    for review in reviews.page(db, of_repo(reviews.reviews, repo), reviews.active(), limit=None):
        cancel_review(db, service.queue, service.metrics, review, Reason("access_revoked", _WHY))
    for session_id in repository_ids.session_ids(db, repo):
        close(db, sessions.locked(db, session_id), _WHY)
    repository_ids.move_history(db, repo, but_event=event_id)
