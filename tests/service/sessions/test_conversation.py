"""Who is heard, what starts a session, and the commands."""

import re
import threading

import pytest

from nitless.core.sessions import CommandRun, SessionClosed, SessionNotice, TurnEnded
from tests.fakes.model import Say, calls
from tests.running_service import FINDS_THE_BUG, hosted, open_bug
from tests.sessions import WAIT_AT_THE_FORGE, at, decides, ends, fix_app, log_of, logs, project, said, session_of, shell
from tests.sites import eventually


def test_a_question_under_a_finding_is_answered_in_its_thread_with_no_sandbox(site, work, agent, serve):
    service = serve(site, sandbox="none", comment_instructions="Be brief.")
    agent.reviews.append(FINDS_THE_BUG)
    pull = open_bug(service.watch(hosted(site, work)))
    service.reaches(pull, "complete")
    [finding] = pull.inline()

    pull.reply(finding, "Thanks, good catch!")
    pull.reply(finding, f"{at(site)} this is intended.")
    pull.reply(finding, "Why is this a bug?", by="stranger")
    pull.reply(finding, "@author why did you write this?")
    decides(service, pull, "user_not_allowed")
    agent.will(calls("read_file", path="app.py"), "It divides by zero, @author.")
    pull.reply(finding, "Why is this a bug?")
    assert ends(service, pull).outcome == "done"

    assert len(agent.requests) == 2
    assert all(words in agent.prompt for words in ("Division by zero", "File: app.py, line 2", "+share = total / 0"))
    assert agent.prompt.endswith("Why is this a bug?\n\nBe brief.")
    assert "share = total / 0" in agent.results[0]
    assert (pull.inline()[-1].author, pull.inline()[-1].line) == (site.bot, 2)
    assert "It divides by zero, @\u200bauthor." in pull.inline()[-1].body
    assert session_of(service, pull).owner is None


def test_only_trigger_users_are_heard_and_only_once(github, work, agent, serve):
    service = serve(github, env=github.env("bot-account"))
    me = github.hub.tokens[github.tokens["bot-account"]].login
    issue = service.watch(project(github, work)).open_issue()

    strangers = issue.comment(f"@{me} fix this", by="stranger")
    issue.comment(f"@{me} fix this", by="bot")
    issue.comment(f"`@{me}` is our bot.")
    issue.comment(f"@{me} thank you!")
    decides(service, issue, "pleasantry")
    assert service.reasons(issue, is_pull=False) == ["user_not_allowed", "bot_request", "pleasantry"]
    assert (issue.reactions(strangers), session_of(service, issue)) == ([], None)

    agent.will(f"Say `@{me} more` or\n!status")
    asked = issue.comment(f"@{me} look at this")
    delivery = github.events[-1]
    ends(service, issue)
    decides(service, issue, "bot_request", 2)  # Our own comment came back, with a command in it.
    assert service.send(*delivery.signed("canary-webhook-secret")).status_code == 200
    issue.edit(strangers, f"@{me} fix that")
    for words in ("at that", "there"):
        issue.edit(asked, f"@{me} look {words}")
    issue.delete(asked)
    decides(service, issue, "comment_deleted")
    decides(service, issue, "comment_edited", 3)
    eventually(lambda: "post a new comment" in issue.comments()[-1].body)
    assert len(agent.requests) == 1
    assert [each.author for each in issue.comments()].count(me) == 2


def test_the_owner_decides_who_steers_and_anyone_trusted_may_ask(github, work, agent, serve):
    service = serve(github)
    issue = service.watch(project(github, work)).open_issue()
    issue.comment("Zero would do.", by="stranger")
    issue.assign(github.bot, by="author")
    ends(service, issue)
    assert "stranger wrote:\nZero would do." in agent.prompt
    assert session_of(service, issue).owner == "author"

    issue.comment("I would do it differently.")
    issue.comment("@nitless rename it")
    issue.comment("@nitless can you rename it?")
    issue.comment("!pr")
    issue.comment("!allow @maintainer")
    decides(service, issue, "not_admitted", 4)
    agent.will(shell("rm app.py"), "It divides.")
    issue.comment("@nitless what does share do?")
    ends(service, issue, 2)
    assert "shell" not in agent.requests[-1].tools
    assert "There is no such tool" in agent.results[-1]
    assert sum("has not been let in" in text for text in said(issue)) == 1

    issue.comment("!allow @Maintainer", by="author")
    issue.comment("Rename it, then.")
    ends(service, issue, 3)
    assert agent.prompt.endswith("maintainer says:\nRename it, then.")
    issue.comment("!allow @author")
    assert "Only the session's owner" in logs(service, issue, CommandRun, 2).answer
    issue.comment("!allow @stranger", by="author")
    issue.comment("!allow @maintainer and @no-such-login", by="author")
    decides(service, issue, "not_a_trigger_user", 2)
    eventually(lambda: "no-such-login is no account with write access" in said(issue)[-1])
    assert session_of(service, issue).admitted == ("maintainer",)
    assert len(agent.requests) == 4


