"""Crashes, outages and upgrades lose no review and double none."""

import json
import os
import signal
import threading
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from nitless.service.stored_env import store_variables
from nitless.store.vault import Vault
from tests.fakes.model import Say, calls
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sites import eventually


def held(reply=FINDS_THE_BUG):
    return replace(reply, after=threading.Event())


def assert_posted_once(pr):
    assert (len(pr.inline()), len(pr.reviews()), len(pr.comments())) == (1, 1, 1)
    assert [check.state for check in pr.checks()] == ["success"]


def test_a_review_that_is_killed_goes_on_from_its_last_reply(gitea, work, model, serve):
    model.will(calls("read_file", path="app.py"), held(), FINDS_THE_BUG)
    service = serve(gitea)
    pr = open_bug(service.watch(hosted(gitea, work)))
    eventually(lambda: len(model.requests) == 2)

    service.kill()
    service.start()

    service.reaches(pr, "complete")
    assert_posted_once(pr)
    assert [len(request.tool_results) for request in model.requests] == [0, 1, 1]


def test_an_answer_that_could_not_be_used_is_not_bought_again_after_a_kill(github, work, model, serve):
    model.will(Say("I would rather not say."), held(), FINDS_THE_BUG)
    service = serve(github)
    pr = open_bug(service.watch(hosted(github, work)))
    eventually(lambda: len(model.requests) == 2)

    service.kill()
    service.start()

    service.reaches(pr, "complete")
    assert_posted_once(pr)
    assert ["could not be used" in request.text for request in model.requests] == [False, True, True]


def test_forge_errors_around_each_write_cost_no_second_reply(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("POST", r"git-upload-pack$", status=500)
    github.fail("POST", r"/reviews$", after=True)
    github.fail("POST", r"/comments$", status=429, headers={"Retry-After": "4"})
    github.fail("PATCH", r"/check-runs/", status=None, after=True)

    pr = open_bug(repo)

    service.reaches(pr, "complete")
    assert_posted_once(pr)
    assert len(model.requests) == 1


def test_a_rate_limit_holds_up_no_other_repository(github, work, model, serve):
    service = serve(github, max_reviews=1)
    limited, free = service.watch(hosted(github, work)), service.watch(github.create_repo(work))
    github.fail(
        "POST", r"/demo1/.*/comments$", status=403, headers={"Retry-After": "3000"}, message="secondary rate limit"
    )

    first = open_bug(limited)
    service.reaches(first, "waiting")

    service.reaches(open_bug(free), "complete")
    assert service.logged("job waits for a rate limit")[0]["seconds"] == 3000


def test_a_review_that_cannot_be_posted_fails_its_check_and_keeps_its_findings(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("POST", r"/reviews$", status=403, message="Resource not accessible by integration")

    pr = open_bug(repo)

    service.reaches(pr, "failed")
    eventually(lambda: [check.state for check in pr.checks()] == ["failure"])
    assert "pull-requests: write" in service.reviews(pr)[0].reason.message
    assert service.reviews(pr)[0].findings == 1


def kill_again(service, times):
    """As if it had been killed that often in the middle of its review."""
    service.kill()
    table = "workflow_status" if service.engine.name == "sqlite" else "dbos.workflow_status"
    change = f"UPDATE {table} SET recovery_attempts = {times} WHERE status = 'PENDING' AND queue_name = 'reviews'"
    service.write(lambda db: db.execute(sa.text(change)))


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_review_that_keeps_crashing_its_worker_fails_in_plain_sight(request, database, github, work, model, serve):
    model.always(held())
    url = request.getfixturevalue("postgres").new_database() if database == "postgres" else None
    service = serve(github, database_url=url, worker_timeout_seconds=2)
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)
    if database == "sqlite":  # Once is enough, since it takes a while.
        github.fail("PATCH", r"/check-runs/", status=429, headers={"Retry-After": "4"})

    kill_again(service, times=200)
    service.start()

    service.reaches(pr, "failed")
    [check] = eventually(lambda: [check for check in pr.checks() if check.state == "failure"])
    assert "stopped 200 times" in check.details
    assert len(model.requests) == 1


def test_a_review_that_was_cut_short_a_few_times_pauses_and_goes_on(github, work, model, serve):
    model.will(held(), FINDS_THE_BUG)
    service = serve(github)
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)

    kill_again(service, times=5)
    service.start()
    eventually(lambda: service.logged("took over from a worker that is gone"))
    copies = sa.text("SELECT delay_until_epoch_ms FROM workflow_status WHERE workflow_uuid = 'review-1/0+'")
    assert service.read(lambda db: db.scalar(copies))
    pr.comment("!review")

    service.reaches(pr, "complete")
    assert (len(pr.inline()), [check.state for check in pr.checks()]) == (1, ["success"])


def test_a_job_that_was_claimed_but_never_started_is_run_after_all(github, work, model, serve):
    service = serve(github, push_quiet_seconds=3600, worker_timeout_seconds=2)
    pr = open_bug(service.watch(hosted(github, work)))
    service.reaches(pr, "complete")
    work.commit({"other.py": "value = 2\n"})
    pr.push()
    service.reaches(pr, "complete", "queued")

    claim = sa.text(
        "UPDATE workflow_status SET status = 'PENDING', executor_id = :worker, recovery_attempts = 1,"
        " started_at_epoch_ms = 1 WHERE workflow_uuid = 'review-2/0'"
    )
    service.write(lambda db: db.execute(claim, {"worker": service.logged("started")[0]["worker"]}))

    service.reaches(pr, "complete", "complete")


