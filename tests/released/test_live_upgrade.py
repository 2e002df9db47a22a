"""A released version runs against a real Gitea and is stopped in the middle of its work. This version takes over.

RELEASED=/path/to/bin/nitless scripts/test -m opt_in tests/released/test_live_upgrade.py
"""

import json
import os
import re
import subprocess
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from nitless.core.sessions import TurnEnded
from tests.fakes.model import Say, finding, findings
from tests.made_up_secrets import github_token
from tests.pull_stories import BASE, DIVISION, INDEX, LAST, MEAN, SAFE_LAST, SAFE_MEAN, counts, ours, stats, thread
from tests.running_service import FINDS_THE_BUG, deployment, open_bug
from tests.sessions import APP, FIXED, ends, fetched, fix_app, log_of, project, propose, said, shell
from tests.sites import eventually

pytestmark = pytest.mark.opt_in

MINOR = finding("stats.py", 29, "count = len(values)", title="A generator has no length", severity="low")
HIDDEN = {
    ".env": f"TOKEN={github_token()}\n",
    "private/plan.txt": "Sell in May.\n",
    ".nitless.toml": 'ignore = ["private/"]',
}


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, tmp_path, gitea, model, bubblewrap):
    """A deployment that the released version serves, until `start` puts this one in its place."""
    if not (command := os.environ.get("RELEASED")):
        pytest.skip("Set RELEASED to the `nitless` command of a released version.")
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    settings = {"fail_on": "medium", "verdicts": True, "mode": "auto", "input_price": 1, "output_price": 1}
    settings |= {"max_reviews": 1, "drain_seconds": 1, "worker_timeout_seconds": 10}
    with closing(deployment(tmp_path, gitea.env() | model.env(), database_url=url, **settings)) as service:
        with service.log_file.open("ab") as log:
            options = {"env": os.environ | service.env, "stdout": log, "stderr": log, "start_new_session": True}
            service.child = subprocess.Popen([command, "serve", "--port", str(service.port)], **options)
        eventually(service.is_up)
        yield service
        assert "Traceback" not in service.log_file.read_text()


def stores(service, count, rows):
    """Plain SQL, because this version's queries need not fit the released tables."""

    def counted():
        return service.read(lambda db: db.scalar(sa.text(f"SELECT count(*) FROM {rows}")))

    service._until(lambda: counted() == count, counted)


def push(pull, files):
    pull.repo.work.git("switch", "--quiet", pull.branch)
    pull.repo.work.commit(files)
    pull.push()


def shown(pull):
    return pull.comments(), pull.inline(), pull.reviews(), pull.checks()


def fixes_all(seen):
    return json.dumps({"summary": "Fixed.", "findings": [], "fixed": re.findall(r"id (\S+) \(open\)", seen.text)})


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_findings_and_queued_reviews_outlast_an_upgrade(released, stop, gitea, work, model):
    service, repo = released, released.watch(project(gitea, work, BASE))

    def reviewed(branch):
        work.git("switch", "--quiet", "--create", branch, "main")
        work.commit({"stats.py": stats(MEAN, LAST)}, branch)
        model.will(findings(DIVISION, INDEX, MINOR))
        pull = repo.open_pull(branch)
        stores(service, 1, f"reviews WHERE number = {pull.number} AND state = 'complete'")
        return pull

    quiet, pushed = reviewed("quiet"), reviewed("pushed")
    pushed.reply(thread(pushed, INDEX), "/nitless:dismiss")
    command = quiet.comment("/nitless:review")
    eventually(lambda: quiet.reactions(command))
    stores(service, 0, "reviews WHERE state IN ('queued', 'running')")
    asked = len(model.requests)
    model.will(Say(FINDS_THE_BUG.text, after=threading.Event()))
    interrupted = open_bug(repo, "interrupted")
    eventually(lambda: len(model.requests) > asked)
    push(pushed, {"stats.py": stats(MEAN, LAST, top="import math\n")})
    stores(service, 1, "reviews WHERE state = 'queued'")
    getattr(service, stop)()

    missed = open_bug(repo, "missed")
    before, comments, asked = shown(quiet), [each.id for each in ours(pushed)], len(model.requests)
    moved = findings(*(found | {"line": found["line"] + 1} for found in (DIVISION, INDEX, MINOR)))
    model.always(lambda seen: moved if "import math" in seen.text else FINDS_THE_BUG)
    service.start()

    service.reaches(pushed, "complete", "complete")
    assert ([each.id for each in ours(pushed)], counts(pushed), len(said(pushed))) == (comments, (2, 0, 1), 1)
    for pull in (interrupted, missed):
        service.reaches(pull, "complete")
        assert (len(pull.inline()), len(said(pull))) == (1, 1)
    assert all([each.state for each in pull.checks()] == ["failure"] for pull in (pushed, interrupted, missed))
    assert (shown(quiet), len(model.requests)) == (before, asked + 3)

    model.always(fixes_all)
    for pull, totals in ((quiet, (0, 3, 0)), (pushed, (0, 2, 1))):
        earlier = service.states(pull)
        push(pull, {"stats.py": stats(SAFE_MEAN, SAFE_LAST.replace("len(values)", "len(list(values))"))})
        service.reaches(pull, *earlier, "complete")
        assert (counts(pull), [each.state for each in pull.checks()]) == (totals, ["success"])
        assert all(each.dismissed for each in pull.reviews() if each.verdict == "request_changes")


