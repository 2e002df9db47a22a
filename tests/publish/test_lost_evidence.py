"""An earlier result stops counting once it no longer covers the pull request."""

import asyncio

import pytest
from msgspec.structs import replace

from nitless.publish.commands import resolve_all, set_paused
from nitless.publish.shared_head import recorded_gate
from tests.fakes.model import Hang, findings
from tests.publish.test_closing import GUARDED, fixed_if_shown
from tests.pull_stories import DIVISION, LAST, MEAN, SAFE_MEAN, counts, open_pull, push, stats, status, thread

STILL_WRONG = MEAN.replace("sum(values)", "sum(values, 0)")


def standing(pr):
    return [review.verdict for review in pr.reviews() if review.verdict != "comment" and not review.dismissed]


@pytest.mark.parametrize("is_paused", [False, True])
async def test_an_approval_does_not_outlast_a_push_that_went_unread(github, work, post, start, is_paused):
    pr = open_pull(github, work)
    await post(pr, auto_approve=True)
    if is_paused:
        await set_paused(await start(pr, auto_approve=True), "maintainer")
    assert standing(pr) == ["approve"]

    push(pr, {"more.py": "value = 1 / 0\n"})
    await post(pr, auto_approve=True, max_cost_usd=0)
    assert standing(pr) == []


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_removing_a_findings_comment_neither_passes_nor_approves(github, work, model, post, start, is_deleted):
    pr, settings = open_pull(github, work), {"fail_on": "high", "auto_approve": True}
    model.always(findings(DIVISION))
    await post(pr, **settings)
    review = await start(pr, **settings)
    [entry] = (await review.record()).entries
    if is_deleted:
        await review.forge.delete_comment(pr.ref, entry.comment)
    else:
        await review.forge.edit_comment(pr.ref, entry.comment, "Nothing to see.")

    assert (await review.refresh(), standing(pr)) == ("blocked", [])
    model.always(findings())
    await post(pr, full=True, **settings)
    assert (counts(pr), standing(pr), pr.checks()[-1].state) == ((1, 0, 0), [], "failure")
    assert entry.fingerprint in status(pr)


@pytest.mark.parametrize(("by", "approvals"), [("author", []), ("maintainer", ["approve"])])
async def test_deleting_the_status_comment_as_well_leaves_the_review_partial(
    github, work, model, post, start, by, approvals
):
    pr, settings = open_pull(github, work), {"fail_on": "high", "auto_approve": True}
    model.will(findings(DIVISION))
    await post(pr, **settings)
    review = await start(pr, **settings)
    record = await review.record()
    for comment in (record.entries[0].comment, record.status):
        await review.forge.delete_comment(pr.ref, comment)

    for _ in range(2):
        await post(pr, **settings)
        assert (pr.checks()[-1].state, standing(pr), "were deleted" in status(pr)) == ("failure", [], True)
    assert await resolve_all(review, by) == 1
    await post(pr, **settings)
    assert (pr.checks()[-1].state, standing(pr)) == ("success", approvals)


async def test_a_pass_against_one_target_branch_does_not_count_for_another(github, work, post, start):
    pr = open_pull(github, work)
    await post(pr, fail_on="high")
    review = await start(pr)
    record = await review.record()
    assert recorded_gate(review.pull, record, "high") == "passed"
    assert recorded_gate(replace(review.pull, base_branch="release"), record, "high") == "unknown"


@pytest.fixture
async def broken(github, work, start, bubblewrap):
    """A pull request whose head has been seen to break a check."""
    pr = open_pull(github, work, {".nitless.toml": 'checks = ["! grep -q mean stats.py"]\n'})
    await (await start(pr, run_checks=True, verdicts=True)).run()
    assert (pr.checks()[-1].state, standing(pr)) == ("failure", ["request_changes"])
    return pr


