"""Read what was asked for on a pull request: its linked issues, and what its author and trigger users have said."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.change import Description, LinkedIssue, Remark
from nitless.core.errors import Forbidden, ForgeError, NotFound
from nitless.core.history import ReviewHistory
from nitless.core.pulls import Comment, PostedReview, Pull
from nitless.core.text import clip, count, squeeze
from nitless.forges.protocols import Forge
from nitless.publish.issue_links import IssueLink, issue_links, without_hidden_text
from nitless.publish.markers import has_marker

MAX_ISSUES = 5
MAX_COMMENTS = 40
MAX_PEOPLE = 20
_MAX_ISSUE_CHARS = 16_000
_MAX_COMMENT_CHARS = 2000
_ISSUE_SECONDS = 20
_BARE_COMMAND = re.compile(r"(?:@\S+\s+)?/nitless:\S+", re.IGNORECASE)


class Discussion(Struct, frozen=True):
    """What anyone has written on a pull request. `inline_authors` are those who may also have inline comments."""

    remarks: tuple[Remark, ...] = ()
    inline_authors: tuple[str, ...] = ()

    @classmethod
    def of(cls, comments: Sequence[Comment], reviews: Sequence[PostedReview]) -> "Discussion":
        by_people = list(filter(is_from_a_person, reviews))
        written: list[Comment | PostedReview] = [*by_people, *comments]
        remarks = (_remark(each) for each in written)
        inline_authors = (review.author.login for review in by_people if review.comment_count != 0)
        return cls(tuple(filter(None, remarks)), tuple(dict.fromkeys(inline_authors)))


def is_from_a_person(written: Comment | PostedReview) -> bool:
    """Whether neither a bot nor nitless wrote it. The login is not enough: we may post with a person's token."""
    return not (written.author.is_bot or has_marker(written.body))


class IntentReader:
    """Adds issues and comments to a pull request's description. What cannot be read goes in `notices`."""

    def __init__(self, forge: Forge, pull: Pull, is_trigger_user: Callable[[str], Awaitable[bool]]) -> None:
        self._forge, self._pull, self._is_trigger_user = forge, pull, is_trigger_user
        self.notices: list[str] = []

    async def read(
        self, description: Description, discussion: Discussion | None, history: ReviewHistory
    ) -> Description:
        """Pass `discussion` if the comments have been read already."""
        discussion = discussion or await self._discussion()
        issues, comments = await asyncio.gather(self._issues(description), self._comments(discussion))
        # Leave out the reasons for dismissals: the model sees them with their findings.
        reasons = {posted.why_dismissed for posted in history.posted}
        comments = tuple(comment for comment in comments if squeeze(comment.text) not in reasons)
        return replace(description, issues=issues, comments=comments)

    async def _discussion(self) -> Discussion:
        forge, pull = self._forge, self._pull
        if pull.comment_count != 0 or pull.has_inline_comments:
            try:
                return Discussion.of(*await asyncio.gather(forge.comments(pull.ref), forge.reviews(pull.ref)))
            except ForgeError as error:
                self.notices.append(f"The comments were not read: {error}")
        return Discussion()

    async def _issues(self, description: Description) -> tuple[LinkedIssue, ...]:
        links = issue_links(self._pull.ref.repo, f"{description.title}\n\n{description.body}", description.commits)
        # Links to other sites mostly come from quoted release notes.
        links = [link for link in links if link.repo or link.closes]
        outcomes = await asyncio.gather(*map(self._issue, links[:MAX_ISSUES]))
        for link, outcome in zip(links, outcomes, strict=False):
            if isinstance(outcome, str):
                self.notices.append(f"The linked issue `{link.name}` was not read: {outcome}.")
        if rest := links[MAX_ISSUES:]:
            self.notices.append(f"Only {MAX_ISSUES} linked issues are read. That leaves out {len(rest):,}.")
        return tuple(outcome for outcome in outcomes if isinstance(outcome, LinkedIssue))

    async def _issue(self, link: IssueLink) -> LinkedIssue | str | None:
        """The issue, or why it was not read. The reason never tells a private issue from a missing one."""
        if not link.repo:
            return "it is on another site"
        try:
            async with asyncio.timeout(_ISSUE_SECONDS):
                issue = await self._forge.linked_issue(self._pull, link.repo, link.number)
        except (Forbidden, NotFound):
            return "it is missing, not visible to every reader of this pull request, or the token cannot read issues"
        except (ForgeError, TimeoutError):
            return "the request for it failed"
        if issue is None:
            return "it is a pull request, or the forge keeps no issues" if link.closes else None
        body = clip(without_hidden_text(issue.body), _MAX_ISSUE_CHARS)
        return LinkedIssue(link.name, clip(issue.title, 300), body, link.closes)

    async def _comments(self, discussion: Discussion) -> tuple[Remark, ...]:
        speakers, inline = await self._speakers(discussion), []
        if speakers.intersection(discussion.inline_authors):
            try:
                placed = await self._forge.inline_comments(self._pull.ref)
                inline = [remark for each, place in placed if (remark := _remark(each, place.path))]
            except ForgeError as error:
                self.notices.append(f"The inline comments were not read: {error}")
        # Some forges list each inline comment as a review too.
        listed = {(remark.author, remark.text) for remark in inline}
        remarks = [*inline, *(each for each in discussion.remarks if (each.author, each.text) not in listed)]
        return tuple(remark for remark in remarks if remark.author in speakers)[-MAX_COMMENTS:]

    async def _speakers(self, discussion: Discussion) -> set[str]:
        """The author, and the trigger users among those who wrote last."""
        speakers = {self._pull.author.login}
        logins = [*discussion.inline_authors, *(remark.author for remark in discussion.remarks)]
        others = [login for login in dict.fromkeys(reversed(logins)) if login not in speakers]
        unchecked = len(others[MAX_PEOPLE:])
        for login in others[:MAX_PEOPLE]:
            try:
                if await self._is_trigger_user(login):
                    speakers.add(login)
            except ForgeError:
                unchecked += 1
        if unchecked:
            self.notices.append(f"The comments of {count(unchecked, 'user')} were not read: their access is not known.")
        return speakers


def _remark(written: Comment | PostedReview, path: str = "") -> Remark | None:
    text = without_hidden_text(written.body)
    if not (text and is_from_a_person(written)) or _BARE_COMMAND.fullmatch(text):
        return None
    return Remark(written.author.login, clip(text, _MAX_COMMENT_CHARS), path)
