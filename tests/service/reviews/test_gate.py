"""The required check under `fail_on`, from the service."""

import threading
import time
from dataclasses import replace

import pytest

from nitless.store import spend
from tests.fakes.model import findings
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


def test_a_pass_does_not_count_for_a_target_that_was_chosen_while_we_were_down(gitea, work, model, serve):
    model.always(findings())
    service = serve(gitea, fail_on="high")
    pr = open_bug(service.watch(hosted(gitea, work)))
    service.reaches(pr, "complete")
    service.terminate()
    work.git("checkout", "--quiet", "main")
    pr.repo.push("release")

    pr.update(base="release")

    assert (states(pr), pr.target_checks()) == (["success"], {"main": "success"})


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


def test_a_filtered_pull_request_fails_until_it_is_accepted_or_reviewed(github, work, model, serve):
    model.always(findings())
    service = serve(github)
    work.commit({".nitless.toml": 'fail_on = "high"\n'})
    repo = service.watch(hosted(github, work))
    labelled = open_bug(repo, "one", draft=True)
    labelled.label("nitless:skip")
    labelled.ready()
    eventually(lambda: states(labelled) == ["failure"])
    assert "/nitless:review" in status(labelled) and f"/nitless:accept {labelled.head}" in status(labelled)

    def queue(commit):
        group = {"head_sha": commit, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-{labelled.number}-{commit}"}
        payload = {"action": "checks_requested", "merge_group": group | {"base_ref": "refs/heads/main"}}
        github.hub.emit(github.hub.find(repo.name), "maintainer", "merge_group", payload)

    commit = work.git("rev-parse", f"{labelled.head}~")
    queue(commit)
    eventually(lambda: [check.state for check in repo.checks(commit)] == ["failure"])

    labelled.comment("/nitless:accept")
    eventually(lambda: states(labelled) == ["success"])
    assert model.requests == []
    queue(commit)
    eventually(lambda: repo.target_checks(commit) == {"main": "success"})
    assert [check.state for check in repo.checks(commit)] == ["success"]
    labelled.comment("/nitless:review")
    service.reaches(labelled, "complete")

    work.commit({"second.py": "value = 2\n"})
    disguised = repo.open_pull("nitless/mine")
    eventually(lambda: states(disguised) == ["failure"])

    work.commit({"third.py": "value = 3\n"})
    own = repo.open_pull("nitless/issue-1", by="bot")
    service.reaches(own, "complete")
    assert states(own) == ["success"]


def test_closing_the_pull_request_that_fails_a_shared_head_frees_the_other(github, work, model, serve):
    model.will(FINDS_THE_BUG, findings())
    service = serve(github, fail_on="low")
    first = open_bug(service.watch(hosted(github, work)))
    service.reaches(first, "complete")
    second = first.repo.open_pull("twin")
    service.reaches(second, "complete")
    assert states(second) == ["failure"]

    first.close()

    eventually(lambda: states(second) == ["success"])
    assert len(model.requests) == 2


def test_a_request_in_a_description_that_another_edited_gets_one_answer(github, work, model, serve):
    repo = hosted(github, work)
    service = serve(github, repositories=repo.name, mode="on_request")
    service.watch(repo)
    service.terminate()
    pr = open_bug(repo)
    time.sleep(2)  # Forges keep whole seconds.
    github.api("maintainer", "PATCH", pr.issue_path, {"body": "/nitless:review"})
    github.hub.webhooks.flush()

    service.start()

    service.decides(pr, "description_altered")
    [answer] = eventually(pr.comments)
    assert ("in a comment" in answer.body, model.requests) == (True, [])


def test_a_pull_request_that_gets_no_review_does_not_inherit_a_pass(github, work, model, serve):
    model.always(findings())
    service = serve(github, fail_on="high")
    repo = service.watch(hosted(github, work))
    repo.push("release")
    reviewed = open_bug(repo)
    service.reaches(reviewed, "complete")

    unread = repo.open_pull(base="release", by="stranger", fork=True)

    eventually(lambda: states(unread) == ["failure"])
    assert "is not a trigger user" in status(unread) and len(model.requests) == 1
    unread.close()
    eventually(lambda: states(reviewed) == ["success"])


def test_deleting_every_comment_does_not_pass_the_check(gitlab, work, model, serve):
    model.will(FINDS_THE_BUG, findings(), findings())
    service = serve(gitlab, fail_on="low")
    pr = open_bug(service.watch(hosted(gitlab, work)))
    service.reaches(pr, "complete")
    for comment in (*pr.inline(), *pr.comments()):
        pr.delete(comment)

    pr.comment("/nitless:review")
    service.reaches(pr, "complete", "partial")
    assert states(pr) == ["failure"] and "were deleted" in status(pr)

    pr.comment("/nitless:resolve")
    service.reaches(pr, "complete", "partial", "complete")
    assert states(pr) == ["success"]