@pytest.mark.parametrize("released", ["postgres"], indirect=True)
def test_a_released_worker_that_was_left_running_hands_over_its_job(released, gitea, work, model):
    model.will(Say(FINDS_THE_BUG.text, after=threading.Event()), FINDS_THE_BUG)
    pull = open_bug(released.watch(project(gitea, work)))
    eventually(lambda: model.requests)

    with closing(released.worker("upgraded").start()):
        assert released.child.wait(60) == 3
        released.reaches(pull, "complete")

    assert (len(pull.inline()), len(said(pull)), len(model.requests)) == (1, 1, 2)


@pytest.mark.parametrize("checks", ["[]", '["python3 bill.py"]'], ids=["traced", "broken check"])
def test_what_was_proved_with_no_model_is_not_posted_again(released, checks, gitea, work):
    files = {"bill.py": "from app import share\n\nprint(share(6, 2))\n", ".nitless.toml": f"checks = {checks}\n"}
    service, repo = released, released.watch(project(gitea, work, files))
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"app.py": APP.replace("people)", "people, tip)")})
    pull = repo.open_pull()
    stores(service, 1, "reviews WHERE state NOT IN ('queued', 'running')")
    service.terminate()
    [comment] = ours(pull)
    service.start()

    def after(files):
        earlier = service.states(pull)
        push(pull, files)
        service.reaches(pull, *earlier, "complete")
        return [each.state for each in pull.checks()]

    assert after({"app.py": APP.replace("people)", "people, tip)") + "\n\nRATE = 1\n"}) == ["failure"]
    assert (ours(pull), len(said(pull))) == ([comment], 1)
    assert after({"bill.py": "from app import share\n\nprint(share(6, 2, 0))\n"}) == ["success"]
    assert counts(pull)[0] == 0
    assert all(each.dismissed for each in pull.reviews() if each.verdict == "request_changes")


def test_a_turn_that_was_reviewing_its_work_opens_one_pull_request(released, gitea, work, agent):
    service, repo = released, released.watch(project(gitea, work))
    issue = repo.open_issue()
    agent.will(fix_app(), propose(), "Fixed.")
    agent.reviews.append(findings(after=threading.Event()))
    issue.comment("@bot fix this")
    eventually(lambda: agent.review_requests)
    service.kill()

    service.start()

    assert ends(service, issue).outcome == "done"
    [pull] = repo.pulls()
    assert (fetched(repo, pull.branch).path / "app.py").read_text() == FIXED
    assert (len(agent.requests), len(said(issue))) == (3, 1)


@pytest.mark.parametrize(("stop", "files"), [("kill", {}), ("terminate", HIDDEN)], ids=["plain", "hidden files"])
def test_a_sessions_work_outlasts_an_upgrade(released, stop, files, gitea, work, agent):
    service, repo = released, released.watch(project(gitea, work, files))
    proposed, idle, busy = (repo.open_issue() for _ in range(3))

    def ask(issue, text, *replies):
        before = len(said(issue))
        agent.will(*replies)
        issue.comment(f"@bot {text}")
        service._until(lambda: len(said(issue)) > before, lambda: said(issue))

    ask(proposed, "fix this", fix_app(), propose(), "Fixed.")
    [first] = repo.pulls()
    ask(idle, "fix this", fix_app(), shell("git commit -qam 'Allow zero' && echo idle > NOTES"), "Not proposed.")
    asked = len(agent.requests)
    agent.will(fix_app(), shell("echo busy >> NOTES"), Say("Lost.", after=threading.Event()))
    busy.comment("@bot fix this")
    eventually(lambda: len(agent.requests) == asked + 3)
    busy.comment("@bot open a pull request")
    stores(service, 4, "session_prompts")
    getattr(service, stop)()

    agent.will("Noted.", shell("git status --short"), propose(), "Opened.")
    service.start()
    ends(service, busy, 2)
    ask(idle, "open a pull request", shell("cat .env private/plan.txt; git log -p"), propose(), "Opened.")
    assert not any(text in agent.requests[-1].text for text in (github_token(), "Sell in May"))
    ask(proposed, "add a note", shell("echo proposed > NOTES"), "Added.")

    for issue in (proposed, idle, busy):
        ends(service, issue, 2)
        assert [each.outcome for each in log_of(service, issue, TurnEnded)] == ["done"] * 2
        assert len(said(issue)) == 2
    for pull, note in zip(repo.pulls(), ("proposed", "busy", "idle"), strict=True):
        tree = fetched(repo, pull.branch)
        assert tree.git("diff", "--name-only", "main").split() == ["NOTES", "app.py"]
        assert [(tree.path / name).read_text() for name in ("app.py", "NOTES")] == [FIXED, f"{note}\n"]
    assert "Allow zero" in tree.git("log", "--format=%s")
    assert fetched(repo, first.branch).git("rev-parse", "HEAD~") == first.head
