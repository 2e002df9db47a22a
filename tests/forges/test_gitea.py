"""What is particular to Gitea."""

import pytest

from nitless.core.errors import Forbidden, WriteUnconfirmed
from nitless.core.pulls import CheckOutcome, RepoRef
from tests.forges.test_contract import on_line, post


@pytest.fixture
def site(gitea):
    return gitea


async def test_a_team_that_only_reads_is_never_taken_for_writers(gitea, forge):
    def add_team(name, permission, members):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), permission)
        wanted = {"name": name, "permission": permission, "includes_all_repositories": True, "units_map": units}
        team = gitea.api("maintainer", "POST", "/orgs/acme/teams", wanted)
        for member in members:
            gitea.api("maintainer", "PUT", f"/teams/{team['id']}/members/{member}")

    gitea.api("maintainer", "POST", "/orgs", {"username": "acme"})
    gitea.api("maintainer", "POST", "/orgs/acme/repos", {"name": "tool", "private": True, "auto_init": True})
    repo = RepoRef(gitea.url, "acme/tool")
    add_team("writers", "write", ["bot", "author"])
    assert [await forge.can_write(repo, login) for login in ("maintainer", "author", "stranger")] == [True, True, False]

    add_team("readers", "read", ["stranger"])
    assert await forge.can_write(repo, "author")
    with pytest.raises(Forbidden, match="administers"):
        await forge.can_write(repo, "stranger")
    assert "only reads" in (await forge.diagnose(repo))[-1].problem

    gitea.api("maintainer", "PUT", "/repos/acme/tool/collaborators/bot", {"permission": "admin"})
    assert [await forge.can_write(repo, login) for login in ("maintainer", "author", "stranger")] == [True, True, False]


async def test_the_draft_of_a_failed_review_is_cleared_though_none_was_seen_before(gitea, forge, pr):
    await forge.reviews(pr.ref)
    gitea.fail("POST", "/reviews$", 500)
    with pytest.raises(WriteUnconfirmed):
        await post(forge, pr, on_line(5), on_line(30))
    pr.review(None, "<!-- nitless -->", [("app.py", 5, "nitless: a finding")], by="bot")

    await post(forge, pr, on_line(5), on_line(30))

    assert [comment.line for comment in pr.inline()] == [5, 30]


async def test_a_verdict_on_a_closed_pull_request_posts_as_a_comment(forge, pr):
    pr.close()

    assert (await post(forge, pr, on_line(5), verdict="request_changes")).verdict == "comment"


async def test_a_bare_block_is_withdrawn_and_one_with_comments_takes_an_administrator(gitea, forge, pr):
    await forge.dismiss_review(pr.ref, await post(forge, pr, verdict="request_changes"), "Fixed")
    assert pr.reviews() == []

    block = await post(forge, pr, on_line(5), verdict="request_changes")
    with pytest.raises(Forbidden, match="administers"):
        await forge.dismiss_review(pr.ref, block, "Fixed")

    gitea.api("maintainer", "PUT", f"{pr.repo.path}/collaborators/bot", {"permission": "admin"})
    await forge.dismiss_review(pr.ref, block, "Fixed")
    assert pr.reviews()[0].dismissed


async def test_a_missing_scope_is_named(gitea, forge_on, pr):
    gitea.add_token("narrow", "bot", ["read:repository", "read:user"])

    problems = [each.problem for each in await forge_on(gitea, "narrow").diagnose(pr.ref.repo) if each.problem]

    assert ["write:issue" in problems[0], "write:repository" in problems[1]] == [True, True]


async def test_a_file_link_opens(gitea, forge, pull_on, http):
    pr = pull_on(gitea, private=False)

    page = await http.get(forge.file_url(pr.ref.repo, pr.head, "my dir/naïve.py", 1))

    assert 'id="L1"' in page.text


async def test_a_change_that_needs_no_review_passes_a_required_check(gitea, forge, pr):
    rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["nitless"]}
    gitea.api("maintainer", "POST", f"{pr.repo.path}/branch_protections", rule)
    check = await forge.open_check(pr.ref.repo, pr.head)

    await forge.close_check(pr.ref.repo, check, CheckOutcome("neutral", "Only lock files changed", waived=True))

    assert [each.state for each in pr.checks()] == ["success"]  # Before 1.25, a warning stops the merge.
    pr.merge()
