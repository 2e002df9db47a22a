"""Runs that need little of `max_pr_cost_usd`, and so reserve in the status comment."""

import asyncio
import signal
from contextlib import suppress

import pytest

from nitless.core.errors import OverBudget
from nitless.publish import concurrent_runs
from nitless.publish.commands import set_paused
from nitless.publish.pull_budget import PullBudget
from tests.fakes.model import Hang, error, findings
from tests.publish.test_cap import SMALL_RUN, _short_waits, hold, spent, stop_during_a_call  # noqa: F401
from tests.pull_stories import DIVISION, counts, open_pull, push, status


async def small_budgets(start, pr, number):
    review = await start(pr)
    record = await review.record()
    budgets = [
        PullBudget(review.forge, review.pull, review.markers, record, review.record_spend) for _ in range(number)
    ]
    for budget in budgets:
        budget.limit_usd, budget.pull_cap_usd = 5, 20
    return budgets


async def pays(budget, usd):
    with suppress(OverBudget):
        (await budget.reserve("review", "model", usd)).settle("ok", usd=usd)


async def test_five_runs_whose_reservations_are_all_lost_and_a_large_one_stay_within_the_cap(github, work, start, post):
    pr = open_pull(github, work)
    await post(pr, model="none")
    forge = (await start(pr)).forge
    [before] = await forge.comments(pr.ref)
    budgets = await small_budgets(start, pr, 6)

    for budget, usd in zip(budgets, [3, 3, 3, 3, 3, 5], strict=True):
        await forge.edit_comment(pr.ref, before, before.body)
        await pays(budget, usd)

    assert [(budget.spent, bool(budget.comment)) for budget in budgets] == [(3, False)] * 5 + [(5, True)]
    await budgets[0].reserve("verification", "model", 0.01)
    assert budgets[0].comment


@pytest.mark.parametrize("is_first_review", [True, False])
async def test_twelve_small_runs_at_once_stay_within_the_cap(github, work, start, post, is_first_review):
    pr = open_pull(github, work)
    if not is_first_review:
        await post(pr, model="none")
    budgets = await small_budgets(start, pr, 12)

    await asyncio.gather(*(pays(budget, 2) for budget in budgets))

    assert 2 <= sum(budget.spent for budget in budgets) <= 20


@pytest.mark.every_forge
async def test_a_small_run_that_is_killed_counts_and_notifies_nobody(site, work, model, start, post):
    pr = open_pull(site, work)
    model.will(findings(DIVISION, cost=1), Hang())
    await post(pr, **SMALL_RUN)
    model.arrived.acquire()
    before = (await (await start(pr)).record()).state, status(pr)

    stop_during_a_call(pr, model, SMALL_RUN, signal.SIGKILL)

    record = await (await start(pr)).record()
    assert (record.spent, (record.state, status(pr))) == (2.5, before)
    assert (await post(pr, max_pr_cost_usd=3, **SMALL_RUN)).status == "partial"
    await set_paused(await start(pr), "maintainer")
    await set_paused(await start(pr), "")
    assert (await post(pr, **SMALL_RUN)).status == "complete"
    assert (await spent(start, pr), await spent(start, pr, marker_key="a" * 32), len(pr.comments())) == (3.5, 3.5, 1)


async def test_a_reservation_that_another_run_overwrites_is_made_again_before_paying(github, work, start, post):
    pr = open_pull(github, work)
    await post(pr, **SMALL_RUN)
    slow, review = await start(pr), await start(pr)
    has_read, may_write = hold(slow.forge, "edit_comment")
    refreshing = asyncio.create_task(slow.refresh())
    await has_read.wait()
    budget = PullBudget(review.forge, review.pull, review.markers, await review.record(), review.record_spend)
    budget.limit_usd, budget.pull_cap_usd = 5, 20
    has_reserved, may_read = hold(review.forge, "edit_comment", after=True)
    paying = asyncio.create_task(pays(budget, 1))
    await has_reserved.wait()

    may_write.set()
    await refreshing
    assert await spent(start, pr) == 1
    may_read.set()
    await paying

    assert (await spent(start, pr), len(pr.comments())) == (2.5, 1)


async def test_a_review_that_a_reservation_overwrites_is_put_back(github, work, model, start, post, monkeypatch):
    pr = open_pull(github, work)
    await post(pr, **SMALL_RUN)
    review = await start(pr)
    budget = PullBudget(review.forge, review.pull, review.markers, await review.record(), review.record_spend)
    budget.limit_usd, budget.pull_cap_usd = 5, 20
    has_read, may_write = hold(review.forge, "edit_comment")
    paying = asyncio.create_task(pays(budget, 1))
    await has_read.wait()

    async def let_it_reserve(_):
        may_write.set()
        await paying

    monkeypatch.setattr(concurrent_runs, "wait_for_slower_runs", let_it_reserve)
    model.will(findings(DIVISION | {"severity": "low"}, cost=1))  # Only the status comment holds a minor finding.
    await post(pr, **SMALL_RUN)

    assert (counts(pr), len((await review.record()).entries), await spent(start, pr)) == ((1, 0, 0), 1, 3.5)


@pytest.mark.parametrize("is_posted", [True, False])
async def test_a_small_run_that_is_billed_nothing_leaves_no_reservation(github, work, model, start, post, is_posted):
    pr = open_pull(github, work)
    await post(pr, **SMALL_RUN)
    review = await start(pr, **SMALL_RUN)
    model.always(error(401))
    if not is_posted:
        push(pr, {"README.md": "A newer commit.\n"})

    _, delivered = await review.run()

    assert (len(model.requests), delivered.superseded, await spent(start, pr)) == (2, not is_posted, 1)


async def test_a_small_run_that_is_cancelled_counts_without_a_new_comment(github, work, model, start, post):
    pr = open_pull(github, work)
    await post(pr, **SMALL_RUN)
    model.arrived.acquire()
    model.will(Hang())
    running = asyncio.create_task((await start(pr, **SMALL_RUN)).run())
    await asyncio.to_thread(model.arrived.acquire, timeout=60)

    running.cancel()

    with pytest.raises(asyncio.CancelledError):
        await running
    assert (len(pr.comments()), await spent(start, pr)) == (1, 2)
