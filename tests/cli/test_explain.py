from tests.command import nitless
from tests.fakes.model import findings
from tests.running_service import FINDS_THE_BUG, hosted, open_bug


def test_explain_tells_each_event_and_what_came_of_it(gitea, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(gitea)
    pr = open_bug(service.watch(hosted(gitea, work)), draft=True)
    service.decides(pr, "draft")
    pr.comment("@bot review", by="stranger")
    service.decides(pr, "user_not_allowed")
    pr.ready()
    service.reaches(pr, "complete")

    lines = nitless("explain", f"{pr.url}/files", env=service.env).stdout.splitlines()

    assert lines[0] == f"{pr.repo.name}#{pr.number} is in scope, in mode on_ready."
    assert lines[1].endswith(f"UTC pull opened by author at {pr.head[:10]}")
    assert lines[2] == "  draft: The pull request is a draft."
    assert lines[4] == "  user_not_allowed: stranger cannot write to the repository."
    assert lines[7].startswith("  review 1: complete, 1 new finding, $0.0100")
    assert "No event has come" in nitless("explain", f"{pr.url}0", env=service.env).stdout


def test_explain_takes_an_issue_and_shows_no_estimate_as_a_cost(gitea, work, model, serve):
    model.always(findings(cost=None))
    service = serve(gitea)
    repo = service.watch(hosted(gitea, work))
    issue, pr = repo.open_issue(), open_bug(repo)
    issue.comment("@bot fix this", by="stranger")
    service.decides(issue, "user_not_allowed", is_pull=False)
    service.reaches(pr, "complete")

    assert "stranger cannot write" in nitless("explain", f"{issue.url}#issuecomment-1", env=service.env).stdout
    assert "0 new findings, cost unknown" in nitless("explain", pr.url, env=service.env).stdout
    assert "neither a pull request nor an issue" in nitless("explain", gitea.url, env=service.env).stderr


def test_explain_says_when_it_looks_in_the_wrong_place(postgres):
    url = "https://github.com/acme/api/pull/1"

    for env in ({}, {"NITLESS_DATABASE_URL": postgres.new_database()}):
        result = nitless("explain", url, env=env)
        assert (result.returncode, "No service has run here" in result.stderr) == (2, True)
