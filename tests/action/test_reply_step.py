"""The Action's runs for replies under findings."""

import json

from tests.action import test_action
from tests.command import nitless
from tests.fakes.model import findings
from tests.forges.test_contract_replies import answers, judges
from tests.pull_stories import DIVISION, INDEX, counts, open_pull, thread
from tests.sessions import said

run = test_action.run
REPLY = "pull_request_review_comment"


def test_a_reply_is_answered_once_and_paid_for_under_the_cap(github, work, model, run):
    pr = open_pull(github, work)
    model.will(findings(DIVISION, INDEX, cost=0.25))
    assert run(pr, fail_on="high").status == 1

    model.will(judges("withdraw", "No list is empty.", "Lists from the feed are never empty.", cost=0.5))
    pr.reply(thread(pr, DIVISION), "I disagree, the feed never sends an empty list.")
    payload = next(each.payload for each in reversed(github.events) if each.name == REPLY)
    for whole in (True, False):  # A job can be run again.
        assert run(pr, REPLY, payload, whole=whole).outputs["skipped_reason"] == "reply_answered"
    [answer] = answers(pr)
    assert "`/nitless:remember Lists from the feed are never empty.`" in answer
    assert (counts(pr), pr.checks()[-1].state, thread(pr, DIVISION).resolved) == ((1, 0, 1), "success", True)

    pr.reply(thread(pr, INDEX), "This one is wrong too.")
    run(pr, REPLY, max_pr_cost_usd="0.7")
    assert all(words in answers(pr)[-1] for words in ("the finding stays open", "max_pr_cost_usd"))

    pr.unresolve(thread(pr, DIVISION))
    pr.review("approve")
    assert run(pr, "pull_request_review").outputs["skipped_reason"] == "check_refreshed"
    assert (counts(pr), pr.checks()[-1].state) == ((2, 0, 0), "failure")

    pr.reply(thread(pr, INDEX), "False positive.")
    assert run(pr, REPLY).outputs["skipped_reason"] == "check_refreshed"
    assert (counts(pr), len(model.requests)) == ((1, 0, 1), 2)


def test_a_gitea_runner_reviews_and_then_hears_a_reply(gitea, work, model, tmp_path):
    pr, event = open_pull(gitea, work), tmp_path / "event.json"
    env = model.env() | {"GITEA_ACTIONS": "true", "GITHUB_SERVER_URL": gitea.url, "GITHUB_REPOSITORY": pr.repo.name}
    env |= {"GITHUB_EVENT_PATH": str(event), "INPUT_GITHUB_TOKEN": gitea.tokens["bot"], "INPUT_VERIFY": "false"}

    def step(**payload):
        event.write_text(json.dumps(payload))
        assert nitless("action", env=env).returncode == 0

    def hears(new):
        comment = {"id": new.id, "body": new.body, "user": {"login": new.author}}
        step(action="created", issue={"number": pr.number, "pull_request": {}}, comment=comment)

    model.will(findings(DIVISION), judges("withdraw", "No list is empty."))
    step(pull_request={"number": pr.number}, review=None)
    hears(pr.comment("I will merge this tomorrow."))
    gitea.reply_in_browser(pr, thread(pr, DIVISION), "I disagree, the feed never sends an empty list.", "author")
    hears(pr.inline()[-1])

    assert (len(answers(pr)), counts(pr), len(said(pr)), len(model.requests)) == (1, (0, 0, 1), 1, 2)
