"""A check belongs to a commit, so a pull request with no review must not pass on another's check, or on none."""

import sqlalchemy as sa

from nitless.core.pulls import PullRef
from nitless.core.reason import Reason
from nitless.policy.triggers import RepoConfig
from nitless.service.reviews.unreviewed_checks import ShowSkip
from nitless.service.state import Service
from nitless.store.event_log import events
from nitless.store.reviews import reviews
from nitless.store.schema import of_repo

_SHORTEST_HASH = 12


async def fail_inherited_check(
    service: Service, repo_config: RepoConfig, ref: PullRef, head: str, why_no_review: Reason, name: str
) -> None:
    """Under `fail_on`, fails the check if this head may have passed for another target, or can merge with none."""
    is_served = repo_config.in_scope and repo_config.policy.mode != "off" and repo_config.policy.post
    passes_with_none = not service.forge(ref.repo.site).capabilities.awaits_checks
    if is_served and (passes_with_none or await service.store.read(_may_have_a_check, ref, head)):
        await service.enqueue(ShowSkip(name=name, lane=str(ref), ref=ref, head=head, reason=str(why_no_review)))


def _may_have_a_check(db: sa.Connection, ref: PullRef, head: str) -> bool:
    """Whether this head was reviewed, or is also another pull request's, where it may have been accepted unread."""
    prefix = head[:_SHORTEST_HASH]
    reviewed = sa.exists().where(of_repo(reviews, ref.repo), reviews.c.head.startswith(prefix))
    others = (of_repo(events, ref.repo), events.c.number != ref.number, events.c.head.startswith(prefix))
    return bool(db.scalar(sa.select(reviewed | sa.exists().where(*others))))
