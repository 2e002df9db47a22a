"""An earlier result stops counting once it no longer covers the pull request."""

import pytest
from msgspec.structs import replace

from nitless.publish.shared_head import recorded_gate
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, counts, open_pull, push, status, thread


def standing(pr):
    return [review.verdict for review in pr.reviews() if review.verdict != "comment" and not review.dismissed]


@pytest.mark.parametrize("is_paused", [False, True])
async def test_an_approval_does_not_outlast_a_push_that_went_unread(github, work, post, start, is_paused):
    pr = open_pull(github, work)
    await post(pr, auto_approve=True)
    if is_paused:
        await (await start(pr, auto_approve=True)).set_paused("maintainer")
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

    assert (await review.refresh(), standing(pr)) == ("unknown", [])
    assert "deleted or edited" in status(pr)
    await post(pr, **settings)
    assert (counts(pr), standing(pr), thread(pr, DIVISION).resolved) == ((1, 0, 0), [], False)


async def test_a_pass_against_one_target_branch_does_not_count_for_another(github, work, post, start):
    pr = open_pull(github, work)
    await post(pr, fail_on="high")
    review = await start(pr)
    record = await review.record()
    assert recorded_gate(review.pull, record, "high") == "passed"
    assert recorded_gate(replace(review.pull, base_branch="release"), record, "high") == "unknown"
