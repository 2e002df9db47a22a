"""Finds who last edited a description, a review or a comment. Any writer can, and only GraphQL says who did."""

import logging
from datetime import datetime

from msgspec import Struct, field

from nitless.core.errors import Forbidden, NotFound
from nitless.core.events import Assigned, ReviewSubmitted
from nitless.core.pulls import Comment, PullRef, User
from nitless.forges.api import Api
from nitless.forges.github import graphql
from nitless.forges.githublike import wire
from nitless.forges.githublike.inbox import IsConfirmed, Written

log = logging.getLogger(__name__)

EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt editor { __typename login } } } }"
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


class _Editor(Struct):
    login: str
    kind: str = field(name="__typename")


class _Edit(Struct, rename="camel"):
    last_edited_at: datetime | None
    editor: _Editor | None


class _Node(Struct):
    node: _Edit


async def last_writer(api: Api, comment: Comment) -> User | None:
    edit = (await graphql.run_query(api, EDITOR, {"id": comment.node_id}, _Node)).node
    if edit.editor is None:
        return None if edit.last_edited_at else comment.author
    is_bot = edit.editor.kind == "Bot"  # GraphQL leaves `[bot]` out of the login.
    return User(edit.editor.login + "[bot]" * is_bot, is_bot)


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
