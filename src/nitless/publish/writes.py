"""Writes that can be repeated. When one may have gone through, look for its marker before trying again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from nitless.core.errors import Forbidden, NotFound, Rejected, WriteUnconfirmed
from nitless.core.events import Topic
from nitless.core.pulls import Comment, DraftReview, PostedReview, Pull, PullRef
from nitless.forges.protocols import Comments, Forge, Reviews
from nitless.net.retry import TRIES, backoff
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.markers import Markers

log = logging.getLogger(__name__)

Written = TypeVar("Written", Comment, PostedReview)


async def post_comment(forge: Comments, ref: PullRef, body: str) -> Comment:
    return await write_once(body, lambda: forge.post_comment(ref, body), lambda: forge.comments(ref))


async def post_review(forge: Reviews, pull: Pull, review: DraftReview) -> PostedReview:
    return await write_once(review.body, lambda: forge.post_review(pull, review), lambda: forge.reviews(pull.ref))


async def put_comment(forge: Comments, ref: PullRef, existing: Comment | None, body: str) -> Comment:
    """Edit our comment in place, or post it if there is none."""
    if existing:
        with suppress(NotFound):  # Someone deleted it meanwhile.
            await forge.edit_comment(ref, existing, body)
            return existing
    return await post_comment(forge, ref, body)


async def delete_if_possible(forge: Comments, ref: PullRef, comment: Comment) -> None:
    try:
        await forge.delete_comment(ref, comment)
    except (Forbidden, NotFound, Rejected) as error:  # Most likely another run was quicker.
        log.info("A comment that is no longer needed was not deleted: %s", error)


async def post_reply_once(
    forge: Forge, topic: Topic, text: str, *, name: str, keys: Sequence[str], thread: str | None = None
) -> Comment:
    """Post unless we already have a comment with this `name`. `keys` sign its marker.

    `thread` is the first comment of a review thread. If that thread is gone, the reply goes on the topic.
    """
    me = (await forge.me()).login.lower()
    marker = Markers(keys, topic.pull, html=forge.capabilities.html).write("reply", name)
    body = f"{marker}\n\n{text}"

    async def ours() -> list[Comment]:
        inline = [comment for comment, _ in await forge.inline_comments(topic.pull)] if thread else []
        return [each for each in (*inline, *await forge.topic_comments(topic)) if each.author.login.lower() == me]

    async def write() -> Comment:
        if thread:
            with suppress(NotFound):
                return await forge.reply(topic.pull, thread, body)
        return await forge.post_on(topic, body)

    posted = next((comment for comment in await ours() if comment.body.startswith(marker)), None)
    return posted or await write_once(body, write, ours)


async def post_answer(
    forge: Forge, topic: Topic, text: str, *, name: str, keys: Sequence[str], by: str = "no model"
) -> None:
    """Answers a command, once. `text` is Markdown whose untrusted parts are sanitised already."""
    signed = blocks(text, MarkdownStyle(forge.capabilities).byline(by))
    await post_reply_once(forge, topic, signed, name=name, keys=keys)


async def write_once(
    body: str, write: Callable[[], Awaitable[Written]], listing: Callable[[], Awaitable[Sequence[Written]]]
) -> Written:
    marker = body.partition("\n")[0]
    failures = 0
    while True:
        try:
            return await write()
        except WriteUnconfirmed:
            failures += 1
            await asyncio.sleep(backoff(failures))
            for found in await listing():
                if found.body.startswith(marker):
                    return found
            if failures == TRIES:
                raise
