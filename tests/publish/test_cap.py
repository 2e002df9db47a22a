"""`max_pr_cost_usd` among runs that share nothing but the pull request. Here a call's worst case is $1."""

import asyncio
import os
import signal
import subprocess
import threading

import pytest

from nitless.core.errors import ForgeError, OverBudget
from nitless.publish import concurrent_runs, marker_formats, pull_budget
from nitless.publish.history import REPLY_RUN, PullRecord
from nitless.publish.marker_formats import RunSpend, StatusState, StoredCost
from nitless.publish.markers import Markers, has_marker
from nitless.publish.pull_budget import PullBudget
from tests.command import NITLESS
from tests.fakes.model import Hang, findings
from tests.pull_stories import DIVISION, open_pull, status

SMALL_RUN = {"input_price": 0, "output_price": 1000, "max_output_tokens": 1000, "full": True}
PRICES = SMALL_RUN | {"max_cost_usd": 20}  # One run may spend the whole cap, so each must reserve.


@pytest.fixture(autouse=True)
def _short_waits(model, monkeypatch):
    model.always(findings(cost=1))
    monkeypatch.setattr(pull_budget, "backoff", lambda tries: tries / 10)


def cost_comments(pr):
    return [comment for comment in pr.comments() if has_marker(comment.body, "cost")]


async def spent(start, pr, **settings):
    return (await (await start(pr, **settings)).record()).spent


def stop_during_a_call(pr, model, settings, stop):
    prices = {f"NITLESS_{name.upper()}": str(value) for name, value in settings.items() if name != "full"}
    env = os.environ | pr.site.env() | model.env() | prices
    with subprocess.Popen([*NITLESS, "review", pr.url, "--post", "--full"], env=env, stderr=subprocess.DEVNULL) as job:
        assert model.arrived.acquire(timeout=60)
        job.send_signal(stop)


def hold(forge, name, *, after=False):
    """Holds the next call of a method, before or after it reaches the forge, until the second event is set."""
    call, reached, may_go = getattr(forge, name), asyncio.Event(), asyncio.Event()

    async def held(*arguments):
        setattr(forge, name, call)
        result = await call(*arguments) if after else None
        reached.set()
        await may_go.wait()
        return result if after else await call(*arguments)

    setattr(forge, name, held)
    return reached, may_go


@pytest.mark.every_forge
async def test_of_two_runs_that_want_the_last_dollar_at_the_same_moment_the_first_gets_it(
    site, work, model, start, post
):
    pr = open_pull(site, work)
    await post(pr, **PRICES)
    reviews = [await start(pr, max_pr_cost_usd=2.2, **PRICES) for _ in range(2)]
    before = [hold(review.forge, "post_comment") for review in reviews]
    has_reserved, may_read = hold(reviews[0].forge, "post_comment", after=True)
    first, second = (asyncio.create_task(review.run()) for review in reviews)
    await asyncio.gather(*(reached.wait() for reached, _ in before))

    before[0][1].set()
    await has_reserved.wait()
    before[1][1].set()
    refused, _ = await second
    may_read.set()
    served, _ = await first

    assert (served.report.status, refused.report.status, len(model.requests)) == ("complete", "partial", 2)
    assert "Unfinished runs have reserved $1.20" in str(refused.report.reason)
    assert (await spent(start, pr), len(cost_comments(pr))) == (2, 1)


async def test_many_runs_at_once_stay_within_the_cap_and_each_is_counted(github, work, model, start):
    pr = open_pull(github, work)
    reviews = [await start(pr, max_pr_cost_usd=3.5, **PRICES) for _ in range(6)]

    await asyncio.gather(*(review.run() for review in reviews))

    assert 1 <= len(model.requests) == await spent(start, pr) <= 3


