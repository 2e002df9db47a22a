"""Sessions across workers, over time, and through the other entry points."""

import shutil
import threading
import time
from contextlib import closing

import msgspec
import pytest

from nitless.core.sessions import CommandRun, DiffChanged, SessionClosed, Speaker, TurnEnded
from nitless.net.client import new_client
from nitless.service.config import load_config
from nitless.service.job import run_job
from nitless.service.runtime.queue import MAX_INTERRUPTIONS
from nitless.service.sessions import api
from nitless.service.sessions import closing as ageing
from nitless.service.sessions.turns import RunTurn, spent_so_far
from nitless.service.state import Service
from nitless.store import session_log, session_work, spend
from nitless.store.spend import DAY
from tests.fakes.model import Say
from tests.sessions import (
    WAIT_AT_THE_FORGE,
    bash,
    ends,
    fix_app,
    log_of,
    logs,
    opencode_binary,
    project,
    propose,
    said,
    session_of,
    shell,
)
from tests.sites import eventually


@pytest.fixture
async def beside():
    """Another process's view of a running deployment, such as the web app has."""
    async with new_client() as http:
        yield lambda service, **env: Service(load_config(None, service.env | env), service.engine, http)


def test_another_worker_finishes_the_turn_of_one_that_died(github, work, agent, serve, postgres):
    service = serve(github, database_url=postgres.new_database(), worker_timeout_seconds=8, self_review=False)
    repo = service.watch(project(github, work))
    issue = repo.open_issue()
    agent.will(shell("head -c 300K /dev/urandom >data"), fix_app(), Say("Lost.", after=threading.Event()))
    agent.will(shell("git diff --stat; wc -c data"), propose(), "Fixed.")
    issue.comment("@nitless fix this")
    eventually(lambda: len(agent.requests) == 3)
    with closing(service.worker("second").start()):
        service.kill()
        ends(service, issue)
    assert "app.py" in agent.results[2] and "307200 data" in agent.results[2]
    assert (len(repo.pulls()), len(said(issue))) == (1, 1)


def test_opencode_goes_on_after_a_crash_and_pays_for_no_reply_twice(github, work, agent, serve, model):
    settings = {"agent": "opencode", "opencode_path": opencode_binary(), "input_price": 1, "output_price": 1}
    service = serve(github, worker_timeout_seconds=2, **settings)
    issue, model.cost = service.watch(project(github, work)).open_issue(), 0.5
    second = f"cd /sandbox/repo; echo waiting; {WAIT_AT_THE_FORGE} >/dev/null 2>&1; echo two >>NOTES; cat NOTES"
    agent.will(bash("echo kept >>/sandbox/repo/NOTES"), bash(second), "Noted.")
    with github.pausing("GET", r"/issues/999$"):
        issue.comment("@nitless take notes")
        logs(service, issue, DiffChanged)
        session = session_of(service, issue).id
        eventually(lambda: service.read(session_work.output_of, session).endswith("\nwaiting\n"))
        eventually(lambda: service.read(spent_so_far, session_of(service, issue)) == 1)
        service.kill()
    service.start()

    ended = ends(service, issue)
    assert (ended.message, ended.calls, len(agent.requests)) == ("Noted.", 3, 3)
    assert "echo kept" in agent.requests[-1].text
    assert agent.results == ["waiting\nkept\ntwo\n"]
    assert session_of(service, issue).usd == pytest.approx(service.read(spend.total_today))
    assert session_of(service, issue).usd == 1.5


def test_a_restart_in_the_middle_of_a_command_keeps_what_it_wrote(github, work, agent, serve):
    service = serve(github, drain_seconds=0)
    issue = service.watch(project(github, work)).open_issue()
    agent.will(shell(f"echo half >> NOTES; {WAIT_AT_THE_FORGE}"), shell("cat NOTES"), "Done.")
    with github.pausing("GET", r"/issues/999$") as reached:
        issue.comment("@nitless take notes")
        assert reached.wait(60)
        assert service.terminate() == 0
    assert list(service.data.glob("turns/*")) == []
    service.start()
    assert ends(service, issue).outcome == "done"
    assert agent.results[-1] == "half"


async def test_a_turn_that_is_given_up_says_so_where_it_was_asked(github, work, agent, serve, beside):
    service = serve(github, drain_seconds=0)
    issue = service.watch(project(github, work)).open_issue()
    agent.will(Say("Never.", after=threading.Event()))
    issue.comment("@nitless look")
    eventually(lambda: agent.requests)
    service.terminate()
    job = msgspec.json.encode(RunTurn.of(session_of(service, issue).id, 1)).decode()
    other = beside(service)
    await other.store.write(other.queue.prepare)
    await run_job(other, {"turn": RunTurn}, "turns", job, MAX_INTERRUPTIONS)
    service.start()

    [comment] = eventually(lambda: said(issue))
    assert comment.startswith("This turn could not be finished. nitless stopped 20 times")
    assert (ends(service, issue).outcome, len(agent.requests)) == ("failed", 1)


