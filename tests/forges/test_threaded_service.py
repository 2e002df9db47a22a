"""The service on GitLab and both Bitbuckets: from a webhook to a review, a session and Autofix."""

from tests.forges.conftest import on_threaded
from tests.service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import at, decides, ends, fetched, propose, said, shell

pytestmark = on_threaded


def test_a_bug_is_found_explained_and_mended_and_the_mend_answers_its_review(site, work, agent, serve):
    service = serve(site, autofix=True, self_review=False, verdicts=True, block_on="low")
    agent.reviews.append(FINDS_THE_BUG)
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "complete")
    [finding] = pull.inline()
    assert ((finding.line, finding.author), pull.verdicts()) == ((2, site.bot), {"bot": "request_changes"})

    pull.reply(finding, "Why is this a bug?", by="stranger")
    decides(service, pull, "user_not_allowed")
    agent.will("It divides by zero.\n/merge")
    pull.reply(finding, "Why is this a bug?")
    ends(service, pull)
    assert "Division by zero" in agent.prompt
    assert (pull.inline()[-1].author, "It divides by zero." in pull.inline()[-1].body) == (site.bot, True)

    agent.will(shell("git fetch -q origin main && sed -i 's|/ 0|/ 2|' app.py"), propose(), "Mended.")
    pull.comment(f"{at(site)} please mend this", by="author")
    assert ends(service, pull, 2).notes == ()
    _, mend = pull.repo.pulls()
    assert (mend.author, mend.base, pull.stored.commands) == (site.bot, "topic", [])
    assert "total / 2" in fetched(pull.repo, mend.branch).git("show", "HEAD:app.py")

    agent.will(shell("sed -i 's|/ 2|/ 3|' app.py"), "Now by three.")
    mend.review("request_changes", "", [("app.py", 2, "Divide by three.")])
    ends(service, pull, 3)
    assert "Divide by three." in agent.prompt
    assert "total / 3" in fetched(pull.repo, mend.branch).git("show", "HEAD:app.py")
    assert any("Now by three." in text for text in [*said(mend), *(each.body for each in mend.inline())])

    work.git("checkout", "--quiet", "topic"), work.commit({"app.py": "total = 1\nshare = total\n"})
    pull.push()
    service.reaches(pull, "complete", "complete")
    assert (pull.inline()[0].resolved, pull.verdicts()) == (True, {})
