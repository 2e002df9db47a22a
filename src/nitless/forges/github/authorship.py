"""Finds who last edited a description or a review. Any writer can edit them, and only GraphQL says who did."""

import logging
from datetime import datetime

from msgspec import Struct

from nitless.core.errors import Forbidden, NotFound
from nitless.core.events import Assigned, ReviewSubmitted
from nitless.core.pulls import PullRef
from nitless.forges.api import Api
from nitless.forges.github import graphql
from nitless.forges.githublike import wire
from nitless.forges.githublike.inbox import IsConfirmed, Written

log = logging.getLogger(__name__)

EDITORS = """
fragment edits on Comment { lastEditedAt author { login } editor { login } }
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    topic: issueOrPullRequest(number: $number) {
      ... on Issue { url ...edits }
      ... on PullRequest { url ...edits reviews(last: 100) { nodes { url ...edits } } }
    }
  }
}"""


class _Text(Struct, rename="camel"):
    url: str
    last_edited_at: datetime | None
    author: wire.UserJson | None
    editor: wire.UserJson | None


class _Topic(_Text):
    reviews: graphql.Nodes[_Text] | None = None


class _Repository(Struct):
    topic: _Topic


async def edit_check(api: Api, ref: PullRef) -> IsConfirmed:
    """A description or a review counts if its author was the last to write it."""
    owner, _, name = ref.repo.name.partition("/")
    variables = {"owner": owner, "name": name, "number": ref.number}
    try:
        reply = await graphql.run_query(api, EDITORS, variables, graphql.InRepository[_Repository])
    except (Forbidden, NotFound) as error:
        log.warning("Cannot tell who edited a description or a review, so neither counts. %s", error)
        return lambda event, at: False
    topic = reply.repository.topic
    texts = {text.url: text for text in (topic, *(topic.reviews.nodes if topic.reviews else ()))}

    def is_confirmed(event: Written, at: float) -> bool:
        text = texts.get(event.url if isinstance(event, ReviewSubmitted) else event.topic.url)
        if text is None or text.last_edited_at is None:
            return text is not None
        if isinstance(event, Assigned):  # Whoever assigns it vouches for the text as it is then.
            return text.last_edited_at.timestamp() < at or wire.to_user(text.editor).login == event.actor.login
        return text.editor == text.author

    return is_confirmed
