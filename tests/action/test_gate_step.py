"""The Action's exit status and check under `fail_on`."""

import pytest

from tests.action.test_action import run  # noqa: F401
from tests.fakes.model import findings
from tests.pull_stories import BASE, DIVISION, open_pull, push

# ruff: noqa: F811

GATED = {".nitless.toml": 'fail_on = "high"'}


def test_unread_code_fails_the_step_until_a_writer_accepts_it(github, work, model, run):
    pr = open_pull(github, work, GATED)
    unread = run(pr, max_cost_usd="0")
    assert (unread.status, "/nitless:accept" in unread.log) == (3, True)
    for asker, text, reason, state in [
        ("stranger", "/nitless:accept", "user_not_allowed", "failure"),
        ("maintainer", "/nitless:accept 0123abcd", "not_accepted", "failure"),
        ("maintainer", "/nitless:accept", "accepted", "success"),
    ]:
        pr.comment(text, by=asker)
        result = run(pr, "issue_comment")
        assert (result.status, result.outputs["skipped_reason"]) == (0, reason)
        assert [check.state for check in pr.checks()] == [state]
    assert (run(pr, max_cost_usd="0").status, model.requests) == (0, [])


def test_an_outsiders_pull_request_that_gets_no_review_fails_the_step(github, work, run):
    pr = open_pull(github, work, GATED, by="stranger")
    assert run(pr, "pull_request_target", outside_authors="never").status == 3


def test_the_step_fails_for_another_pull_request_with_the_same_head(github, work, model, run):
    first = open_pull(github, work, GATED)
    first.repo.push("release")
    push(first, {"more.py": "value = 1\n"})
    model.will(findings(DIVISION))
    assert run(first).status == 1
    second = run(first.repo.open_pull(base="release"))
    assert (second.status, "has the same commit" in second.log) == (1, True)


def test_two_pull_requests_with_one_head_both_pass_once_both_are_reviewed(github, work, model, run):
    first = open_pull(github, work, GATED)
    first.repo.push("release")
    push(first, {"more.py": "value = 1\n"})
    pushed = next(event.payload for event in reversed(github.events) if event.name == "pull_request")
    second = first.repo.open_pull(base="release")
    model.always(findings())

    assert "has the same commit" in run(first, payload=pushed).log
    run(second)

    assert (first.checks()[-1].state, first.target_checks()) == ("success", {"main": "success", "release": "success"})


def after_the_forks_run(run, pr):
    result = run(pr, "workflow_run", {"workflow_run": {"head_sha": pr.head}}, check_only="true")
    assert result.status == 0, result.log
    return pr.checks()[-1].state


def test_a_fork_does_not_keep_a_pass_that_was_for_another_change(github, work, model, run):
    first = open_pull(github, work, GATED)
    first.repo.push("release")
    push(first, {"more.py": "value = 1\n"})
    first.update(base="release")
    assert run(first).status == 0
    fork = first.repo.open_pull("copy", by="stranger", fork=True, base="release")
    assert after_the_forks_run(run, fork) == "success", "the same change was reviewed"

    first.close()
    fork.update(base="main")
    assert fork.checks()[-1].state == "success"
    assert (after_the_forks_run(run, fork), len(model.requests)) == ("failure", 1)

    fork.comment("/nitless:review")
    run(fork, "issue_comment")
    assert after_the_forks_run(run, fork) == "success"


def test_the_target_branchs_status_follows_the_check_and_is_missing_for_another_target(github, work, model, run):
    pr = open_pull(github, work, GATED)
    pr.repo.push("release")
    push(pr, {"more.py": "value = 1\n"})
    pr.update(base="release")
    run(pr, role="actions", max_cost_usd="0")
    assert pr.target_checks() == {"release": "failure"}

    pr.comment("/nitless:accept")
    run(pr, "issue_comment", role="actions")
    pr.update(base="main")
    assert ([check.state for check in pr.checks()], pr.target_checks()) == (["success"], {"release": "success"})

    run(
        pr,
        "merge_group",
        {"merge_group": {"head_sha": pr.head, "base_ref": "refs/heads/main"}},
        role="actions",
        fail_on="high",
    )
    assert pr.target_checks() == {"release": "success", "main": "failure"}


@pytest.mark.parametrize(
    ("state", "settings", "statuses"),
    [
        ("open", GATED, {"main": "pending", "release": "failure"}),
        ("draft", GATED, {"main": "pending", "release": "pending"}),
        ("closed", GATED, {"main": "pending"}),
        ("open", {}, {}),
    ],
)
def test_a_forks_run_leaves_statuses_that_no_job_of_its_own_can_pass(github, work, run, state, settings, statuses):
    work.commit(BASE | settings)
    repo = github.create_repo(work)
    repo.push("release")
    work.commit({"more.py": "value = 1\n"})
    pr = repo.open_pull(by="stranger", base="release", draft=state == "draft")
    if state == "closed":
        pr.close()
    event = {"workflow_run": {"head_sha": pr.head}, "repository": {"default_branch": "main"}}

    assert run(pr, "workflow_run", event, role="actions", check_only="true").status == 0

    assert pr.target_checks() == statuses
