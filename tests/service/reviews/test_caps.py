"""The daily caps. Here a call's worst case is $1, and what it really costs is up to each test."""

import threading
from dataclasses import replace

from nitless.store import reviews, spend
from tests.fakes.model import calls
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import opencode_binary
from tests.sites import eventually

PRICES = {"input_price": 0, "output_price": 1000, "max_output_tokens": 1000}


def test_a_review_past_the_cap_waits_says_so_and_runs_when_there_is_room(github, work, model, serve):
    model.always(replace(FINDS_THE_BUG, cost=0.9))
    service = serve(github, repository_daily_cap_usd=1.1, **PRICES)
    repo, other = service.watch(hosted(github, work)), service.watch(github.create_repo(work))
    service.reaches(open_bug(repo, "one"), "complete")
    assert [line["cap"] for line in service.logged("80% of a daily cap is spent")] == ["repository_daily_cap_usd"]

    pr = open_bug(repo, "two")
    service.reaches(pr, "waiting")
    service.reaches(open_bug(other), "complete")

    told = pr.comments()[0].body
    assert all(
        words in told for words in ("### Review waiting", "**Why:** Today's", "waits until 00:00 UTC", "no model<")
    )
    assert ([check.state for check in pr.checks()], len(model.requests)) == (["pending"], 2)

    service.write(lambda db: db.execute(spend.charges.update().values(made_at=spend.start_of_day() - 1)))
    service.reaches(pr, "complete")
    assert "waits" not in pr.comments()[0].body
    assert [check.state for check in pr.checks()] == ["success"]


def test_reviews_at_once_cannot_pass_the_deployments_cap_together(github, work, model, serve, postgres):
    model.always(replace(FINDS_THE_BUG, cost=1, after=(answer := threading.Event())))
    service = serve(github, daily_cap_usd=2.5, database_url=postgres.new_database(), **PRICES)
    repo = service.watch(hosted(github, work))
    pulls = [open_bug(repo, f"topic{number}") for number in range(4)]

    def states():
        return sorted(state for pr in pulls for state in service.states(pr))

    eventually(lambda: states() == ["running", "running", "waiting", "waiting"] and len(model.requests) == 2)
    answer.set()

    eventually(lambda: len(service.logged("review waits for a daily cap")) == 2 and states().count("complete") == 2)
    assert (len(model.requests), service.read(spend.total_today)) == (2, 2)


def test_a_cap_below_the_price_of_one_call_is_not_called_used_up(github, work, model, serve):
    service = serve(github, daily_cap_usd=0.5, **PRICES)
    pr = open_bug(service.watch(hosted(github, work)))

    service.reaches(pr, "waiting")

    assert ("until that cap is raised" in pr.comments()[0].body, model.requests) == (True, [])


def test_the_cap_for_a_pull_request_holds_although_nothing_is_posted(github, work, model, serve):
    model.always(replace(FINDS_THE_BUG, cost=1))
    service = serve(github, post=False, max_pr_cost_usd=1, **PRICES)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")

    work.commit({"other.py": "value = 2\n"})
    pr.push()

    service.reaches(pr, "complete", "partial")
    assert "Earlier reviews used $1.00" in service.read(reviews.report_of, service.reviews(pr)[1].id).notices[-1]
    assert len(model.requests) == 1


def test_a_review_that_meets_the_cap_halfway_keeps_what_it_paid_for(github, work, model, serve):
    model.will(replace(calls("read_file", path="app.py"), cost=0.9), replace(FINDS_THE_BUG, cost=0.1))
    service = serve(github, daily_cap_usd=1.5, **PRICES)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "waiting")

    service.terminate()
    service.start(daily_cap_usd=10)

    service.reaches(pr, "complete")
    assert (len(model.requests), service.reviews(pr)[0].usd) == (2, 1)
    assert "$1.00" in pr.comments()[0].body


def test_a_cap_that_is_met_inside_a_sandbox_makes_the_review_wait(github, work, model, serve, bubblewrap):
    service = serve(github, daily_cap_usd=0.5, engine="opencode", opencode_path=opencode_binary(), **PRICES)
    pr = open_bug(service.watch(hosted(github, work)))

    service.reaches(pr, "waiting")

    assert ("until that cap is raised" in pr.comments()[0].body, model.requests) == (True, [])
