"""Whatever breaks, nothing is acted on twice, nothing is said twice, and no session waits for chat."""

import threading
import time
from contextlib import closing

from nitless.store import chat as ledger
from nitless.store.database import database_url, migrate, new_engine
from tests.sessions import at, ends, said, shell
from tests.sites import eventually


def outline(chat, thread):
    return [text.split()[0] for text in chat.texts(thread)]


def test_repeats_reconnects_and_a_restart(chat, team, agent):
    service, _ = team(chat)
    agent.will("One.", "Two.", "Three.")

    asked = chat.say("author", "@bot count")
    chat.repeat(asked)
    chat.shows("Done", asked)
    chat.ask_to_reconnect()
    again = chat.say("author", "count on", asked)
    chat.connects(2)
    chat.repeat(again)
    chat.shows("Done", asked, 2)

    stuck = threading.Event()
    chat.fail(chat.POST, stuck, after=True)
    chat.say("author", "!model", asked)
    assert stuck.wait(60)
    service.kill()
    chat.let_minutes_pass()
    eventually(lambda: not chat.sockets)
    unheard = [chat.say("author", "@bot start while down"), chat.say("author", "go on while down", asked)]
    service.start()
    chat.connects(3)
    for message in (again, *unheard):
        chat.repeat(message)
    chat.say("author", "count once more", asked)
    chat.shows("Done", asked, 3)

    assert outline(chat, asked) == [
        *("Session", "Worked", "One.", "✅", "Worked", "Two.", "✅", "This", "Worked", "Three.", "✅")
    ]
    assert len(agent.requests) == 3
    assert "while down" not in agent.requests[-1].text
    assert chat.posts(unheard[0]) == chat.posts() == []


def test_an_outage_stalls_no_session_and_the_thread_catches_up(slack, team, agent, github):
    service, repo = team(slack)
    issue = repo.open_issue()
    agent.will(shell("echo hello"), "Fixed.", "Again.")
    slack.is_down = True
    slack.cut()

    issue.comment(f"{at(github)} please fix this", by="author")
    ends(service, issue)
    assert said(issue)[0].startswith("Fixed.")
    slack.fail(slack.POST, "cut", after=True)
    slack.is_down = False

    thread = slack.shows(issue.url)
    slack.shows("Done", thread)
    assert slack.posts() == [thread]
    assert [word[:9] for word in outline(slack, thread)] == ["author", "Worked", "[session-", "Fixed.", "✅"]

    slack.delete_thread(thread)
    issue.comment(f"{at(github)} please do it again", by="author")
    thread = slack.shows("Session 1 in")  # A reply to the deleted thread shows in the channel for a moment.
    slack.shows("Done", thread)
    assert outline(slack, thread) == ["author", "Worked", "Again.", "✅"]
    slack.connects(2)


def test_one_of_two_workers_speaks_and_the_other_takes_over_in_mid_post(slack, team, agent, postgres):
    service, _ = team(slack, database_url=postgres.new_database(), worker_timeout_seconds=8)
    with closing(service.worker("second").start()) as second:
        stuck = threading.Event()
        agent.will(shell("echo hello"), "One.", "Two.")
        slack.fail("files.complete", stuck, after=True)
        asked = slack.say("author", "@bot count")
        assert stuck.wait(60)
        assert (slack.connections, second.logged("listening in chat")) == (1, [])

        service.kill()
        eventually(lambda: not slack.sockets)
        slack.repeat(asked)
        slack.shows("Done", asked)
        slack.say("author", "count on", asked)
        slack.shows("Done", asked, 2)

    assert [word[:9] for word in outline(slack, asked)] == [
        *("Session", "Worked", "[session-", "One.", "✅", "Worked", "Two.", "✅")
    ]
    assert len(agent.requests) == 3


def test_what_is_said_during_a_takeover_is_acted_on_once_and_in_order(chat, team, agent, postgres):
    service, _ = team(chat, database_url=postgres.new_database(), worker_timeout_seconds=8)
    with closing(service.worker("second").start()):
        agent.will("One.", "Two.", "Three.")
        asked = chat.say("author", "@bot count")
        chat.shows("Done", asked)

        service.kill()
        eventually(lambda: not chat.sockets)
        chat.say("author", "count on", asked)
        chat.say("author", "count to three", asked)
        command = chat.say("author", "@bot !status")
        chat.shows("Done", asked, 3)
        chat.shows("in a session's thread", command)

    assert ["count to three" in request.text for request in agent.requests] == [False, False, True]
    assert "count on" in agent.requests[1].text


def test_what_slack_has_stopped_sending_again_is_read_from_its_history(slack, team, agent, postgres):
    service, _ = team(slack, database_url=postgres.new_database(), worker_timeout_seconds=8)
    with closing(service.worker("second").start()):
        agent.will("One.", "Two.")
        asked = slack.say("author", "@bot count")
        slack.shows("Done", asked)

        slack.is_down = True
        service.kill()
        eventually(lambda: not slack.sockets)
        slack.say("author", "count on", asked)
        command = slack.say("author", "@bot !status")
        slack.give_up_on_events()
        slack.is_down = False
        slack.shows("Done", asked, 2)
        slack.shows("in a session's thread", command)

    assert ["count on" in request.text for request in agent.requests] == [False, True]


def test_what_is_said_while_discord_starts_a_connection_afresh_is_heard(discord, team, agent):
    team(discord)
    agent.will("One.")

    discord.end_session()
    asked = discord.say("author", "@bot count")

    discord.shows("Done", asked)
    assert len(agent.requests) == 1


def test_the_service_counts_as_up_while_any_worker_is(tmp_path):
    engine = new_engine(database_url(None, tmp_path))
    with engine.begin() as db:
        migrate(db)

        def up_since_after(worker, up_since):
            ledger.claim_platform(db, "discord", worker, up_since)
            return ledger.read_position(db, "discord").up_since

        assert up_since_after("first", 100) == 100
        assert up_since_after("began while the first was up", 200) == 100
        restart = time.time() + 1
        assert up_since_after("began after a break", restart) == restart
        assert up_since_after("first", 100) == 100  # There was no break after all.
    engine.dispose()
