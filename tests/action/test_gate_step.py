"""The Action's exit status and check under `fail_on`."""

from tests.action.test_action import run  # noqa: F401
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, open_pull, push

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
