"""Which repositories are in scope, and whose pull requests an ACL admits."""

import functools
import re
from collections.abc import Container, Iterable, Mapping

from msgspec import Struct

from nitless.config.repo_patterns import repository_pattern
from nitless.core.errors import UsageError
from nitless.core.text import clip
from nitless.policy.access import is_listed

_AUTHOR = re.compile(r"\*|!?@?[\w.~+{][\w.~+@:{}\[\]-]*")


class AclLine(Struct, frozen=True):
    """The authors that the ACL allows, or with `!` denies, in the repositories matching `pattern`."""

    pattern: str
    authors: tuple[str, ...]

    def denies(self, login: str) -> bool:
        return is_listed(login, (name[1:] for name in self.authors if name.startswith("!")))

    def admits(self, login: str) -> bool:
        return not self.denies(login) and ("*" in self.authors or is_listed(login, self.authors))


Acl = Mapping[str, AclLine]  # By pattern.


def patterns_covering(repo: str) -> list[str]:
    """The least specific first: `*`, `acme/*`, `acme/group/*`, `acme/group/api`."""
    *groups, name = repo.lower().split("/")
    wider = ["/".join([*groups[:depth], "*"]) for depth in range(len(groups) + 1)]
    return wider if name in ("", "*") else [*wider, repo.lower()]


def covers(pattern: str, repo: str) -> bool:
    return pattern in patterns_covering(repo)


def parse_acl(lines: Iterable[str], source: str) -> Acl:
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
    return {pattern: AclLine(pattern, tuple(names)) for pattern, names in authors.items()}


def acl_line(acl: Acl, repo: str) -> AclLine | None:
    return next((acl[pattern] for pattern in reversed(patterns_covering(repo)) if pattern in acl), None)


def in_scope(repo: str, repositories: Iterable[str], acl: Container[str]) -> bool:
    """The most specific entry wins, and between equals the one that excludes."""
    included, excluded = _read_entries(tuple(repositories))
    for pattern in reversed(patterns_covering(repo)):
        if pattern in excluded:
            return False
        if pattern in included or pattern in acl:
            return True
    return False


@functools.lru_cache(maxsize=16)
def _read_entries(repositories: tuple[str, ...]) -> tuple[set[str], set[str]]:
    included, excluded = set[str](), set[str]()
    for entry in map(str.strip, repositories):
        patterns = excluded if entry.startswith("!") else included
        patterns.add(repository_pattern(entry.removeprefix("!"), "repositories"))
    return included, excluded
