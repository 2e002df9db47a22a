"""The required check under `fail_on`, from the service."""

import threading
from dataclasses import replace

import pytest

from nitless.store import spend
from tests.pull_stories import status
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.service.reviews.test_caps import PRICES
from tests.sites import eventually


def states(pr):
    return [check.state for check in pr.checks()]


@pytest.mark.every_forge
def test_only_a_trigger_user_accepts_unread_code_and_a_push_ends_it(site, work, model, serve):
    service = serve(site, fail_on="high", max_cost_usd=0)
    pr = open_bug(service.watch(hosted(site, work)))
    service.reaches(pr, "partial")
    pr.comment("/nitless:accept", by="stranger")
    service.decides(pr, "user_not_allowed")
    pr.comment("!accept 0123abcd")
    eventually(lambda: any("Nothing was accepted" in comment.body for comment in pr.comments()))
    assert states(pr) == ["failure"]

    pr.comment("/nitless:accept")
    eventually(lambda: states(pr) == ["success"])
    assert ("Unread code accepted" in status(pr), model.requests, pr.reviews()) == (True, [], [])

    work.commit({"other.py": "value = 2\n"})
    pr.push()
    service.reaches(pr, "partial", "partial")
    assert states(pr) == ["failure"]


def test_a_stopped_review_fails_the_check(github, work, model, serve):
    model.will(replace(FINDS_THE_BUG, after=threading.Event()))
    service = serve(github, fail_on="high")
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)

    pr.close()

    service.reaches(pr, "cancelled")
    assert states(pr) == ["failure"]


def test_a_waiting_review_fails_the_check_and_its_finding_outweighs_an_acceptance(github, work, model, serve):
    model.always(replace(FINDS_THE_BUG, cost=0.9))
    service = serve(github, fail_on="low", repository_daily_cap_usd=1.1, **PRICES)
    repo = service.watch(hosted(github, work))
    service.reaches(open_bug(repo, "one"), "complete")
    pr = open_bug(repo, "two")
    service.reaches(pr, "waiting")
    assert states(pr) == ["failure"]
    pr.comment("!accept")
    eventually(lambda: states(pr) == ["success"])

    service.write(lambda db: db.execute(spend.charges.update().values(made_at=spend.start_of_day() - 1)))

    service.reaches(pr, "complete")
    assert states(pr) == ["failure"]