async def test_a_check_that_is_not_run_again_stays_broken_for_that_head(broken, post, start):
    await post(broken, verdicts=True)
    assert (broken.checks()[-1].state, standing(broken)) == ("failure", ["request_changes"])
    assert "grep -q mean" in status(broken)
    assert await (await start(broken)).refresh() == "blocked"

    push(broken, {"stats.py": stats(LAST)})
    await post(broken, verdicts=True)
    assert (broken.checks()[-1].state, standing(broken)) == ("success", [])


async def test_a_cancelled_review_leaves_a_broken_checks_failure(broken, model, start):
    assert model.arrived.acquire(timeout=60)  # The first review's request.
    model.always(Hang())
    running = asyncio.create_task((await start(broken, full=True)).run())
    assert await asyncio.to_thread(model.arrived.acquire, timeout=60)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert broken.checks()[-1].state == "failure"


@pytest.mark.parametrize(
    ("by", "edited", "approves"),
    [("author", STILL_WRONG, False), ("author", SAFE_MEAN, True), ("maintainer", STILL_WRONG, True)],
)
async def test_the_author_needs_evidence_besides_a_resolved_thread(github, work, model, post, by, edited, approves):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, auto_approve=True)
    pr.resolve(thread(pr, DIVISION), by=by)
    for files in ({"stats.py": stats(edited, LAST)}, {"more.py": "value = 1\n"}):
        push(pr, files)
        await post(pr, auto_approve=True)
    assert (counts(pr), standing(pr)) == ((0, 1, 0), ["approve"] * approves)


async def test_the_model_can_confirm_a_fix_whose_thread_the_author_resolved(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, auto_approve=True)
    pr.resolve(thread(pr, DIVISION), by="author")
    model.always(fixed_if_shown("if not values"))
    push(pr, {"stats.py": stats(GUARDED, LAST)})
    for _ in range(2):
        await post(pr, auto_approve=True)
    assert standing(pr) == ["approve"]


async def test_deleting_the_comment_does_not_erase_the_authors_dismissal(github, work, model, post, start):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, auto_approve=True)
    pr.reply(thread(pr, DIVISION), "/nitless:dismiss", by="author")
    review = await start(pr, auto_approve=True)
    await review.refresh()
    [entry] = (await review.record()).entries
    await review.forge.delete_comment(pr.ref, entry.comment)

    await review.refresh()
    await post(pr, auto_approve=True, full=True)
    assert (standing(pr), counts(pr)) == ([], (0, 0, 1))


async def test_a_dismissal_that_may_have_been_edited_in_earns_no_approval(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, auto_approve=True)
    pr.reply(thread(pr, DIVISION), "Please fix this.", by="maintainer")
    github.hub.find(pr.repo.name).topics[pr.number].inline[-1].created -= 60
    pr.edit(pr.inline()[-1], "/nitless:dismiss", by="author")
    await post(pr, auto_approve=True)
    assert (standing(pr), counts(pr)) == ([], (0, 0, 1))


async def test_a_new_key_does_not_drop_an_open_finding(github, work, model, post):
    pr = open_pull(github, work)
    model.will(findings(DIVISION))
    await post(pr, fail_on="high")
    assert (await post(pr, fail_on="high", marker_key="another key, long enough")).status == "partial"
    assert pr.checks()[-1].state == "failure"


async def test_full_does_not_override_a_pause(github, work, model, post, start):
    pr = open_pull(github, work)
    await set_paused(await start(pr), "maintainer")
    assert ((await post(pr, full=True)).skip_code, model.requests) == ("paused", [])


async def test_resolve_is_stored_although_the_status_comment_was_deleted(github, work, model, post, start):
    pr = open_pull(github, work)
    model.always(findings(DIVISION))
    await post(pr)
    review = await start(pr)
    await review.forge.delete_comment(pr.ref, (await review.record()).status)

    assert await resolve_all(review, "maintainer") == 1
    await post(pr)
    assert counts(pr) == (0, 0, 1)
