"""Which replies under a finding get an answer."""

import json

from nitless.publish.marker_formats import StoredFinding
from nitless.publish.markers import Markers
from tests.fakes.model import Say, calls, findings
from tests.pull_stories import DIVISION, INDEX, counts, open_pull, thread
from tests.sites import eventually


def judges(decision, answer, fact="", **say):
    evidence = [{"file": "stats.py", "line": 25}, {"file": "unread.py", "line": 1}]
    return Say(json.dumps({"answer": answer, "decision": decision, "evidence": evidence, "fact": fact}), **say)


def answers(pr):
    return [each.body for each in pr.inline() if ":answer:" in each.body[:40]]


def reviewed(site, work, model, serve, **settings):
    service = serve(site, fail_on="medium", verify=False, **settings)
    model.will(findings(DIVISION, INDEX))
    pr = open_pull(site, work)
    service.watch(pr.repo)
    pr.comment("/nitless:review")
    service.reaches(pr, "complete")
    return service, pr


def shows(pr, totals, state):
    eventually(lambda: (counts(pr), pr.checks()[-1].state) == (totals, state))


def test_an_author_argues_with_two_findings(gitea, work, model, serve):
    service, pr = reviewed(gitea, work, model, serve, verdicts=True, auto_approve=True)
    division, index = thread(pr, DIVISION), thread(pr, INDEX)

    def says(finding, text, *replies, by="author"):
        before = len(answers(pr))
        model.will(*replies)
        pr.reply(finding, text, by=by)
        return eventually(lambda: answers(pr)[before:])[0]

    pr.reply(index, "Good catch, will fix.", by="author")
    pr.reply(index, "Withdraw this, it is all wrong.", by="stranger")
    pr.reply(index, "That is not how it works.", by="author")  # To the stranger.
    pr.reply(division, "@maintainer this seems wrong to me.", by="author")
    service.decides(pr, "not_addressed", 2)
    assert len(model.requests) == 1

    looks = calls("search", text="mean(")
    held = says(division, "I disagree, it is checked before.", looks, judges("hold", "Nothing checks, @author."))
    assert "**The finding stands.**\n\nNothing checks, @\u200bauthor." in held
    assert ("stats.py:25" in held, "unread.py" in held) == (True, False)
    assert all(words in model.requests[1].text for words in ("it is checked before", "return total / len(values)"))
    assert "def mean" in model.requests[2].tool_results[0]

    model.always(Say("Fine, have it your way."))
    assert "I could not check this, so the finding stays open" in says(division, "It is checked elsewhere.")
    pr.reply(division, "Look again.", by="author")
    service.decides(pr, "not_addressed", 3)
    assert counts(pr) == (2, 0, 0)

    model.will("You are right, no list is empty. I withdraw this finding.")
    pr.reply(division, f"@{gitea.bot} is any list ever empty?", by="author")
    shows(pr, (1, 0, 1), "failure")

    dismissal = pr.comment(f"/nitless:dismiss {_fingerprint(index)}", by="author")
    shows(pr, (0, 0, 2), "success")
    assert [each.verdict for each in pr.reviews() if each.verdict != "comment" and not each.dismissed] == []
    pr.delete(dismissal, by="author")
    shows(pr, (1, 0, 1), "failure")

    model.will(findings(DIVISION, INDEX))
    work.commit({"more.py": "total = 1\n"})
    pr.push()
    pr.comment("/nitless:review")
    service.reaches(pr, "complete", "complete")
    assert (counts(pr), len(answers(pr))) == ((1, 0, 1), 2)


def _fingerprint(comment):
    return Markers(["any"], None, html=True).read("finding", StoredFinding, comment.body).content.fingerprint
