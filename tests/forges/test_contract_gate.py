"""What a required check shows under `fail_on`, on every forge."""

import asyncio
import threading
import time
from dataclasses import replace
from functools import partial

import pytest

from nitless.publish.commands import accept_unread
from tests.fakes.model import error, findings
from tests.pull_stories import DIVISION, open_pull, push, status

pytestmark = pytest.mark.every_forge

NO_KEY = {"base_url": None, "api_key": None, "model": None, "marker_key": "lasting"}


def states(pr):
    return {check.state for check in pr.checks()}


@pytest.fixture
def gated(post):
    return partial(post, fail_on="high")


@pytest.fixture
def accept(start):
    async def say(pr, commit="", seconds_ago=0):
        return await accept_unread(await start(pr), "maintainer", commit, time.time() - seconds_ago)

    return say


async def test_unread_code_fails_the_check_and_the_way_out_is_named(site, work, model, gated):
    pr = open_pull(site, work)
    model.always(error(400))
    for cause in ({"max_cost_usd": 0}, {"max_diff_lines": 1}, {}, NO_KEY):
        await gated(pr, **cause)
        [check] = pr.checks()
        assert (check.state, "/nitless:accept" in check.title) == ("failure", True), cause
        assert "`ignore`" in status(pr) and f"/nitless:accept {pr.head[:10]}" in status(pr)


async def test_structural_checks_alone_pass_if_meant_and_never_approve(site, work, model, gated):
    pr = open_pull(site, work)
    report = await gated(pr, model="none", verdicts=True, auto_approve=True)
    assert (states(pr), report.verdict, pr.reviews(), model.requests) == ({"success"}, "comment", [], [])
    assert "only the structural pass ran" in status(pr)
    assert (await gated(pr)).usage.calls == 1, "it must not count as read"


async def test_an_acceptance_holds_for_one_head_and_earns_no_approval(site, work, model, gated, accept):
    pr = open_pull(site, work)
    unread = partial(gated, pr, max_cost_usd=0, verdicts=True, auto_approve=True)
    assert "no review yet" in await accept(pr)
    await unread()
    assert "latest commit is" in await accept(pr, "0123abcd")
    assert "after your comment" in await accept(pr, seconds_ago=600)
    assert states(pr) == {"failure"}

    assert await accept(pr, pr.head[:7]) is None
    assert states(pr) == {"success"}
    assert "accepted** by `maintainer`" in status(pr) and "fails the check" not in status(pr)
    await unread()
    assert (states(pr), pr.reviews(), model.requests) == ({"success"}, [], [])

    push(pr, {"more.py": "value = 1\n"})
    assert "no review yet" in await accept(pr)
    await unread()
    assert states(pr) == {"failure"}


async def test_an_acceptance_lifts_no_finding(site, work, model, gated, accept):
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    await gated(pr)
    assert "did not fail the check for unread code" in await accept(pr)
    push(pr, {"more.py": "value = 1\n"})
    await gated(pr, max_cost_usd=0)

    assert await accept(pr) is None
    assert states(pr) == {"failure"} and "open finding still fails" in status(pr)


async def test_a_review_that_is_cancelled_or_overtaken_fails_the_check(site, work, model, start):
    pr = open_pull(site, work, {".nitless.toml": 'fail_on = "high"'})
    model.will(replace(findings(), after=threading.Event()))
    running = asyncio.create_task((await start(pr)).run())
    assert await asyncio.to_thread(model.arrived.acquire, timeout=60)
    running.cancel()
    await asyncio.wait([running])
    assert states(pr) == {"failure"}

    review, old_head = await start(pr), pr.head
    check, outcome = await review.open_check(), await review.examine(await review.record())
    push(pr, {"more.py": "value = 1\n"})
    assert (await review.deliver(outcome, check)).gate == "unknown"
    assert {check.state for check in pr.repo.checks(old_head)} == {"failure"}


@pytest.mark.parametrize("branch", ["topic", "copy"])
async def test_a_second_pull_request_with_the_same_head_does_not_clear_the_first(site, work, model, gated, branch):
    first = open_pull(site, work)
    first.repo.push("release")
    push(first, {"more.py": "value = 1\n"})
    second = first.repo.open_pull(branch, base="release")
    await gated(second)
    assert any("unread code" in check.title for check in first.checks() if check.state == "failure")

    model.will(findings(DIVISION))
    await gated(first)
    await gated(second)
    assert states(first) == {"failure"} and "no findings" in status(second)

    first.close()
    await gated(second)
    assert "success" in states(second)


async def test_a_run_with_no_gate_keeps_the_failure_of_another_pull_request(site, work, model, gated, post):
    first = open_pull(site, work)
    first.repo.push("release", revision="main")
    model.will(findings(DIVISION))
    await gated(first)
    await post(first.repo.open_pull(base="release"))
    assert states(first) == {"failure"}


async def test_a_pass_does_not_replace_a_failure_from_the_same_moment(site, work, model, start, gated):
    first = open_pull(site, work)
    second = await start(first.repo.open_pull("copy"), fail_on="high")
    close_check = second.close_check

    async def close_after_the_other_review(check, outcome):
        if outcome.conclusion == "success":
            model.will(findings(DIVISION))
            await gated(first)
        await close_check(check, outcome)

    second.close_check = close_after_the_other_review
    await second.run()

    assert states(first) == {"failure"}


@pytest.mark.parametrize("site", ["bitbucket_cloud"], indirect=True)
async def test_each_branch_keeps_its_own_status_where_a_status_names_one(site, work, gated):
    first = open_pull(site, work)
    await gated(first)
    await gated(first.repo.open_pull("copy"))
    kept = {status["key"]: status for status in first.repo.stored.statuses}.values()
    assert {(status["name"], status["refname"]) for status in kept} == {("nitless", "topic"), ("nitless", "copy")}


@pytest.mark.parametrize("site", ["gitea"], indirect=True)
async def test_with_every_trace_deleted_the_check_stays_failed_until_all_is_read_again(
    site, work, model, start, gated, accept
):
    pr = open_pull(site, work)
    model.always(findings(DIVISION))
    await gated(pr)
    for review in site.api("maintainer", "GET", f"{pr.path}/reviews"):
        site.api("bot", "DELETE", f"{pr.path}/reviews/{review['id']}")
    for comment in pr.comments():
        pr.delete(comment)
    review = await start(pr, fail_on="high")
    assert not (await review.record()).signatures

    assert (await review.refresh(), "no review yet" in await accept(pr), states(pr)) == (None, True, {"failure"})
    push(pr, {"README.md": "Only this is new.\n"})
    await gated(pr)
    assert ("def mean" in model.requests[-1].text, states(pr), len(pr.inline())) == (True, {"failure"}, 1)
