"""Find the issues that a pull request's text refers to."""

import re
from collections.abc import Iterable

from msgspec import Struct

from nitless.core.pulls import RepoRef

_MAX_TEXT_CHARS = 65_536
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_LINK_TEXT = re.compile(r"\[[^\[\]\n]{0,300}\]\((?=https?://)")  # In `[#12](address)`, only the address counts.
_SQUASHED_PULL = re.compile(r"\(#\d+\)$", re.MULTILINE)
_SEGMENT = r"\.?\w[\w.-]{0,99}"
_NAME = rf"{_SEGMENT}(?:/{_SEGMENT}){{1,20}}"
_REFERENCE = re.compile(
    rf"""(?: (?P<address>https?://[\w.:/-]{{1,300}}?)(?:/-)?/(?:issues|work_items)/
           | (?<![\w./&#-])(?: (?P<name>{_NAME})?\# | GH- ) )
        (?P<number>[1-9]\d{{0,8}})(?![\w-])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_CLOSING = re.compile(r"\b(?:clos|fix|resolv|implement)(?:e?[sd]?|ing)[\s:*<]+(?:issues?\s+)?\Z", re.IGNORECASE)
_LIST_GOES_ON = re.compile(r"[ ,)]*(?:and +)?", re.IGNORECASE)


class IssueLink(Struct, frozen=True):
    """A reference to an issue. `repo` is None if it is on another site. `name` is how to write it."""

    repo: RepoRef | None
    number: int
    name: str
    closes: bool


def without_hidden_text(text: str) -> str:
    """Templates leave their examples in HTML comments, which no reader sees."""
    return _HTML_COMMENT.sub("", text[:_MAX_TEXT_CHARS]).replace("\r\n", "\n").strip()


def issue_links(repo: RepoRef, description: str, commits: Iterable[str]) -> list[IssueLink]:
    """Each issue once, with those that the change closes first."""
    links: dict[str, IssueLink] = {}
    for text in (description, *(_SQUASHED_PULL.sub("", message) for message in commits)):
        text = _LINK_TEXT.sub("", _CODE.sub("", without_hidden_text(text)))
        end, closes = 0, False
        for found in _REFERENCE.finditer(text):
            before = text[end : found.start()]
            closes = bool(_CLOSING.search(before[-60:]) or (closes and _LIST_GOES_ON.fullmatch(before)))
            end, link = found.end(), _link(repo, found, closes)
            if closes or link.name.lower() not in links:
                links[link.name.lower()] = link
    return sorted(links.values(), key=lambda link: not link.closes)


def _link(repo: RepoRef, found: re.Match[str], closes: bool) -> IssueLink:
    name, number = found["name"] or repo.name, int(found["number"])
    if address := found["address"]:
        name = address[len(repo.site) + 1 :]
        if not (address.lower().startswith(f"{repo.site.lower()}/") and re.fullmatch(_NAME, name)):
            return IssueLink(None, number, found[0], closes)
    if name.lower() == repo.name.lower():
        return IssueLink(repo, number, f"#{number}", closes)
    return IssueLink(RepoRef(repo.site, name), number, f"{name}#{number}", closes)