async def test_calls_in_parallel_share_a_reservation_that_grows_up_to_the_cap(github, work, start):
    review = await start(open_pull(github, work))
    record = await review.record()
    budgets = [PullBudget(review.forge, review.pull, review.markers, record, review.record_spend) for _ in range(2)]

    async def pay(budget):
        with pytest.raises(OverBudget, match="max_pr_cost_usd"):
            for _ in range(20):
                with await budget.reserve("review", "model", 1) as reservation:
                    assert (await review.record()).reserved >= sum(each.spent for each in budgets) + 1
                    reservation.settle("ok", usd=1)

    for budget in budgets:
        budget.limit_usd, budget.pull_cap_usd = 20, 12
    async with budgets[0].settling(), budgets[1].settling():
        await asyncio.gather(*(pay(budget) for budget in budgets * 3))

    assert 6 <= sum(budget.spent for budget in budgets) == (await review.record()).spent <= 12


@pytest.mark.every_forge
async def test_a_first_review_leaves_one_comment_and_later_ones_leave_one_more(site, work, post):
    pr = open_pull(site, work)
    await post(pr, **PRICES)
    assert (len(pr.comments()), "Review complete" in status(pr)) == (1, True)

    for _ in range(2):
        await post(pr, **PRICES)

    [comment] = cost_comments(pr)
    assert (len(pr.comments()), "$3.00 of" in comment.body, "$3.00 over 3 runs" in status(pr)) == (2, True, True)


async def test_runs_add_no_comment_until_they_need_much_of_what_is_left(site, work, start, post):
    pr, comments = open_pull(site, work), []

    for _ in range(4):
        await post(pr, max_pr_cost_usd=12, **SMALL_RUN)
        comments.append(len(pr.comments()))

    assert (comments, await spent(start, pr)) == ([1, 1, 1, 2], 4)


@pytest.mark.parametrize("settings", [SMALL_RUN, PRICES], ids=["small", "large"])
@pytest.mark.parametrize("arrives", [False, True])
async def test_a_first_review_whose_status_write_fails_counts_its_cost_once(github, work, start, settings, arrives):
    pr = open_pull(github, work)
    review = await start(pr, **settings)
    edit_comment = review.forge.edit_comment

    async def fail_once(*arguments):
        review.forge.edit_comment = edit_comment
        if arrives:
            await edit_comment(*arguments)
        await unreachable()

    review.forge.edit_comment = fail_once

    assert isinstance((await review.run())[1], ForgeError)
    [comment] = pr.comments()
    assert (await spent(start, pr), "Review complete" in comment.body) == (1, arrives)


async def test_a_run_that_pays_nothing_adds_no_comment(github, work, model, post):
    pr = open_pull(github, work)
    await post(pr, **PRICES)
    model.always(findings())
    github.calls.clear()

    await post(pr)
    await post(pr, full=True, input_price=0)

    assert not [call for call in github.calls if call.startswith("POST") and call.endswith("/comments")]


async def test_a_slow_write_of_the_status_comment_loses_no_cost(site, work, start, post):
    pr = open_pull(site, work)
    await post(pr, **PRICES)
    slow = await start(pr)
    has_read, may_write = hold(slow.forge, "edit_comment")
    refreshing = asyncio.create_task(slow.refresh())
    await has_read.wait()

    for _ in range(2):
        await post(pr, **PRICES)
    may_write.set()
    await refreshing

    assert ("In all" in status(pr), await spent(start, pr)) == (False, 3)


@pytest.mark.parametrize(("stop", "counted"), [(signal.SIGTERM, 1), (signal.SIGKILL, 1.5)])
async def test_a_job_that_is_stopped_during_a_call_counts_what_it_may_have_spent(
    github, work, model, start, post, stop, counted
):
    pr = open_pull(github, work)
    model.will(Hang())

    stop_during_a_call(pr, model, PRICES, stop)

    assert await spent(start, pr) == counted
    assert (await post(pr, max_pr_cost_usd=1.9, **PRICES)).status == "partial"
    assert (await post(pr, **PRICES)).status == "complete"
    assert await spent(start, pr) == counted + 1


