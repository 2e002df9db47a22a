"""From an issue to a pull request that answers its review, on real forges."""

import os
import re
import subprocess
import threading

import httpx2
import pytest

from nitless.core.sessions import BranchPushed, PromptQueued, ToolCalled, TurnStarted
from tests.command import NITLESS
from tests.fakes.model import Say
from tests.gitea import PASSWORD
from tests.sessions import FIXED, at, ends, fetched, fix_app, is_signed_by, log_of, logs, project, said, shell
from tests.sites import eventually


def signing_key(service, *arguments):
    command = [*NITLESS, "signing-key", *arguments]
    return subprocess.run(command, env=os.environ | service.env, capture_output=True, text=True, check=True).stdout


def register_with_gitea(gitea, service, public_key):
    """As the docs say: add the key to the bot's account, and answer Gitea's challenge."""
    with httpx2.Client(base_url=gitea.url, timeout=120, trust_env=False, follow_redirects=True) as browser:
        browser.post("/user/login", data={"user_name": "bot", "password": PASSWORD})
        browser.get("/user/settings/keys")
        form = {"_csrf": browser.cookies.get("_csrf"), "title": public_key[-20:], "content": public_key}
        page = browser.post("/user/settings/keys", data=form | {"type": "ssh"}).text
        fingerprint = re.findall(r'verify_ssh=([^"]+)"', page)[-1]
        page = browser.get(f"/user/settings/keys?verify_ssh={fingerprint}")
        token = re.search(r'value="([0-9a-f]{64})"', page.text)[1]
        proof = {"signature": signing_key(service, "--prove", "gitea", token), "type": "verify_ssh"}
        browser.post("/user/settings/keys", data=form | proof | {"fingerprint": page.url.params["verify_ssh"]})


def test_an_issue_becomes_a_signed_pull_request_that_acts_on_its_review(gitea, work, agent, serve):
    service = serve(gitea, autofix=True, sign_commits=True)
    public_key = signing_key(service).strip()
    register_with_gitea(gitea, service, public_key)
    repo = service.watch(project(gitea, work))
    issue = repo.open_issue("Sharing among nobody crashes", "It divides by zero.")

    agent.will(fix_app(), shell("git commit -qam 'Allow for nobody' && echo draft > NOTES"), "It now gives 0.")
    asked = issue.comment("@bot please fix this", by="author")
    ends(service, issue)
    assert "It divides by zero." in agent.requests[0].text
    assert issue.url in agent.requests[0].text
    assert issue.reactions(asked) == [("bot", "eyes")]
    assert repo.pulls() == []

    issue.comment("!pr", by="author")
    ends(service, issue, 2)
    [pull] = repo.pulls()
    assert (pull.title, pull.author, pull.base) == ("Sharing among nobody crashes", "bot", "main")
    assert f"Closes #{issue.number}" in pull.body
    assert "The self-review found nothing." in pull.body
    assert [text.split("\n")[0] for text in said(issue)] == ["It now gives 0.", f"Opened {pull.url}"]
    tree = fetched(repo, pull.branch)
    assert (tree.path / "app.py").read_text() == FIXED
    assert tree.git("log", "--format=%an, %cn: %s", "main..").splitlines() == [
        "author, bot: Sharing among nobody crashes",
        "author, bot: Allow for nobody",
    ]
    assert is_signed_by(tree, public_key)
    assert is_signed_by(tree, public_key, "HEAD^")
    shown = gitea.api("maintainer", "GET", f"{repo.path}/git/commits/{tree.git('rev-parse', 'HEAD')}")
    assert shown["commit"]["verification"]["verified"]
    assert shown["author"]["login"] == "author"

    before = tree.git("rev-parse", "HEAD")
    agent.will(shell("git rm -q NOTES && git commit -qm 'Drop the notes'"), "Removed. No test covers it.")
    pull.review("request_changes", "Nearly.", [("NOTES", 1, "This file does not belong.")])
    ends(service, issue, 3)
    assert "This file does not belong." in agent.prompt
    assert log_of(service, issue, PromptQueued)[-1].prompt.feedback.kind == "review"
    tree = fetched(repo, pull.branch)
    assert tree.git("rev-parse", "HEAD^") == before
    assert tree.git("log", "-1", "--format=%an: %s") == "maintainer: Drop the notes"
    assert is_signed_by(tree, public_key)
    [reply] = said(pull)
    assert reply.startswith("Removed. No test covers it.")
    service.decides(pull, "own_pull_request", 2)
    service.decides(pull, "bot_pr_comment")
    assert (len(agent.requests), len(agent.review_requests)) == (5, 1)


@pytest.mark.needs("issues")
def test_kill_9_in_a_turn_and_in_a_push_loses_and_repeats_nothing(site, work, agent, serve):
    first_arrives = site.kind == "gitea"  # Between the two forges, each push is cut both before and after it arrives.
    service = serve(site, sign_commits=True, autofix=True)
    public_key = signing_key(service).strip()
    repo = service.watch(project(site, work))
    issue = repo.open_issue()

    never = threading.Event()
    agent.will(fix_app(), shell("echo once >> NOTES"), Say("Lost.", after=never))
    issue.comment(f"{at(site)} please fix this", by="author")
    eventually(lambda: len(agent.requests) == 3)
    service.kill()
    agent.will(shell("cat NOTES; git status --short"), "It now gives 0.")
    service.start()
    ends(service, issue)
    assert agent.results[-1] == "once\n M app.py\n?? NOTES"
    assert [each.resumed for each in log_of(service, issue, TurnStarted)] == [False, True]
    assert len(log_of(service, issue, ToolCalled)) == 3

    with site.pausing("POST", r"/git-receive-pack$", after=first_arrives) as reached:
        issue.comment("!pr", by="author")
        assert reached.wait(60)
        service.kill()
    service.start()
    ends(service, issue, 2)
    [pull] = repo.pulls()
    assert len(said(issue)) == 2
    tree = fetched(repo, pull.branch)
    assert tree.git("rev-list", "main..").split() == [logs(service, issue, BranchPushed).commit]
    assert tree.git("show", "HEAD:NOTES") == "once"
    assert is_signed_by(tree, public_key)
    assert len(agent.review_requests) == 1

    agent.will(shell("git rm -q NOTES"), "Removed.")
    with site.pausing("POST", r"/git-receive-pack$", after=not first_arrives) as reached:
        pull.review("request_changes", "Drop the notes.")
        assert reached.wait(60)
        service.kill()
    service.start()
    ends(service, issue, 3)
    assert len(fetched(repo, pull.branch).git("rev-list", "main..").split()) == 2
    assert len(said(pull)) == 1
