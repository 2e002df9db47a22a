"""Which repositories are in scope, and whose pull requests an ACL admits."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from nitless.core.errors import UsageError
from nitless.core.text import clip
from nitless.policy.access import is_listed

_PATTERN = re.compile(r"\*|[\w.~-]+(/[\w.~-]+)*(/\*)?")
_AUTHOR = re.compile(r"\*|!?@?[\w.~+{][\w.~+@:{}\[\]-]*")


class AclLine(Struct, frozen=True):
    pattern: str
    authors: tuple[str, ...]

    def denies(self, login: str) -> bool:
        return is_listed(login, (name[1:] for name in self.authors if name.startswith("!")))

    def admits(self, login: str) -> bool:
        return not self.denies(login) and ("*" in self.authors or is_listed(login, self.authors))


def repository_pattern(text: str, source: str) -> str:
    """In lower case. A bare owner means all that it owns."""
    pattern = text.strip().lower().rstrip("/").replace("*/*", "*")
    if not _PATTERN.fullmatch(pattern):
        raise UsageError(f"{source}: {clip(text, 80)!r} names no repository. Write owner/repo, owner/* or *.")
    return pattern if "/" in pattern or pattern == "*" else f"{pattern}/*"


def covers(pattern: str, repo: str) -> bool:
    return repo.lower().startswith(pattern[:-1]) if pattern.endswith("*") else repo.lower() == pattern


def specificity(pattern: str) -> tuple[bool, int]:
    return not pattern.endswith("*"), len(pattern)


def parse_acl(lines: Iterable[str], source: str) -> tuple[AclLine, ...]:
    """Lines for the same repositories add up."""
    authors: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        text = line.removeprefix("\ufeff").partition("#")[0].strip()
        if not text:
            continue
        where = f"{source}, line {number}"
        pattern, arrow, rest = text.partition("=>")
        names = rest.replace(",", " ").split()
        if not arrow or not names or not all(map(_AUTHOR.fullmatch, names)):
            raise UsageError(f"{where}: {clip(text, 80)!r} is not an ACL line. Write it like `acme/* => *,!name`.")
        authors.setdefault(repository_pattern(pattern, where), []).extend(names)
    return tuple(AclLine(pattern, tuple(names)) for pattern, names in authors.items())


def acl_line(acl: Sequence[AclLine], repo: str) -> AclLine | None:
    matching = (line for line in acl if covers(line.pattern, repo))
    return max(matching, key=lambda line: specificity(line.pattern), default=None)


def in_scope(repo: str, repositories: Iterable[str], acl: Sequence[AclLine]) -> bool:
    """The most specific entry wins, and between equals the one that shuts out."""
    entries = [(line.pattern, False) for line in acl]
    entries += ((repository_pattern(e.removeprefix("!"), "repositories"), e.startswith("!")) for e in repositories)
    matching = [(specificity(pattern), shuts_out) for pattern, shuts_out in entries if covers(pattern, repo)]
    return bool(matching) and not max(matching)[1]
