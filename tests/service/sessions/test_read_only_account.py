"""Where nitless makes no forks, an account that may only read can answer, but not propose a change."""

from tests.running_service import hosted, open_bug
from tests.sessions import at, ends, said


def test_work_that_could_not_be_pushed_is_refused_before_it_is_paid_for(gitlab, work, agent, serve):
    service = serve(gitlab, mode="on_request")
    repo = service.watch(hosted(gitlab, work))
    repo.stored.members["bot"] = "read"
    pr = open_bug(repo)
    agent.will("It divides by zero.")

    pr.comment(f"{at(gitlab)} fix this")
    ends(service, pr)
    assert (agent.requests, "Give it write access" in said(pr)[-1]) == ([], True)

    pr.comment(f"{at(gitlab)} what is wrong here?")
    assert ends(service, pr, 2).message == "It divides by zero."


def test_so_is_the_work_of_an_app_that_may_not_write_code(github, work, agent, serve):
    github.hub.app_permissions["contents"] = "read"
    service = serve(github, env=github.app_env())
    issue = service.watch(hosted(github, work)).open_issue()

    issue.comment(f"{at(github)} fix this")
    ends(service, issue)

    assert (agent.requests, "Grant it `contents: write`" in said(issue)[-1]) == ([], True)
