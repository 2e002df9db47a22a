"""A forge reads "fix #8" as an order to close that issue, even in "This does not fix #8"."""

import re

_KEYWORD = r"(?:clos|fix|resolv|implement|reopen)(?:e?[sd]?|ing)"
_GAP = r"[\s:*\\]{1,20}(?:(?:issues?|bug|ticket)\s{1,20})?"
_ISSUE = r"\[?(?:[\w./\\-]{0,300}[#!]\d|(?:gh|gl)-\d|issue:|https?://)"
# Inside the keyword, where the reference still links.
_IN_KEYWORD = re.compile(rf"(?<![a-z])(?={_KEYWORD}{_GAP}{_ISSUE})[a-z]", re.IGNORECASE)
# GitLab closes Jira's issues too. "fix: UTF-8" looks like one, and must stay a conventional commit subject.
_BEFORE_JIRA_KEY = re.compile(rf"\b(?i:{_KEYWORD}{_GAP})(?=[A-Z][A-Z\d_]{{1,50}}-\d)")
_LIST_GOES_ON = re.compile(rf"[ ,]*(?:and +)?(?:issues? +)?(?:{_ISSUE}|\w+-\d)", re.IGNORECASE)


def escape_closing_keywords(text: str, but: int | None = None) -> str:
    """It reads the same: a zero-width space breaks each order. A plain one to close the issue `but` stays."""
    own = re.compile(rf"{_KEYWORD}:? #{but}\b", re.IGNORECASE)

    def broken(found: re.Match[str]) -> str:
        order = own.match(found.string, found.start()) if but else None
        stays = order and not _LIST_GOES_ON.match(found.string, order.end())  # GitLab closes a whole list.
        return found[0] if stays else f"{found[0]}\u200b"

    return _BEFORE_JIRA_KEY.sub("\\g<0>\u200b", _IN_KEYWORD.sub(broken, text))