def test_a_description_can_ask_and_whoever_first_changes_a_file_owns_the_session(github, work, agent, serve):
    service = serve(github, mode="off")
    agent.will(fix_app(), "Done.")
    issue = service.watch(project(github, work)).open_issue(body="@nitless wouldn't 0 be better?")
    ends(service, issue)
    assert session_of(service, issue).owner == "author"

    theirs = open_bug(issue.repo, "theirs", body="@nitless fix this", by="stranger")
    decides(service, theirs, "user_not_allowed")
    pull = open_bug(issue.repo, body="A draft.\n\n@nitless is the division safe?")
    ends(service, pull)
    assert agent.prompt.endswith("author says:\nA draft.\n\nis the division safe?")
    assert session_of(service, theirs) is None


def test_a_description_can_hold_a_command_unless_an_agent_wrote_it(github, work, agent, serve):
    service = serve(github, mode="off", allowed_models="small")
    issue = service.watch(project(github, work)).open_issue(body="It crashes.\n\n!model small")
    issue.assign(github.bot)
    ends(service, issue)
    assert agent.requests[-1].model == "small"

    in_the_askers_name = open_bug(issue.repo, "nitless/1-fix", body="!allow @maintainer")
    decides(service, in_the_askers_name, "own_pull_request")
    assert session_of(service, in_the_askers_name) is None


def test_status_shows_the_apps_token_and_the_spend_of_a_running_turn(github, work, agent, serve, model):
    service, go_on = serve(github, env=github.app_env()), threading.Event()
    repo = service.watch(project(github, work))
    issue, model.cost = repo.open_issue(), 0.25
    agent.will(calls("search", text="total"), Say("Done.", after=go_on))
    issue.comment("@nitless look")
    eventually(lambda: len(agent.requests) == 2)
    issue.comment("!status")
    during = logs(service, issue, CommandRun).answer
    go_on.set()
    ends(service, issue)
    issue.comment("!status")

    assert "Budget used: $0.25 of $10" in during
    assert re.search(rf"Token: {repo.name} \(.*contents: read, issues: read.*\)\. It has 5\d minutes left", during)
    assert f"none is alive. Each turn gets one for {repo.name} (" in logs(service, issue, CommandRun, 2).answer


@pytest.mark.parametrize(("on", "starts"), [("assign", True), ("", False)])
def test_on_says_what_starts_a_session(github, work, agent, serve, on, starts):
    service = serve(github, on=on)
    issue = service.watch(project(github, work)).open_issue()
    issue.comment("@nitless fix this")
    decides(service, issue, "trigger_off")
    issue.assign(github.bot)
    issue.comment("@nitless and this")
    decides(service, issue, *(("prompt_queued", 2) if starts else ("trigger_off", 3)))


def test_comments_on_a_pull_request_need_a_mention_unless_they_are_followed(github, work, agent, serve):
    config = (
        '[repository."maintainer/demo2"]\nfollow_pr_comments = true\n[repository."maintainer/demo3"]\nsessions = false'
    )
    service = serve(github, config=config, mode="off")
    work.commit({"app.py": "total = 1\n"})
    pulls = [open_bug(service.watch(repo)) for repo in [github.create_repo(work) for _ in range(3)]]
    for pull in pulls:
        pull.comment("@nitless look at this")
        pull.comment("And at that.")
        pull.comment("!status")
    for pull, prompts in zip(pulls, (1, 2), strict=False):
        decides(service, pull, "command_answered")
        assert service.reasons(pull).count("prompt_queued") == prompts
    decides(service, pulls[2], "sessions_off", 2)
    [answer] = eventually(lambda: said(pulls[2]))
    assert "Sessions are off" in answer


def test_prompts_wait_their_turn_and_can_be_edited_withdrawn_or_refused(github, work, agent, serve):
    service = serve(github, max_queued_prompts=2, allowed_models="small")
    issue = service.watch(project(github, work)).open_issue()
    go_on = threading.Event()
    agent.will(Say(calls=(("search", {"text": "total"}),), after=go_on), "First.", "Second.")
    first = issue.comment("@nitless one")
    eventually(lambda: agent.requests)

    second, third = issue.comment("two"), issue.comment("three")
    issue.comment("four")
    issue.edit(second, "two, but better")
    issue.delete(third)
    issue.edit(first, "@nitless one, too late")
    for command in ("!model huge", "!model SMALL", "@nitless status"):
        issue.comment(command)
    refusal, change, status = (logs(service, issue, CommandRun, number).answer for number in (1, 2, 3))
    assert refusal == "That model is not served. The operator serves: `fake-model`, `small`."
    assert change == "This session now uses `small`."
    assert "is working, with 1 prompt waiting" in status
    assert "the bot account's" in status
    assert len(agent.requests) == 1

    go_on.set()
    ends(service, issue, 3)
    assert [each.outcome for each in log_of(service, issue, TurnEnded)] == ["withdrawn", "done", "done"]
    assert agent.prompt == "maintainer says:\ntwo, but better"
    assert [seen.model for seen in agent.requests] == ["fake-model", "small", "small"]
    assert "First." in agent.requests[-1].text
    eventually(lambda: len(said(issue)) == 8)
    for words in ("2 prompts are waiting already", "deleted before its turn came", "edited after its turn began"):
        assert sum(words in text for text in said(issue)) == 1


