from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.policy.access import RepoAccess
from nitless.policy.scope import acl_line, in_scope, parse_acl

ACL = parse_acl(
    [
        "\ufeff# Who gets reviews\r",
        "",
        "Acme => *",
        "lab/tool => *, !Dependabot # noisy",
        "lab/* => author,@maintainer",
    ],
    "acl",
)


@pytest.mark.parametrize(
    ("repo", "repositories", "expected"),
    [
        ("acme/api", [], False),
        ("acme/api", ["ACME/Api"], True),
        ("acme/api-docs", ["acme/api"], False),
        ("acme/api", ["acme/*"], True),
        ("acme/api", ["acme"], True),
        ("acme/group/api", ["acme/*"], True),
        ("acme-labs/api", ["acme/*"], False),
        ("acme/api", ["!acme/api", "acme/*"], False),
        ("acme/api", ["acme/api", "!acme/api"], False),
        ("acme/api", ["!acme/web"], False),
        ("acme/api", ["acme/*", " !acme/api.git "], False),
        ("acme/api", ["*"], True),
        ("acme/api", ["*", "!acme/*"], False),
        ("acme/api", ["!acme/*", "acme/api"], True),
    ],
)
def test_scope_is_explicit(repo, repositories, expected):
    assert in_scope(repo, repositories, ()) is expected


def test_an_acl_line_puts_its_repositories_in_scope_unless_they_are_shut_out():
    assert in_scope("acme/api", [], ACL)
    assert not in_scope("other/api", [], ACL)
    assert not in_scope("lab/tool", ["!lab/tool"], ACL)


@pytest.mark.parametrize(
    ("repo", "login", "expected"),
    [
        ("acme/api", "stranger", True),
        ("Lab/Tool", "stranger", True),
        ("lab/tool", "dependabot[bot]", False),
        ("lab/other", "stranger", False),
        ("lab/other", "MAINTAINER", True),
    ],
)
def test_the_most_specific_acl_line_wins(repo, login, expected):
    assert acl_line(ACL, repo).admits(login) is expected


@pytest.mark.parametrize(
    "line",
    ["acme", "acme =>", "acme => a => b", "=> *", "acme/a* => *", "acme => !*", "acme => *, !a; !b", 'acme => *, !"a"'],
)
def test_a_bad_acl_line_is_named(line):
    with pytest.raises(UsageError, match="acl, line 2"):
        parse_acl(["acme => *", line], "acl")


async def is_trigger_user(login, allowed_users, *, can_write):
    forge = SimpleNamespace(can_write=AsyncMock(return_value=can_write))
    return await RepoAccess(forge, RepoRef("https://forge.example", "acme/tool"), allowed_users).is_trigger_user(login)


async def test_a_list_of_users_replaces_the_write_check():
    assert await is_trigger_user("author", None, can_write=True)
    assert not await is_trigger_user("stranger", None, can_write=False)
    assert await is_trigger_user("Stranger", ["@stranger"], can_write=False)
    assert not await is_trigger_user("author", [], can_write=True)
    assert not await is_trigger_user("author", ["*"], can_write=True)
    assert not await is_trigger_user("author[bot]", ["author"], can_write=False)
