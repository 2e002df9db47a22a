"""Say in whose name a comment counts. Someone other than its author may have edited the text."""

from collections.abc import Awaitable, Callable

from nitless.core.pulls import Comment, RepoRef, User
from nitless.forges.protocols import Forge

UNKNOWN_EDITOR = "an editor"  # Stands for a login, which may be that of the pull request's author.


class Authorship:
    """`has_list` says that `allowed_users` is set, so that not everyone who can edit a comment is a trigger user."""

    def __init__(
        self, forge: Forge, repo: RepoRef, is_trigger_user: Callable[[str], Awaitable[bool]], *, has_list: bool
    ) -> None:
        self._forge, self._repo, self._is_trigger_user, self._has_list = forge, repo, is_trigger_user, has_list
        self._last_writers: dict[Comment, User | None] = {}
        self.notices: dict[str, None] = {}

    async def counts(self, user: User | None) -> bool:
        return user is not None and not user.is_bot and await self._is_trigger_user(user.login)

    async def writer(self, comment: Comment, confirmed: str = "") -> str | None:
        """The login of the trigger user who stands behind the text, or None if it must start nothing.

        `confirmed` is who an earlier run found had said the same, so that a mere rewording undoes nothing.
        """
        if not await self.counts(comment.author):
            return None
        if not (comment.is_edited or self._has_list):  # An edit within a second does not show in `is_edited`.
            return comment.author.login
        if comment not in self._last_writers:
            self._last_writers[comment] = await self._forge.last_writer(self._repo, comment)
        if (last := self._last_writers[comment]) and await self.counts(last):
            return last.login
        if last is None and confirmed == comment.author.login:
            return confirmed
        if last is None and not self._has_list:
            return UNKNOWN_EDITOR
        why = "someone who is not a trigger user may have edited it"
        self.notices[f"A comment by {comment.author.login} does not count, since {why}. Post it again."] = None
        return None
