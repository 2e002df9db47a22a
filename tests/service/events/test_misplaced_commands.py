import shutil

from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import decides, said
from tests.sites import eventually


def test_a_command_that_can_do_nothing_tells_a_trigger_user_what_to_do(gitea, work, model, serve):
    model.always(FINDS_THE_BUG)
    service = serve(gitea)
    repo = service.watch(hosted(gitea, work))
    pr, issue = open_bug(repo), repo.open_issue()
    service.reaches(pr, "complete")

    pr.reply(pr.inline()[0], "/nitless:dismiss")
    pr.comment("/nitless:dismiss", by="stranger")
    pr.comment("!deploy")
    pr.comment("/nitless:dismiss")
    pr.comment("/nitless:re-view")
    issue.comment("/nitless:review")
    decides(service, pr, "unknown_command")
    eventually(lambda: "no such command" in said(pr)[-1] and said(issue))

    _, dismissal, unknown = said(pr)
    assert "in the finding's own thread" in dismissal
    assert "`/nitless:help`" in unknown
    assert "on a pull request" in said(issue)[0]


def test_a_restored_service_says_new_words_though_it_numbers_its_events_as_before(github, work, serve):
    service = serve(github)
    issue = service.watch(hosted(github, work)).open_issue()
    issue.comment("/nitless:dismiss")
    eventually(lambda: said(issue))
    service.terminate()
    backup = shutil.copytree(service.data, service.data.with_name("backup"))
    service.start()
    forgotten = issue.comment("/nitless:review")
    eventually(lambda: len(said(issue)) == 2)
    service.terminate()
    service.engine.dispose()
    shutil.rmtree(service.data)
    backup.rename(service.data)
    issue.delete(forgotten)

    service.start()
    issue.comment("/nitless:re-view")

    eventually(lambda: "no such command" in said(issue)[-1], 20)
