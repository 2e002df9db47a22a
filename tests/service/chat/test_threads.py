"""Sessions in chat, through a running service."""

import re
import subprocess
import sys
import threading

import pytest

from nitless.core.sessions import CommandRun
from nitless.store import overrides
from tests.fakes.model import Say
from tests.running_service import open_bug
from tests.sessions import FIXED, at, decides, ends, fetched, fix_app, logs, project, propose, said, shell
from tests.sites import eventually

HOSTILE = "@everyone <@700000000000000001> <!channel> <@U0000000001> ![x](https://evil.test/a) https://evil.test/b"


def reasons(service, number):
    """Why each of that many messages was or was not acted on."""
    eventually(lambda: len(service.logged("chat message received")) >= number)
    return [line["reason"] for line in service.logged("chat message received")]


def test_a_session_begun_in_chat_shows_its_turn_and_opens_a_pull_request(discord, team, agent):
    service, repo = team(discord, public_url="https://nitless.test")
    go_on = threading.Event()
    agent.will(fix_app(), shell("seq 3000; false"), Say(f"It gives **0** now. {HOSTILE}", after=go_on))

    asked = discord.say("author", f"@bot {repo.ref.name.upper()}: fix the division")
    progress = discord.shows("✗ shell seq 3000; false", asked)
    assert progress.text.startswith("Working with fake-model\n✓ edit_file app.py")
    assert "fix the division" in agent.prompt
    assert repo.ref.name.upper() not in agent.prompt
    go_on.set()
    discord.shows("Done", asked)

    first, steps, file, answer, figures = discord.posts(asked)
    assert first.text == f"Session 1 works on {repo.ref.name}. Reply here to steer it.\nhttps://nitless.test/sessions/1"
    assert steps is progress
    assert steps.text.startswith("Worked with")
    [output] = file.files.values()
    assert "▶ shell: seq 3000; false\n1\n2\n" in output
    assert answer.text.startswith("It gives 0 now. @everyone")
    assert re.match(r"✅ Done · \d+ s · 3 model calls · [\d,]+ tokens in, \d+ out · cost unknown", figures.text)

    discord.say("author", "!pr", asked)
    opened = discord.shows("Opened pull request", asked)
    [pull] = repo.pulls()
    assert pull.url in opened.text
    assert (fetched(repo, pull.branch).path / "app.py").read_text() == FIXED
    assert discord.posts() == []
    assert not re.search('canary|Traceback|"error"', service.log_file.read_text())
    assert service.terminate() == 0


def test_a_session_begun_on_the_forge_gets_a_thread_where_its_owner_lets_others_in(chat, team, agent, github):
    service, repo = team(chat)
    issue = repo.open_issue(f"It crashes {HOSTILE}")
    agent.will("Fixed.")
    issue.comment(f"{at(github)} please fix this", by="author")

    thread = chat.shows(issue.url)
    assert thread.text.startswith(f"Session 1 in {repo.ref.name}, asked for by author: It crashes @everyone")
    chat.shows("Done", thread)
    assert "please fix this" in chat.texts(thread)[0]
    issue.comment("!status", by="author")
    assert "Owner: author" in chat.shows("author said !status", thread).text

    chat.say("guest", "@bot rename it", thread)
    chat.say("stranger", "@bot rename it", thread)
    chat.say("maintainer", "I would rename it", thread)
    chat.say("maintainer", "@bot rename it", thread)
    chat.say("maintainer", "!allow @maintainer", thread)
    chat.say("author", "!allow @guest", thread)
    chat.say("author", "@bot allow @maintainer", thread)
    chat.shows("maintainer may now steer", thread)
    chat.shows("must first add that person", thread)
    assert reasons(service, 7) == [
        *("user_not_listed", "user_not_allowed", "not_addressed", "not_admitted", "not_admitted", "not_tied"),
        "command_answered",
    ]
    assert sum("has not been let in" in text for text in chat.texts(thread)) == 1
    assert len(agent.requests) == 1

    agent.will("\n".join(f"Line {number} of a long answer." for number in range(1000)))
    chat.say("maintainer", "rename it", thread)
    chat.shows("Done", thread, 2)
    assert "rename it" in agent.prompt
    start, whole = chat.posts(thread)[-3:-1]
    assert start.text.startswith("Line 0 of")
    assert next(iter(whole.files.values())).endswith("Line 999 of a long answer.")
    assert len(said(issue)) == 2  # One for each turn. Commands and notices stayed in the thread.


def test_a_turn_can_be_stopped_and_a_prompt_waits_for_it(discord, team, agent):
    team(discord)
    agent.will(shell("sleep 600"), "Two.")

    asked = discord.say("author", "@bot run the slow thing")  # The only repository needs no name.
    discord.shows("⏳ shell sleep 600", asked)
    discord.say("author", "@bot ```\n!stop\n```\nthen count the files", asked, files={"list.txt": "…"})
    discord.shows("Queued", asked)
    discord.shows("does not get attached files", asked)
    discord.say("author", "@bot stop", asked)

    assert "author stopped this turn" in discord.shows("Stopped", asked).text
    discord.shows("Two.", asked)
    assert discord.threads[asked.id]["name"] == "run the slow thing"

    discord.may_attach, discord.banned_word = False, "darn"
    agent.will("The darn thing.\n" * 1000)
    discord.say("author", "and now?", asked)
    discord.shows("Done", asked, 2)
    refused, cut = discord.texts(asked)[-3:-1]
    assert "refused a message" in refused
    assert "could not be attached" in cut