async def test_a_run_that_is_cancelled_while_it_reserves_leaves_nothing(github, work, model, start):
    pr = open_pull(github, work)
    review = await start(pr, **PRICES)
    has_reserved, may_go = hold(review.forge, "post_comment", after=True)
    running = asyncio.create_task(review.run())
    await has_reserved.wait()

    running.cancel()
    asyncio.get_running_loop().call_later(0.05, may_go.set)

    with pytest.raises(asyncio.CancelledError):
        await running
    assert (pr.comments(), model.requests) == ([], [])


async def test_a_review_that_cannot_be_posted_still_counts(github, work, model, start):
    pr = open_pull(github, work)
    model.will(findings(DIVISION, cost=1))
    review = await start(pr, **PRICES)
    review.forge.post_review = unreachable

    assert isinstance((await review.run())[1], ForgeError)
    assert await spent(start, pr) == 1


async def unreachable(*_):
    raise ForgeError("The forge is down.")


@pytest.mark.parametrize("fault", ["refuses it", "does not list it"])
async def test_no_model_is_called_unless_the_reservation_is_seen(github, work, model, start, fault):
    async def nothing(_):
        return []

    review = await start(open_pull(github, work), **PRICES)
    setattr(review.forge, *(("post_comment", unreachable) if fault == "refuses it" else ("comments", nothing)))

    outcome, error = await review.run()

    assert ("could not be reserved" in str(outcome.report.reason), model.requests) == (True, [])
    assert isinstance(error, ForgeError)


async def test_a_reservation_that_someone_deletes_is_still_settled(github, work, model, start, post):
    pr, answer = open_pull(github, work), threading.Event()
    model.will(findings(cost=1, after=answer))
    review = await start(pr, **PRICES)
    running = asyncio.create_task(review.run())
    await asyncio.to_thread(model.arrived.acquire, timeout=60)

    await review.forge.delete_comment(pr.ref, *await review.forge.comments(pr.ref))
    answer.set()
    await running

    assert await spent(start, pr) == 1


async def test_a_new_key_neither_resets_nor_doubles_the_total(github, work, start, post):
    pr = open_pull(github, work)
    for key in "aabc":
        await post(pr, marker_key=key * 32, **PRICES)

    assert await spent(start, pr, marker_key="d" * 32) == 4


async def test_a_forged_cost_comment_cannot_lower_the_total_and_a_strangers_does_not_count(github, work, start, post):
    pr = open_pull(github, work)
    await post(pr, **PRICES)
    forger = Markers(["another key"], pr.ref, html=True)

    pr.comment(forger.write("cost", StoredCost("a", -5, (RunSpend("b", 1, -5, -5),), -5), "Text."), by="bot")
    pr.comment(forger.write("cost", StoredCost("c", reserved=20), "Text."), by="stranger")

    assert await spent(start, pr) == 1


def test_the_service_adds_answers_that_its_ledger_lacks_to_cancelled_reviews_that_the_comment_lacks():
    posted = StatusState().plus([RunSpend("review", 1, 4, 4), RunSpend(f"{REPLY_RUN}7", 0, 2, 2)])

    assert [PullRecord(state=posted).with_ledger(usd).spent for usd in (0, 4, 4 + 3)] == [6, 6, 9]


async def test_a_cost_comment_is_deleted_before_the_status_comment_forgets_its_run(
    github, work, start, post, monkeypatch
):
    for name, runs in {"_LATEST_RUNS": 1, "_REMEMBERED_RUNS": 2, "_REMEMBERED_PAID_RUNS": 4}.items():
        monkeypatch.setattr(marker_formats, name, runs)
    monkeypatch.setattr(concurrent_runs, "_LONGEST_PAUSE", 0)
    pr = open_pull(github, work)

    for settings in (SMALL_RUN, PRICES, SMALL_RUN, SMALL_RUN, SMALL_RUN):
        await post(pr, **settings)

    assert (await spent(start, pr), cost_comments(pr)) == (5, [])


def test_a_long_history_counts_no_run_twice():
    state = StatusState()
    for number in range(300):
        before, state = state, state.plus([RunSpend(str(number), 1, 0, number % 2)])
        state = state.plus(before.latest)

    assert (state.runs, state.charged, len(state.recent)) == (300, 150, 100)
