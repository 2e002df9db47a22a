"""A cancelled review posts nothing, however late the Cancel comes and whatever happens next."""

import threading
from dataclasses import replace

import pytest

from nitless.store import checkpoints, reviews
from tests.running_service import FINDS_THE_BUG, hosted, open_bug

CANCELLED = "cancelled: Cancelled in the web app by author."


def cancel(service):
    service.write(checkpoints.ask_to_stop, "review-1", CANCELLED)


def test_a_cancel_that_comes_with_the_answer_posts_nothing_and_its_cost_counts(gitea, work, model, serve):
    service = serve(gitea, fail_on="critical")

    def answer(_):
        cancel(service)
        return FINDS_THE_BUG

    model.always(answer)
    pr = open_bug(service.watch(hosted(gitea, work)))

    service.reaches(pr, "cancelled")
    assert (pr.inline(), pr.reviews(), pr.comments()) == ([], [], [])
    assert [check.state for check in pr.checks()] == ["failure"]
    assert service.read(reviews.spent_on, pr.ref) > 0


@pytest.mark.parametrize(("method", "path"), [("GET", r"/pulls/\d+$"), ("PATCH", r"/check-runs/\d+$")])
def test_a_cancel_just_before_the_first_write_or_during_the_last(github, work, model, serve, method, path):
    service = serve(github, fail_on="critical")
    model.will(answer := replace(FINDS_THE_BUG, after=threading.Event()))
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)

    with github.pausing(method, path, after=True) as reached:
        answer.after.set()
        assert reached.wait(60)
        cancel(service)

    service.reaches(pr, "cancelled")
    assert [check.state for check in pr.checks()] == ["failure"]
    assert len(pr.inline()) == len(pr.comments()) == (method == "PATCH")
    assert service.read(reviews.spent_on, pr.ref) == pytest.approx(0.01)


@pytest.mark.parametrize("has_ended", [True, False])
def test_a_restart_does_not_bring_a_cancelled_review_back(gitea, work, model, serve, has_ended):
    model.will(replace(FINDS_THE_BUG, after=threading.Event()), FINDS_THE_BUG)
    repo = hosted(gitea, work)
    service = serve(gitea, fail_on="critical", repositories=repo.name)
    pr = open_bug(service.watch(repo))
    assert model.arrived.acquire(timeout=60)
    if has_ended:
        cancel(service)
        service.reaches(pr, "cancelled")
    service.kill()
    if not has_ended:
        cancel(service)
    pr.comment("!review", by="stranger")  # Its refusal shows that catching up has reached this pull request.

    service.start()

    service.decides(pr, "user_not_allowed")
    service.reaches(pr, "cancelled")
    assert (pr.inline(), len(model.requests)) == ([], 1)
    assert [check.state for check in pr.checks()] == ["failure"]

    pr.comment("!review")
    service.reaches(pr, "cancelled", "complete")
    assert len(pr.inline()) == 1
