"""Two runs on one head, which share nothing but the pull request."""

import asyncio
import threading

import pytest

from nitless.core.errors import ForgeError
from nitless.publish import concurrent_runs
from tests.command import review_json
from tests.fakes.model import finding, findings
from tests.pull_stories import DIVISION, INDEX, counts, open_pull, ours, push, status, thread

REWORDED = DIVISION | {"title": "Division by zero on an empty list", "quote": "total / len(values)"}
SIBLING = finding("stats.py", 24, "total = sum(values)", title="Division by a zero total")
ON_THE_SAME_CODE = DIVISION | {"title": "A generator has no length", "failure_scenario": "It raises TypeError."}
ALONE = finding("README.md", 1, "There are no helpers.", title="The README is out of date")


@pytest.fixture
def examined(start, model):
    async def examine(pr, *found, **settings):
        model.will(findings(*found, cost=1))
        review = await start(pr, full=True, **settings)
        return review, await review.examine(await review.record())

    return examine


async def deliver_blind(first, second, before="post_review", checks=(None, None)):
    """The second run has looked for news already when the first posts: it is about to make the call `before`."""
    review, outcome = second
    call, done = getattr(review.forge, before), []

    async def after_the_first(*arguments):
        done.append(done or await first[0].deliver(first[1], checks[0]))
        return await call(*arguments)

    setattr(review.forge, before, after_the_first)
    return await review.deliver(outcome, checks[1])


async def unreachable(*_):
    raise ForgeError("The forge is down.")


def blocks(pr):
    return [review.verdict for review in pr.reviews() if review.verdict != "comment" and not review.dismissed]


@pytest.mark.parametrize("is_first_review", [True, False])
async def test_the_run_that_ends_later_posts_only_what_the_other_missed(site, work, post, examined, is_first_review):
    pr = open_pull(site, work)
    if not is_first_review:
        await post(pr)
    (one, its_outcome), (other, outcome) = await examined(pr, DIVISION), await examined(pr, REWORDED, INDEX)
    await one.deliver(its_outcome, None)
    site.calls.clear()
    delivered = await other.deliver(outcome, None)
    assert (len(ours(pr)), counts(pr), "$2.00 over" in status(pr)) == (2, (2, 0, 0), True)
    if not is_first_review or (await other.forge.pull(pr.ref)).comment_count:  # Else it could not tell beforehand.
        assert (delivered.new_findings, any(call.startswith("DELETE") for call in site.calls)) == (1, False)


@pytest.mark.every_forge
@pytest.mark.parametrize("is_first_review", [True, False])
async def test_runs_that_post_at_the_same_moment_end_with_one_of_each(site, work, post, examined, is_first_review):
    pr = open_pull(site, work)
    if not is_first_review:
        await post(pr)
    first = await examined(pr, DIVISION, INDEX, verdicts=True)
    second = await examined(pr, REWORDED, INDEX, verdicts=True)
    await deliver_blind(first, second)
    assert sorted(comment.line for comment in ours(pr)) == [25, 30]
    assert (counts(pr), blocks(pr)) == ((2, 0, 0), ["request_changes"])
    assert not any(REWORDED["title"] in comment.body for comment in ours(pr))
    assert "$2.00 over" in status(pr)


@pytest.mark.every_forge
@pytest.mark.parametrize("before", ["edit_comment", "close_check"])
async def test_a_clean_run_does_not_overwrite_what_another_found_a_moment_ago(site, work, post, examined, before):
    pr = open_pull(site, work)
    await post(pr)
    first, second = await examined(pr, DIVISION, fail_on="high"), await examined(pr, fail_on="high")
    await deliver_blind(first, second, before, [await review.open_check() for review, _ in (first, second)])
    assert (counts(pr), [check.state for check in pr.checks()]) == ((1, 0, 0), ["failure"])


async def test_a_cost_that_a_slower_run_overwrites_is_put_back(github, work, examined):
    pr = open_pull(github, work)
    first, slow, last = [await examined(pr, found) for found in (DIVISION, INDEX, DIVISION)]
    edit_comment, has_read, overwritten = slow[0].forge.edit_comment, asyncio.Event(), asyncio.Event()
    may_write, last_edit = asyncio.Event(), last[0].forge.edit_comment

    async def write_late(*arguments):
        has_read.set()
        await may_write.wait()
        await edit_comment(*arguments)
        overwritten.set()

    async def write_first(*arguments):
        await last_edit(*arguments)
        may_write.set()
        await overwritten.wait()

    async def deliver_last():
        await has_read.wait()
        await last[0].deliver(last[1], None)

    slow[0].forge.edit_comment, last[0].forge.edit_comment = write_late, write_first
    await asyncio.gather(deliver_blind(first, slow), deliver_last())
    assert (counts(pr), "$3.00 over 3 runs" in status(pr)) == ((2, 0, 0), True)


