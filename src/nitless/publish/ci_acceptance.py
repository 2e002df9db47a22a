"""Honour an earlier `/nitless:accept` comment in CI systems where a comment cannot start a job."""

import time

from nitless.config.settings import Settings
from nitless.core.errors import Forbidden
from nitless.policy.commands import Command, parse_comment
from nitless.publish.commands import accept_unread
from nitless.publish.markers import has_marker
from nitless.publish.pull_review import PullReview


async def accept_from_comments(review: PullReview, operator: Settings) -> bool:
    """Whether someone with write access has accepted this head. Old comments count, so it must name the full commit.

    With `allowed_users`, none counts: a writer who is not listed could have edited it.
    """
    if operator.allowed_users is not None:
        return False
    pull, me = review.pull, await review.forge.me()
    for comment in reversed(await review.forge.comments(pull.ref)):
        if comment.author.is_bot or has_marker(comment.body):
            continue
        command = parse_comment(comment.body, me.login)
        if not (isinstance(command, Command) and command.name == "accept" and command.commit.startswith(pull.head)):
            continue
        try:
            if await review.access.is_trigger_user(comment.author.login):
                return await accept_unread(review, comment.author.login, command.commit, time.time()) is None
        except Forbidden:  # The token cannot tell who may write.
            return False
    return False
