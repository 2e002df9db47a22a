"""Inline threads on GitHub. REST has their comments; only GraphQL knows whether they are resolved."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, NotFound
from nitless.core.events import ThreadPosition
from nitless.core.pulls import Comment, PostedReview, PullRef, RepoRef, Thread, User
from nitless.forges.api import MAX_PAGES, Api
from nitless.forges.github import authorship
from nitless.forges.github.base import GitHubBase
from nitless.forges.github.graphql import InRepository, Nodes, run_query
from nitless.forges.githublike import wire
from nitless.forges.githublike.base import thumbs_down

log = logging.getLogger(__name__)

STATES = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { id } } }
      }
    }
  }
}"""
REOPEN = "mutation($id: ID!) { unresolveReviewThread(input: {threadId: $id}) { thread { id } } }"
RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"


class _Reactions(Struct):
    down: int = field(name="-1", default=0)


class GitHubInlineComment(wire.InlineCommentJson, kw_only=True):
    in_reply_to_id: int | None = None
    reactions: _Reactions | None = None
    line: int | None = None
    start_line: int | None = None
    side: str | None = None
    start_side: str | None = None
    subject_type: str | None = None

    @property
    def thread(self) -> ThreadPosition:
        first = str(self.in_reply_to_id or self.id)
        is_on_new_lines = "LEFT" not in (self.side, self.start_side) and self.subject_type != "file"
        start, line = (self.start_line, self.line) if is_on_new_lines else (None, None)
        return ThreadPosition(
            first_comment_id=first, path=self.path, line=line, start_line=start, diff_hunk=self.diff_hunk
        )


class _Node(Struct):
    id: str


class _State(Struct, rename="camel"):
    id: str
    is_resolved: bool
    resolved_by: wire.UserJson | None
    comments: Nodes[_Node]


class _Pull(Struct, rename="camel"):
    review_threads: Nodes[_State]


class _Repository(Struct, rename="camel"):
    pull_request: _Pull


class GitHubThreads(GitHubBase):
    """The part of the GitHub adapter that handles inline threads."""

    async def threads(self, ref: PullRef, reviews: Sequence[PostedReview], *, by: User | None = None) -> list[Thread]:
        me = by or await self.me()
        if not any(review.author.login == me.login for review in reviews):
            return []
        comments = await self._inline_comments(ref)
        replies: defaultdict[int | None, list[Comment]] = defaultdict(list)
        for comment in comments:
            replies[comment.in_reply_to_id].append(comment.to_comment(inline=True))
        ours = [c for c in comments if c.in_reply_to_id is None and wire.to_user(c.user).login == me.login]
        states = await self._states(ref) if ours else {}
        threads = []
        for comment in ours:
            first, state = comment.to_comment(inline=True), states.get(comment.node_id)
            disliked = comment.reactions is not None and comment.reactions.down > 0
            threads.append(
                Thread(
                    id=state.id if state else first.id,
                    first=first,
                    replies=tuple(replies[comment.id]),
                    resolved_by=wire.to_user(state.resolved_by) if state and state.is_resolved else None,
                    disliked_by=tuple(await self.dislikers(ref, first)) if disliked else (),
                )
            )
        return threads

    async def last_writer(self, repo: RepoRef, comment: Comment) -> User | None:
        try:
            return await authorship.last_writer(self._graphql_at(repo), comment)
        except (Forbidden, NotFound):
            return await super().last_writer(repo, comment)

    async def dislikers(self, ref: PullRef, comment: Comment) -> list[User]:
        path = f"{self._comment_path(comment)}/reactions"
        return thumbs_down(await self._repo_api(ref.repo).get_all(path, wire.ReactionJson, {"content": "-1"}))

    async def reply(self, ref: PullRef, first_comment_id: str, body: str) -> Comment:
        path = f"/pulls/{ref.number}/comments/{first_comment_id}/replies"
        posted = await self._repo_api(ref.repo).post(path, {"body": body}, wire.CommentJson, needs=self.TO_REVIEW)
        return posted.to_comment(inline=True)

    async def resolve_thread(self, ref: PullRef, thread: Thread) -> None:
        await self._change_state(ref, thread, RESOLVE)

    async def reopen_thread(self, ref: PullRef, thread: Thread) -> None:
        await self._change_state(ref, thread, REOPEN)

    async def _change_state(self, ref: PullRef, thread: Thread, mutation: str) -> None:
        if thread.id == thread.first.id:
            raise Forbidden("Resolving a thread takes GitHub's GraphQL API, which did not answer.")
        await run_query(self._graphql_at(ref.repo), mutation, {"id": thread.id}, object, needs="`contents: write`")

    async def _review_comments(self, ref: PullRef, review_id: int) -> list[GitHubInlineComment]:
        return await self._inline_comments(ref, f"/reviews/{review_id}")

    async def _comments_with_positions(self, ref: PullRef) -> list[tuple[wire.InlineCommentJson, ThreadPosition]]:
        return [(comment, comment.thread) for comment in await self._inline_comments(ref)]

    async def _inline_comments(self, ref: PullRef, under: str = "") -> list[GitHubInlineComment]:
        return await self._repo_api(ref.repo).get_all(f"/pulls/{ref.number}{under}/comments", GitHubInlineComment)

    def _graphql_at(self, repo: RepoRef) -> Api:
        return replace(self._graphql, credentials=self._credentials(repo))

    async def _states(self, ref: PullRef) -> dict[str, _State]:
        """By the node id of each thread's first comment."""
        owner, _, name = ref.repo.name.partition("/")
        variables: dict[str, object] = {"owner": owner, "name": name, "number": ref.number}
        states: dict[str, _State] = {}
        try:
            for _page in range(MAX_PAGES):
                reply = await run_query(self._graphql_at(ref.repo), STATES, variables, InRepository[_Repository])
                page = reply.repository.pull_request.review_threads
                states |= {first.id: state for state in page.nodes for first in state.comments.nodes}
                if not (page.page_info and page.page_info.has_next_page):
                    break
                variables["after"] = page.page_info.end_cursor
        except ForgeError as error:
            log.warning("Cannot tell which threads are resolved, so they count as open. %s", error)
        return states
