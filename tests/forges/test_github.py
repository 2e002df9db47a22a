"""What is particular to GitHub."""

import pytest

from nitless.core.errors import Forbidden, RateLimited, Rejected
from nitless.core.pulls import Anchor, CheckOutcome, DraftComment, User
from tests.forges.test_contract import on_line, post, threads


@pytest.fixture
def site(github):
    return github


@pytest.mark.parametrize(
    "bad",
    [
        on_line(15),
        on_line(5, "x" * 65_537),
        DraftComment(Anchor("app.py", "app.py", None, 30, start=5), "Across two hunks"),
        DraftComment(Anchor("other.py", "other.py", None, 1), "Not in the diff"),
    ],
)
async def test_one_bad_comment_rejects_the_review_and_stores_nothing(forge, pr, bad):
    with pytest.raises(Rejected, match=r"could not be resolved|too long"):
        await post(forge, pr, on_line(5), bad)

    assert pr.inline() == pr.reviews() == []


async def test_a_range_of_one_line_is_sent_as_a_line(forge, pr):
    await post(forge, pr, DraftComment(Anchor("app.py", "app.py", None, 5, start=5), "One line"))

    assert [(comment.start, comment.line) for comment in pr.inline()] == [(None, 5)]


async def test_the_token_of_actions_comments_where_it_may_not_approve_and_cannot_resolve(github, forge_on, pr):
    forge = forge_on(github, "actions")

    posted = await post(forge, pr, on_line(5), verdict="approve")

    assert (posted.author, posted.verdict) == (User("github-actions[bot]", is_bot=True), "comment")
    with pytest.raises(Forbidden, match="contents: write"):
        await forge.resolve_thread(pr.ref, (await threads(forge, pr))[0])


async def test_an_installation_token_without_a_prefix_still_knows_its_name(github, forge_on):
    github.hub.tokens["v1.old"] = github.hub.tokens[github.tokens["bot"]]

    assert (await forge_on(github, env=github.env() | {"GITHUB_TOKEN": "v1.old"}).me()).login == "nitless[bot]"


async def test_a_token_that_cannot_make_check_runs_sets_a_status(github, forge_on, pr):
    github.add_token("statuses", "github-actions[bot]", {"statuses": "write"})
    for role in ("bot-account", "statuses"):
        forge = forge_on(github, role)
        check = await forge.open_check(pr.ref.repo, pr.head)
        await forge.close_check(pr.ref.repo, check, CheckOutcome("failure", f"{role} 🙂" + "!" * 200))
        assert [(each.state, each.title.split()[0]) for each in pr.checks()] == [("failure", role)]


async def test_a_read_only_token_is_refused_once_with_the_permission_to_grant(github, forge_on, pr):
    forge = forge_on(github, "read-only")

    with pytest.raises(Forbidden, match="checks: write"):
        await forge.open_check(pr.ref.repo, pr.head)
    with pytest.raises(Forbidden, match="pull-requests: write"):
        await post(forge, pr, on_line(5))

    assert len(github.calls) == len(set(github.calls))


@pytest.mark.parametrize("after", [True, False])
async def test_a_502_leaves_no_check_run_spinning(github, forge, pr, after):
    github.fail("POST", "/check-runs$", after=after)

    await forge.close_check(pr.ref.repo, await forge.open_check(pr.ref.repo, pr.head), CheckOutcome("success", "Clean"))

    assert [run["status"] for run in github.hub.find(pr.repo.name).checks] == ["completed"]


async def test_many_threads_take_few_calls(github, forge, pr):
    await post(forge, pr, *(on_line(5, f"Finding {number}") for number in range(101)))
    pr.resolve(pr.inline()[-1])
    reviews = await forge.reviews(pr.ref)
    github.calls.clear()

    found = await forge.threads(pr.ref, reviews)

    assert [thread.resolved_by for thread in found] == [None] * 100 + [User("maintainer")]
    assert len(github.calls) == 4


async def test_threads_are_still_found_without_graphql(github, forge, pr, caplog):
    await post(forge, pr, on_line(5))
    pr.dislike(pr.inline()[0])
    github.fail("POST", "/graphql$", 403, times=9, message="Blocked")

    (thread,) = await threads(forge, pr)

    assert thread.disliked_by == (User("maintainer"),)
    assert "count as open" in caplog.text
    with pytest.raises(Forbidden):
        await forge.resolve_thread(pr.ref, thread)


async def test_a_spent_hourly_limit_says_how_long_to_wait(github, forge, pr, clock):
    github.hub.remaining = 0

    with pytest.raises(RateLimited) as limited:
        await forge.pull(pr.ref)

    assert (limited.value.retry_after > 3000, clock.waits) == (True, [])


async def test_a_secondary_limit_that_names_no_wait_gets_a_minute(github, forge, pr, clock):
    github.fail("POST", "/comments$", 403, message="You have exceeded a secondary rate limit.")

    await forge.post_comment(pr.ref, "Once")

    assert (clock.waits, len(pr.comments())) == ([60], 1)


async def test_a_user_token_lists_its_repositories_and_the_last_updated_pull_comes_first(github, forge_on, pr):
    forge = forge_on(github, "bot-account")
    newer = pr.repo.open_pull("another")
    pr.comment("Bump")

    assert list(await forge.repositories()) == [pr.ref.repo]
    assert [pull.ref.number for pull in await forge.recent_pulls(pr.ref.repo, 5)] == [pr.number, newer.number]
    assert [each for each in await forge.diagnose(pr.ref.repo) if each.problem] == []


def test_the_fake_notices_traffic_that_breaks_the_description(github, pr):
    for body in ({"event": "APPROVED"}, {"comments": [{"path": "app.py", "body": "x", "new_position": 5}]}):
        with pytest.raises(AssertionError):
            github.api("bot", "POST", f"{pr.path}/reviews", body)
        assert github.hub.violations.pop()


async def test_polling_obeys_the_interval_and_takes_a_classic_token(github, forge_on):
    inbox = forge_on(github, "bot-account").inbox
    assert (await inbox.unread(), inbox.interval) == ([], 90)

    github.hub.tokens["github_pat_canary"] = github.hub.tokens[github.tokens["bot-account"]]
    for token in ("github_pat_canary", github.tokens["bot"]):
        with pytest.raises(Forbidden, match="classic"):
            await forge_on(github, env=github.env() | {"GITHUB_TOKEN": token}).inbox.unread()