@pytest.mark.parametrize("posts_a_review", [True, False])
async def test_a_run_with_no_findings_waits_to_see_that_its_cost_stays(
    github, work, post, examined, monkeypatch, posts_a_review
):
    pr = open_pull(github, work)
    await post(pr)
    (slow, slows), (quick, outcome) = await examined(pr), await examined(pr)
    edit_comment, has_read, may_write = slow.forge.edit_comment, asyncio.Event(), asyncio.Event()

    async def write_late(*arguments):
        has_read.set()
        await may_write.wait()
        await edit_comment(*arguments)

    async def let_the_slow_run_finish(_):
        if not may_write.is_set():
            may_write.set()
            await delivery

    slow.forge.edit_comment = write_late
    monkeypatch.setattr(concurrent_runs, "wait_for_slower_runs", let_the_slow_run_finish)
    delivery = asyncio.create_task(slow.deliver(slows, None))
    await has_read.wait()
    await (quick.deliver(outcome, None) if posts_a_review else quick.record_spend(outcome.report.usage, outcome.run))

    assert (delivery.done(), (await quick.record()).state.usd) == (True, 2)


async def test_three_runs_at_once_converge_and_each_is_counted(site, work, examined):
    pr = open_pull(site, work, {"README.md": "There are no helpers.\n"})
    runs = [await examined(pr, found, INDEX, ALONE) for found in (DIVISION, REWORDED, DIVISION)]
    await asyncio.gather(*(review.deliver(outcome, None) for review, outcome in runs))
    assert (sorted(comment.line for comment in ours(pr)), len(pr.comments())) == ([25, 30], 2)
    assert (counts(pr), "$3.00 over 3 runs" in status(pr)) == ((3, 0, 0), True)


@pytest.mark.parametrize("is_blind", [False, True])
@pytest.mark.parametrize(
    ("first_found", "second_found"),
    [
        ([DIVISION, SIBLING], [DIVISION]),
        ([DIVISION, ON_THE_SAME_CODE], [ON_THE_SAME_CODE]),
        ([DIVISION], [ON_THE_SAME_CODE, DIVISION]),
    ],
)
async def test_a_different_finding_nearby_is_not_taken_for_a_repeat(
    github, work, examined, first_found, second_found, is_blind
):
    pr = open_pull(github, work)
    first, second = await examined(pr, *first_found), await examined(pr, *second_found)
    if is_blind:
        await deliver_blind(first, second)
    else:
        await first[0].deliver(first[1], None)
        await second[0].deliver(second[1], None)
    assert (len(ours(pr)), counts(pr)) == (2, (2, 0, 0))
    assert all(thread(pr, found) for found in first_found + second_found)


@pytest.mark.parametrize("is_blind", [False, True])
async def test_a_comment_under_another_key_does_not_lift_the_block(github, work, post, examined, is_blind):
    pr = open_pull(github, work)
    first = await examined(pr, DIVISION, marker_key="another key, long enough for one")
    second = await examined(pr, REWORDED, verdicts=True)
    if is_blind:
        await deliver_blind(first, second)
    else:
        await first[0].deliver(first[1], None)
        await second[0].deliver(second[1], None)
    push(pr, {"README.md": "Text.\n"})
    await post(pr, verdicts=True)
    assert (counts(pr), blocks(pr)) == ((1, 0, 0), ["request_changes"])


@pytest.mark.every_forge
async def test_a_repeat_that_someone_has_answered_stays(site, work, post, examined):
    pr = open_pull(site, work, {"README.md": "There are no helpers.\n"})
    first, second = await examined(pr, DIVISION, ALONE), await examined(pr, DIVISION, ALONE)
    second[0].forge.delete_comment = unreachable
    await deliver_blind(first, second)
    pr.reply(ours(pr)[-1], "When is it empty?")
    pr.comment("Which part of the README?")
    push(pr, {"notes.txt": "Text.\n"})
    await post(pr)
    assert (len(ours(pr)), sum(":finding:" in comment.body for comment in pr.comments())) == (2, 2)
    assert counts(pr) == (2, 0, 0)


async def test_a_clean_run_does_not_approve_over_what_the_other_found(github, work, examined):
    pr = open_pull(github, work)
    options = {"verdicts": True, "auto_approve": True, "fail_on": "high"}
    first, (review, outcome) = await examined(pr, DIVISION, **options), await examined(pr, **options)
    await first[0].deliver(first[1], None)
    await review.deliver(outcome, await review.open_check())
    assert (blocks(pr), counts(pr), pr.checks()[0].state) == (["request_changes"], (1, 0, 0), "failure")


async def test_what_a_run_could_not_tidy_is_tidied_by_the_next(github, work, post, examined):
    pr = open_pull(github, work)
    first, second = await examined(pr, DIVISION), await examined(pr, DIVISION)
    second[0].forge.delete_comment = unreachable
    await deliver_blind(first, second)
    assert (len(ours(pr)), len(pr.comments())) == (2, 2)
    push(pr, {"README.md": "Text.\n"})
    await post(pr)
    assert (len(ours(pr)), "$2.00 over 3 runs" in status(pr)) == (1, True)


@pytest.mark.any_forge
async def test_two_commands_that_are_answered_together_leave_one_of_each(site, work, model):
    pr = open_pull(site, work)
    together = threading.Barrier(2, timeout=60)
    model.always(lambda _: (together.wait(), findings(DIVISION, INDEX))[1])
    env = site.env() | model.env() | {"NITLESS_VERIFY": "false"}
    await asyncio.gather(*(asyncio.to_thread(review_json, pr.url, "--post", env=env) for _ in range(2)))
    assert (len(ours(pr)), counts(pr), "2 runs" in status(pr)) == (2, (2, 0, 0), True)
