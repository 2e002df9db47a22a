"""Keep a repository's settings across a rename, and its history from a new repository that takes its name."""

import sqlalchemy as sa

from nitless.core.pulls import RepoRef
from nitless.core.reason import Reason
from nitless.service.reviews.job import cancel_review
from nitless.service.sessions.closing import close
from nitless.service.state import Service
from nitless.store import repository_ids, reviews, sessions
from nitless.store.schema import of_repo

_WHY = "Another repository has taken this one's name."


async def note_current_id(service: Service, repo: RepoRef) -> bool:
    """Like `note_id`, for a request that comes with no event of the forge, as from chat.

    A forge also answers to a name from before a rename, so such a request cannot show which name is current, and no
    settings move.
    """
    forge_id = await service.forge(repo.site).repository_id(repo)

    def note(db: sa.Connection) -> bool:
        if is_replaced := bool(forge_id) and repository_ids.record(db, repo, forge_id) == "replaced":
            _retire(db, service, repo, None)
        return is_replaced

    return await service.quick_store.write(note)


async def note_all_ids(service: Service, site: str) -> list[RepoRef]:
    """Records the id of each repository in scope, even one that has sent no event. Returns those repositories."""
    served = []
    for repo, forge_id in (await service.forge(site).repositories()).items():
        if (await service.repo_config(repo)).in_scope:
            await service.store.write(note_id, service, repo, forge_id)
            served.append(repo)
    return served


def note_id(db: sa.Connection, service: Service, repo: RepoRef, forge_id: str, event_id: int | None = None) -> bool:
    """If the name had another id, end that repository's work and move its history, and return True.

    `event_id` is an event of the new repository. If the id had another name, its settings move to this one.
    """
    if not forge_id:
        return False
    seen = repository_ids.record(db, repo, forge_id)
    if seen == "replaced":
        _retire(db, service, repo, event_id)
    if seen != "same" or event_id is None:  # A late event may still carry the name from before a rename.
        repository_ids.follow_rename(db, repo, forge_id)
    return seen == "replaced"


def _retire(db: sa.Connection, service: Service, repo: RepoRef, event_id: int | None) -> None:
    for review in reviews.page(db, of_repo(reviews.reviews, repo), reviews.active(), limit=None):
        cancel_review(db, service.queue, service.metrics, review, Reason("access_revoked", _WHY))
    for session_id in repository_ids.session_ids(db, repo):
        close(db, sessions.locked(db, session_id), _WHY)
    repository_ids.move_history(db, repo, but_event=event_id)
