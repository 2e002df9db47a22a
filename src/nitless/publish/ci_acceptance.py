"""Honour an earlier `/nitless:accept` comment in CI systems where a comment cannot start a job."""

import time

from nitless.policy.commands import Command, parse_comment
from nitless.publish.commands import accept_unread
from nitless.publish.markers import has_marker
from nitless.publish.pull_review import PullReview


async def accept_from_comments(review: PullReview) -> bool:
    """Whether a trigger user has accepted this head. Old comments count, so it must name the full commit."""
    pull, me = review.pull, await review.forge.me()
    for comment in reversed(await review.forge.comments(pull.ref)):
        if comment.author.is_bot or has_marker(comment.body):
            continue
        command = parse_comment(comment.body, me.login)
        if not (isinstance(command, Command) and command.name == "accept" and command.commit.startswith(pull.head)):
            continue
        if login := await review.authorship.writer(comment):
            return await accept_unread(review, login, command.commit, time.time()) is None
    return False
