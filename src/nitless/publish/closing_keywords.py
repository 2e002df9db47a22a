"""Keep text from closing issues. A forge acts on "fix #8" even in "This does not fix #8"."""

import re

_KEYWORD = r"(?:clos|fix|resolv|implement|reopen)(?:e?[sd]?|ing)"
_GAP = r"[\s:*\\]{1,20}(?:(?:issues?|bug|ticket)\s{1,20})?"
_ISSUE = r"\[?(?:[\w./\\-]{0,300}[#!]\d|(?:gh|gl)-\d|issue:|https?://)"
# The break goes after the keyword's first letter, so that the issue reference still links.
_IN_KEYWORD = re.compile(rf"(?<![a-z])(?={_KEYWORD}{_GAP}{_ISSUE})[a-z]", re.IGNORECASE)
# GitLab closes Jira's issues too. "fix: UTF-8" looks like one, and must stay a conventional commit subject.
_BEFORE_JIRA_KEY = re.compile(rf"\b(?i:{_KEYWORD}{_GAP})(?=[A-Z][A-Z\d_]{{1,50}}-\d)")
_LIST_GOES_ON = re.compile(rf"[ ,]*(?:and +)?(?:issues? +)?(?:{_ISSUE}|\w+-\d)", re.IGNORECASE)


def escape_closing_keywords(text: str, but: int | None = None) -> str:
    """Breaks each closing keyword with a zero-width space, except one that closes only the issue `but`."""
    own = re.compile(rf"{_KEYWORD}:? #{but}\b", re.IGNORECASE)

    def escape(found: re.Match[str]) -> str:
        own_keyword = own.match(found.string, found.start()) if but else None
        stays = own_keyword and not _LIST_GOES_ON.match(found.string, own_keyword.end())  # GitLab closes a whole list.
        return found[0] if stays else f"{found[0]}\u200b"

    return _BEFORE_JIRA_KEY.sub("\\g<0>\u200b", _IN_KEYWORD.sub(escape, text))
