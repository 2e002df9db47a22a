"""List a pull request's open findings for someone who has neither the bot's token nor the key of its markers.

Signatures cannot be checked then, so trust rests on who wrote a comment, which the forge vouches for.
"""

import re
from collections.abc import Collection
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, UsageError
from nitless.core.finding import Finding, importance
from nitless.core.pulls import Pull, User
from nitless.core.text import count
from nitless.forges.protocols import Forge
from nitless.policy.access import RepoAccess
from nitless.policy.triggers import same_commit
from nitless.publish.authorship import Authorship
from nitless.publish.history import FindingEntry, read_record
from nitless.publish.markers import MarkerKind, Markers, ParsedMarker, has_marker, visible_text

T = TypeVar("T")

_NAME_THE_BOT = "Anyone can post such a comment. If a maintainer has told you the bot's login, pass it to --bot."
_FIX = re.compile(r"^Fix: (.+)", re.MULTILINE)
_MARKDOWN_ESCAPE = re.compile(r"(`[^`]*`)|\\([\\`~_*(:>=$#])")
# On these forges, a bot account is an installed app or the repository's CI. On the others, a stranger can create a bot
# account that may comment.
_FORGES_WITH_TRUSTED_BOTS = ("github", "gitea")


class OpenFinding(Struct, frozen=True):
    """An open finding, with the address of its comment if it has one."""

    finding: Finding
    url: str = ""


class OpenFindings(Struct, frozen=True):
    """What is open on a pull request. `bot` is None if it has no review."""

    bot: str | None
    findings: tuple[OpenFinding, ...] = ()
    reviewed_head: str | None = None
    notices: tuple[str, ...] = ()


class _UnsignedMarkers(Markers):
    """Accepts any readable marker. Only for comments whose author is known to be the bot, and never to write."""

    def read(self, kind: MarkerKind, shape: type[T], comment: str) -> ParsedMarker[T] | None:
        marked = super().read(kind, shape, comment)
        return ParsedMarker(marked.content, trusted=marked.content is not None) if marked else None


async def read_open_findings(
    forge: Forge, kind: str, pull: Pull, allowed_users: Collection[str] | None, bot_login: str | None = None
) -> OpenFindings:
    access = RepoAccess(forge, pull.ref.repo, allowed_users)
    notices: dict[str, None] = {}

    async def may_dismiss(login: str) -> bool:
        try:
            return await access.is_trigger_user(login)
        except Forbidden as error:
            notices[f"Findings that {login} dismissed may still be listed. {error}"] = None
            return False

    authors = list(dict.fromkeys(c.author for c in await forge.comments(pull.ref) if has_marker(c.body, "status")))
    bot = _named(authors, bot_login) if bot_login else await _find_bot(authors, kind, access)
    # The accounts are not named, so that a coding agent does not pass a stranger's login to --bot.
    if others := sum(author != bot for author in authors):
        notices[f"Comments by {count(others, 'account')} look like a review, but were ignored. {_NAME_THE_BOT}"] = None
    if bot is None:
        return OpenFindings(None, notices=tuple(notices))

    authorship = Authorship(forge, pull.ref.repo, may_dismiss, has_list=allowed_users is not None)
    record = await read_record(forge, pull.ref, _UnsignedMarkers([], pull.ref, html=False), authorship, bot)
    still_open = [entry for entry in record.entries if entry.posted.state == "open"]
    findings = sorted(map(_with_suggestion, still_open), key=lambda each: importance(each.finding))
    head = record.state.reviewed.head if record.state.reviewed else None
    if not (head and same_commit(head, pull.head)):
        notices["The latest commit has no complete review, so this list may be out of date."] = None
    if record.state.checked and record.state.checked.breaks_a_check:
        notices["The change also breaks one of the repository's checks. See the status comment."] = None
    return OpenFindings(bot.login, tuple(findings), head, tuple(notices))


def _named(authors: list[User], login: str) -> User | None:
    return next((author for author in authors if author.login.lower() == login.removeprefix("@").lower()), None)


async def _find_bot(authors: list[User], kind: str, access: RepoAccess) -> User | None:
    """An app that is installed on the repository, or else the first author with write access."""
    for author in authors:
        if author.is_bot and kind in _FORGES_WITH_TRUSTED_BOTS:
            return author
    for author in authors:
        try:
            if await access.can_write(author.login):
                return author
        except Forbidden as error:
            raise UsageError(f"The reviewer's access could not be checked. {_NAME_THE_BOT} {error}") from error
    return None


def _with_suggestion(entry: FindingEntry) -> OpenFinding:
    """Markers do not store the suggestion, so it is read from the comment's text."""
    found = _FIX.search(visible_text(entry.comment.body)) if entry.comment else None
    suggestion = _MARKDOWN_ESCAPE.sub(lambda match: match[1] or match[2], found[1].strip()) if found else ""
    return OpenFinding(replace(entry.posted.finding, suggestion=suggestion), entry.posted.url)
