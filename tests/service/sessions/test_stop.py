"""A stopped turn hands nothing over, however late the stop comes."""

from nitless.service.sessions.turns import turn_key
from nitless.store import checkpoints
from tests.sessions import ends, fix_app, project, propose, said


def test_a_stop_that_comes_with_the_agents_last_words_opens_nothing(gitea, work, agent, serve):
    service = serve(gitea, self_review=False)
    repo = service.watch(project(gitea, work))
    issue = repo.open_issue()

    def stop_and_answer(_):
        service.write(checkpoints.ask_to_stop, turn_key(1), "maintainer stopped this turn.")
        return "Fixed."

    agent.will(fix_app(), propose(), stop_and_answer)
    issue.comment(f"@{gitea.bot} fix this")

    assert (ends(service, issue).outcome, repo.pulls()) == ("stopped", [])
    assert "The work so far is kept" in said(issue)[0]

    service.terminate()
    service.start()
    issue.comment("!pr")
    assert ends(service, issue, 2).outcome == "done"
    assert (len(repo.pulls()), len(agent.requests)) == (1, 3)