def test_a_failure_is_told_in_a_comment_where_no_check_can_show_it(github, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("POST", r"/reviews$|/check-runs$|/statuses/", status=403, times=99)

    pr = open_bug(repo)

    eventually(lambda: [comment for comment in pr.comments() if "The review failed." in comment.body])


def test_a_review_that_is_stopped_while_its_check_opens_leaves_none_running(github, work, model, serve):
    service = serve(github)
    repo = service.watch(hosted(github, work))
    github.fail("POST", r"/check-runs$", status=502, after=True)
    github.fail("GET", r"/check-runs$", status=429, headers={"Retry-After": "3000"})
    pr = open_bug(repo)
    service.reaches(pr, "waiting")

    pr.close()

    service.reaches(pr, "cancelled")
    assert [check.state for check in pr.checks()] == ["neutral"]


def test_sigterm_lets_a_review_finish_and_hands_on_one_that_takes_too_long(github, work, model, serve):
    model.will(quick := held(), held(), FINDS_THE_BUG)
    service = serve(github, drain_seconds=12)
    repo = service.watch(hosted(github, work))
    first = open_bug(repo, "one")
    assert model.arrived.acquire(timeout=60)
    second = open_bug(repo, "two")
    assert model.arrived.acquire(timeout=60)

    service.child.terminate()
    eventually(lambda: service.logged("stopping"))
    quick.after.set()

    assert service.child.wait(60) == 0
    assert (service.states(first), service.states(second)) == (["complete"], ["running"])
    assert '"error"' not in service.log_file.read_text()
    service.start()
    service.reaches(second, "complete")
    assert_posted_once(second)


def test_a_job_that_an_earlier_release_queued_runs_after_the_upgrade(github, work, model, serve):
    """The row is written out in full, so a change that would strand such jobs fails here."""
    from dbos import DBOSClient, DBOSPortableJSONSerializer

    service = serve(github)
    repo, commit = hosted(github, work), work.git("rev-parse", "HEAD")
    service.terminate()
    job = {"job": "mark_check", "name": "old", "lane": "old", "commit": commit}
    job |= {"repo": {"site": github.url, "name": repo.name}, "outcome": {"conclusion": "neutral", "title": "Old"}}
    client = DBOSClient(
        system_database_engine=service.engine, serializer=DBOSPortableJSONSerializer(), application_name="nitless"
    )
    options = {"workflow_name": "job", "queue_name": "chores", "queue_partition_key": "old", "app_version": "1"}
    client.enqueue(options, "chores", json.dumps({"job": "from_a_later_release", "name": "new", "lane": "old"}))
    client.enqueue(options, "chores", json.dumps(job))

    service.start()

    eventually(lambda: [check.title for check in repo.checks(commit)] == ["Old"])
    eventually(lambda: [status.workflow_id for status in client.list_workflows(status="DELAYED")] == ["new/1"])


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_another_worker_takes_over_from_one_that_died_or_froze(github, work, model, serve, postgres, fate):
    model.will(first := held(), FINDS_THE_BUG)
    service = serve(github, database_url=postgres.new_database(), worker_timeout_seconds=8)
    pr = open_bug(service.watch(hosted(github, work)))
    assert model.arrived.acquire(timeout=60)

    with closing(service.worker("second").start()):
        os.kill(service.child.pid, fate)
        service.reaches(pr, "complete")
        first.after.set()
        if fate == signal.SIGSTOP:
            os.kill(service.child.pid, signal.SIGCONT)
        status = service.child.wait(60)

    assert status == (3 if fate == signal.SIGSTOP else -signal.SIGKILL)
    assert_posted_once(pr)


def test_a_worker_with_the_wrong_storage_key_loses_no_event(github, work, serve):
    service = serve(github)
    service.write(store_variables, Vault("the key of another worker", service.data), {})
    pr = open_bug(service.watch(hosted(github, work)))
    assert "storage_key" in eventually(lambda: service.logged("job will be tried again"))[0]["error"]

    service.write(store_variables, Vault(None, service.data), {})

    service.reaches(pr, "complete")


def test_while_the_database_is_away_nothing_is_accepted_and_nothing_is_lost(gitea, work, model, serve, postgres):
    model.will(first := held(), FINDS_THE_BUG)
    service = serve(gitea, database_url=postgres.new_database())
    repo = service.watch(hosted(gitea, work))
    running = open_bug(repo, "one")
    assert model.arrived.acquire(timeout=60)

    postgres.stop()
    try:
        first.after.set()
        refused = open_bug(repo, "two")
        assert eventually(lambda: service.logged("delivery refused"))[0]["result"] == "not_stored"
        assert (service.http.get("/healthz").status_code, service.http.get("/metrics").status_code) == (503, 200)
    finally:
        postgres.start()

    for pr in (running, refused):
        service.reaches(pr, "complete")
        assert_posted_once(pr)
    assert len(model.requests) == 2
    assert "canary" not in service.log_file.read_text()