def test_a_comment_that_the_forge_took_and_denied_is_posted_once(github, work, agent, serve):
    service = serve(github)
    issue = service.watch(project(github, work)).open_issue()
    github.fail("GET", r"/info/refs$", 503)
    github.fail("POST", r"/comments$", 502, after=True)
    issue.comment("@nitless look")
    assert ends(service, issue).outcome == "done"
    assert (len(said(issue)), len(agent.requests)) == (1, 1)


async def test_an_idle_session_closes_and_old_ones_are_let_go_but_for_unpushed_work(github, work, agent, serve, beside):
    service = serve(github)
    repo = service.watch(project(github, work))
    talk, task = repo.open_issue(), repo.open_issue()
    agent.will("Answered.", fix_app(), "Fixed.")
    for issue in (talk, task):
        issue.comment("@nitless look")
        ends(service, issue)
    now, keeper = time.time(), beside(service)

    await ageing.close_idle_sessions(keeper, now + 13 * DAY)
    assert session_of(service, talk).state == "idle"
    await ageing.close_idle_sessions(keeper, now + 15 * DAY)
    assert log_of(service, talk, SessionClosed) == [SessionClosed("It was idle for 14 days.")]
    await ageing.close_idle_sessions(keeper, now + 31 * DAY)
    assert log_of(service, talk) == log_of(service, task) == []
    assert "if people else 0" in service.read(session_work.diff_of, session_of(service, task).id)
    task.comment("!pr")
    ends(service, task)
    assert len(repo.pulls()) == 1

    task.close()
    eventually(lambda: log_of(service, task, SessionClosed))
    await ageing.close_idle_sessions(beside(service, NITLESS_RETAIN_CODE="false"), time.time())
    assert service.read(session_work.diff_of, session_of(service, task).id) == ""
    await ageing.close_idle_sessions(keeper, now + 400 * DAY)
    assert session_of(service, talk) is None


async def test_a_session_can_begin_in_chat_with_no_issue(github, work, agent, serve, beside):
    service = serve(github, on="", self_review=False)
    repo, other = service.watch(project(github, work)), beside(service)
    author, stranger = Speaker("author", "chat"), Speaker("stranger", "chat")

    assert (await api.start(other, repo.ref, stranger, "Fix it", "m0", place="t0")).reason == "user_not_allowed"
    agent.will(fix_app(), "Fixed.")
    first, again = [
        await api.start(other, repo.ref, author, "Allow for nobody\nIn share.", "m1", place="t1") for _ in "12"
    ]
    assert (first.accepted, again.reason, again.session_id) == (True, "repeated", first.session_id)
    words = [
        ("maintainer", "Undo it"),
        ("author", "thanks!"),
        ("author", " "),
        ("author", "!status"),
        ("author", "!pr"),
    ]
    receipts = [await api.say(other, first.session_id, Speaker(who, "web"), text, text) for who, text in words]
    assert [each.reason for each in receipts] == [
        "not_admitted",
        "pleasantry",
        "empty",
        "command_answered",
        "prompt_queued",
    ]

    [pull] = eventually(repo.pulls)
    ends(service, pull, 2)
    assert (pull.title, pull.body.split("\n")[0]) == ("Allow for nobody", "Fixed.")
    logged = service.read(session_log.read, first.session_id)
    assert [each.number for each in logged] == list(range(1, len(logged) + 1))
    assert service.read(session_log.read, first.session_id, after=len(logged) - 1) == logged[-1:]
    assert {CommandRun, TurnEnded} <= {type(each.entry) for each in logged}


def test_a_restored_service_answers_though_it_numbers_its_turns_as_before(github, work, agent, serve):
    service = serve(github)
    issue = service.watch(project(github, work)).open_issue()
    agent.will("One.", "Two.")
    issue.comment("@nitless where is it?")
    ends(service, issue)
    service.terminate()
    backup = shutil.copytree(service.data, service.data.with_name("backup"))
    service.start()
    forgotten = issue.comment("@nitless why is it there?")
    ends(service, issue, 2)
    service.terminate()
    service.engine.dispose()
    shutil.rmtree(service.data)
    backup.rename(service.data)
    issue.delete(forgotten)  # Or it would be read back, being so close to the backup.

    service.start()
    agent.will("Three.")
    issue.comment("@nitless who calls it?")

    assert ends(service, issue, 2).message == "Three."
    assert [text.partition("\n")[0] for text in said(issue)] == ["One.", "Two.", "Three."]
