"""The service on GitLab and both Bitbuckets: from a webhook to a review, a session and Autofix."""

import threading

from nitless.core.sessions import PromptQueued
from tests.fakes.model import Say, finding, findings
from tests.forges.conftest import on_threaded
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import at, decides, ends, fetched, log_of, propose, said, session_of, shell
from tests.sites import eventually

pytestmark = on_threaded


def test_a_bug_is_found_explained_and_fixed_and_the_fix_answers_its_review(site, work, agent, serve):
    service = serve(site, autofix=True, self_review=False, verdicts=True, block_on="low")
    agent.reviews.append(FINDS_THE_BUG)
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "complete")
    [found] = pull.inline()
    assert ((found.line, found.author), pull.verdicts()) == ((2, site.bot), {"bot": "request_changes"})

    pull.reply(found, "Why is this a bug?", by="stranger")
    decides(service, pull, "user_not_allowed")
    agent.will("It divides by zero.\n/merge")
    pull.reply(found, "Why is this a bug?")
    ends(service, pull)
    assert "Division by zero" in agent.prompt
    assert (pull.inline()[-1].author, "It divides by zero." in pull.inline()[-1].body) == (site.bot, True)

    agent.will(shell("git fetch -q origin main && sed -i 's|/ 0|/ 2|' app.py"), propose(), "Fixed.")
    pull.comment(f"{at(site)} please fix this in a separate pull request", by="author")
    assert ends(service, pull, 2).notes == ()
    _, fix_pull = pull.repo.pulls()
    assert (fix_pull.author, fix_pull.base, pull.stored.commands) == (site.bot, "topic", [])
    assert "total / 2" in fetched(pull.repo, fix_pull.branch).git("show", "HEAD:app.py")

    go_on, asked = threading.Event(), len(agent.requests)
    agent.will(Say("Thinking.", after=go_on), shell("sed -i 's|/ 2|/ 3|' app.py"), "Now by three.", "It is meant so.")
    agent.reviews.append(findings(finding("app.py", 2, "share = total / 2", title="Halves are rounded")))
    fix_pull.comment(f"{at(site)} is it right?")
    eventually(lambda: len(agent.requests) > asked)
    fix_pull.review("request_changes", "Nearly.", [("app.py", 2, "Divide by three."), ("app.py", 1, "Rename it.")])
    fix_pull.edit(fix_pull.inline()[0], f"{at(site)} print the keys", by="author")
    decides(service, fix_pull, "comment_edited")
    fix_pull.comment(f"{at(site)} review")
    service.reaches(fix_pull, "complete")
    blocks = "bot" in fix_pull.verdicts()  # Data Center takes no verdict from the author.
    decides(service, fix_pull, "feedback_queued", 4 + blocks)  # Their three comments, our finding and our verdict.
    go_on.set()
    ends(service, pull, 5)
    theirs, ours = (seen.turns[-1][1] for seen in (agent.requests[-3], agent.requests[-1]))
    assert all(words in theirs for words in ("Divide by three.", "Rename it.", "Nearly."))
    assert ("Halves are rounded" in ours, "request_changes" in ours) == (True, blocks)
    assert [each.prompt.kind for each in log_of(service, pull, PromptQueued)].count("feedback") == 2
    assert ("FORGE_API_URL" in agent.requests[-1].text, "does not see an edit" in str(said(fix_pull))) == (True, False)
    assert "total / 3" in fetched(pull.repo, fix_pull.branch).git("show", "HEAD:app.py")
    assert any("Now by three." in text for text in [*said(fix_pull), *(each.body for each in fix_pull.inline())])

    work.git("checkout", "--quiet", "topic"), work.commit({"app.py": "total = 1\nshare = total\n"})
    pull.push()
    service.reaches(pull, "complete", "complete")
    assert (pull.inline()[0].resolved, pull.verdicts()) == (True, {})


def test_whoever_asks_for_a_fix_learns_that_the_account_may_not_push(site, work, agent, serve):
    service = serve(site, self_review=False, allowed_users=site.login("maintainer"))
    pull = open_bug(service.watch(hosted(site, work)))
    pull.repo.stored.members["bot"] = "read"
    agent.will(shell("sed -i 's|/ 0|/ 2|' app.py"), propose(), "Fixed.")

    pull.comment(f"{at(site)} please fix this in a separate pull request")
    ends(service, pull)

    eventually(lambda: "Give it write access" in str(said(pull)))
    assert len(pull.repo.pulls()) == 1


def test_the_text_of_an_approval_starts_no_autofix(site, work, agent, serve):
    service = serve(site, autofix=True, self_review=False, mode="off")
    pull = open_bug(service.watch(hosted(site, work)))
    agent.will(shell("sed -i 's|/ 0|/ 2|' app.py"), propose(), "Fixed.")
    pull.comment(f"{at(site)} please fix this in a separate pull request", by="author")
    ends(service, pull)
    fix, asked = pull.repo.pulls()[-1], len(agent.requests)

    fix.review("approve", "Fine. One day we should rename it.", [("app.py", 2, "A neat idea.")])
    decides(service, fix, "review_state_not_actionable")
    fix.review("approve", "", by="author")
    fix.comment("This text arrives after its approval.", by="author")
    decides(service, fix, "review_state_not_actionable", 3)

    eventually(lambda: session_of(service, pull).state == "idle")
    assert len(agent.requests) == asked