def test_stop_or_deleting_the_prompt_ends_a_command_and_keeps_its_files(github, work, agent, serve):
    service = serve(github)
    issue = service.watch(project(github, work)).open_issue()
    with github.pausing("GET", r"/issues/999$") as reached:
        agent.will(shell(f"echo half > NOTES; {WAIT_AT_THE_FORGE}"))
        issue.comment("@nitless fix this")
        assert reached.wait(60)
        issue.comment("!stop")
        assert ends(service, issue).outcome == "stopped"
    [comment] = said(issue)
    assert "maintainer stopped this turn" in comment
    assert "The work so far is kept" in comment

    with github.pausing("GET", r"/issues/999$") as reached:
        agent.will(shell(f"echo more >> NOTES; {WAIT_AT_THE_FORGE}"))
        asked = issue.comment("Go on.")
        assert reached.wait(60)
        issue.delete(asked)
        assert ends(service, issue, 2).outcome == "stopped"
    assert all(words in said(issue)[1] for words in ("was deleted", "The work so far is kept"))

    agent.will(shell("cat NOTES"), "Going on.")
    issue.comment("Go on.")
    ends(service, issue, 3)
    assert agent.results == [*["[Interrupted. The call may have run in part.]"] * 2, "half\nmore"]


def test_a_closed_session_keeps_its_work_and_a_mention_takes_it_up(github, work, agent, serve):
    service = serve(github)
    issue = service.watch(project(github, work)).open_issue()
    agent.will(shell("echo kept > NOTES"), "Noted.")
    issue.comment("@nitless take notes")
    ends(service, issue)
    issue.close()
    assert logs(service, issue, SessionClosed).reason == f"Issue #{issue.number} was closed."

    agent.will(calls("read_file", path="NOTES"), "Still here.")
    issue.comment("Just talking.")
    issue.comment("@nitless is it still there?")
    ends(service, issue, 2)
    assert "1 kept" in agent.results[-1]
    assert "Just talking." not in agent.requests[-1].text


def test_a_mistake_in_the_repositorys_settings_starts_no_agent(github, work, agent, serve, model):
    service = serve(github)
    issue = service.watch(project(github, work, {".nitless.toml": 'ignore = ["a"]\nignore = ["b"]\n'})).open_issue()

    issue.comment("@nitless tidy up")

    assert (ends(service, issue).outcome, model.requests) == ("failed", [])
    assert "line 2" in said(issue)[0]


def test_a_session_cannot_pass_its_budget_and_its_work_can_still_be_proposed(github, work, agent, serve, model):
    service = serve(github, session_budget_usd=0.25, input_price=0, output_price=1)
    model.cost, agent.otherwise = 0.1, shell("date +%N >> NOTES")
    repo = service.watch(project(github, work))
    issue = repo.open_issue()
    issue.comment("@nitless work for ever")
    ended = ends(service, issue)
    assert (ended.outcome, ended.calls, session_of(service, issue).usd) == ("failed", 2, pytest.approx(0.2))
    assert "session_budget_usd" in said(issue)[0]

    issue.comment("More.")
    decides(service, issue, "budget_exhausted")
    issue.comment("!pr")
    ends(service, issue, 2)
    assert "The self-review" in repo.pulls()[0].body
    assert session_of(service, issue).usd <= 0.25


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"daily_cap_usd": 0}, "daily_cap_usd"),
        ({"base_url": "", "api_key": ""}, "No model"),
        ({"model": "gone"}, "not know"),
    ],
)
def test_what_only_the_operator_can_fix_gets_one_line(github, work, agent, serve, model, settings, why):
    model.models = ["fake-model"]
    service = serve(github, **settings)
    issue = service.watch(project(github, work)).open_issue()
    issue.comment("@nitless fix this")
    [comment] = eventually(lambda: said(issue))
    assert comment.startswith("nitless cannot work on this now. Its operator must take a look.")
    assert eventually(lambda: why in repr(log_of(service, issue, SessionNotice | TurnEnded)))
    assert agent.requests == []