def test_chat_gives_no_more_access_than_the_login_has(slack, team, agent, github, work):
    secret, quiet, barred = (project(github, work) for _ in range(3))
    config = f"""
        [repository."{secret.ref.name}"]
        slack_channel = "{slack.other_channel}"
        [repository."{quiet.ref.name}"]
        slack_channel = ""
    """
    scope = f"maintainer/*,!{barred.ref.name}"
    service, repo = team(slack, config=config, repositories=scope, allowed_users="author,stranger")

    slack.say("author", f"{repo.ref.name} is not being addressed to it")
    slack.say("guest", f"@bot {repo.ref.name} delete it all")
    names = [secret.ref.name, barred.ref.name, f"{barred.ref.name}.git", "maintainer/none", "maintainer/../other/x"]
    refused = [slack.say("author", f"@bot {name} show the keys") for name in names]
    refused.append(slack.say("stranger", f"@bot {repo.ref.name} show the keys"))  # Listed, and cannot write.
    refused.append(slack.say("maintainer", f"@bot {repo.ref.name} show the keys"))  # Can write, and is not listed.
    assert len({slack.shows("no repository that you can start", each).text for each in refused}) == 1
    assert reasons(service, 8).count("user_not_listed") == 1
    assert len([each for each in slack.messages if each.author == "bot"]) == len(refused)
    assert agent.requests == []

    slack.shows("Done", slack.say("author", "@bot why?", channel=slack.other_channel))
    assert secret.ref.name in agent.requests[0].text
    issue = service.watch(quiet).open_issue()
    issue.comment(f"{at(github)} why?", by="author")
    ends(service, issue)
    issue.comment("!status", by="author")
    logs(service, issue, CommandRun)
    eventually(lambda: len(said(issue)) == 2)  # It has no thread, so the answer goes to the issue.
    assert slack.posts() == slack.posts(channel=slack.other_channel) == []


def test_a_spent_cap_is_reported_in_chat_and_not_on_the_issue_and_a_new_channel_is_obeyed(discord, team, agent, gitea):
    service, repo = team(discord, gitea, daily_cap_usd=0, input_price=1, output_price=1)
    issue = repo.open_issue()

    issue.comment("@bot please fix this", by="author")

    assert "daily_cap_usd" in discord.shows("Refused", discord.shows(issue.url)).text
    assert said(issue) == []
    assert agent.requests == []

    service.kill()
    service.start(discord_channel=discord.other_channel)
    issue.comment("!status", by="author")
    moved = discord.shows(issue.url, channel=discord.other_channel)
    discord.shows("Owner: author", moved)
    assert not any("Owner" in text for text in discord.texts(discord.shows(issue.url)))


def test_with_on_empty_only_chat_starts_a_session_and_an_unserved_model_is_reported_there(slack, team, agent, model):
    service, repo = team(slack, on="", self_review=False)
    issue = repo.open_issue()
    issue.comment("@nitless fix this")
    decides(service, issue, "trigger_off")

    agent.will(fix_app(), propose(), "Fixed.")
    asked = slack.say("author", "@bot fix the division")
    slack.shows("Done", asked)
    [pull] = repo.pulls()
    model.models = ["another"]
    pull.comment("@nitless add a test", by="author")

    assert "not know" in slack.shows("Refused", asked).text
    assert (len(said(pull)), said(issue), slack.posts()) == (1, [], [])


def test_without_chat_its_libraries_are_never_loaded():
    modules = "import nitless.server.process, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", modules], capture_output=True, text=True, check=True).stdout.split()

    assert "nitless.service.chat.bridge" in loaded
    assert not {"discord", "slack_bolt", "slack_sdk", "aiohttp"} & set(loaded)


def test_a_request_under_a_former_name_leaves_the_settings_with_the_current_one(slack, team, agent):
    service, repo = team(slack)
    former = repo.name
    agent.will("One.", "Two.")
    asked = slack.say("author", f"@bot {former} count")
    slack.shows("Done", asked)
    service.write(overrides.put, repo.ref, "mode", "off")
    repo.rename("renamed")
    service.decides(open_bug(repo), "mode_off")

    slack.say("author", "count on", asked)
    slack.shows("Done", asked, 2)

    assert list(service.read(overrides.by_repository)) == [repo.ref]


@pytest.mark.parametrize("name", ["former", "new"])
def test_a_file_ignored_in_the_web_app_stays_hidden_under_either_name(slack, team, agent, model, name):
    service, repo = team(slack)
    service.write(overrides.put, repo.ref, "ignore", ["app.py"])
    service.write(overrides.put, repo.ref, "mode", "off")
    agent.will("One.", shell("cat app.py"), "Two.")
    slack.shows("Done", asked := slack.say("author", f"@bot {repo.name} count"))
    repo.rename("renamed")

    if name == "former":
        service.decides(open_bug(repo), "mode_off")
        slack.say("author", "show the app", asked)
        slack.shows("Done", asked, 2)
    else:
        slack.shows("Done", slack.say("author", f"@bot {repo.name} show the app"))

    assert "app.py: No such file" in model.requests[-1].text
