"""Our own agent, with a scripted model and a real sandbox."""

import json

import pytest

from nitless.agent.loop import AgentStuck
from nitless.core.sessions import DiffChanged, SessionNotice, ToolCalled
from nitless.sandbox.choose import NoSandbox
from nitless.store import session_work
from tests.fakes.model import Say, calls, cut_off
from tests.sessions import fix_app, propose, shell


async def test_look_ups_see_the_edits_and_the_timeline_sees_the_diff(bench, agent):
    agent.will(fix_app(), calls("read_file", path="/sandbox/repo/app.py"), calls("find_uses", name="people"), "Done.")
    assert (await bench.turn()).message == "Done."
    assert agent.results[0] == "Edited app.py at line 2."
    assert all("if people else 0" in result for result in agent.results[1:])
    assert await bench.log(DiffChanged) == [DiffChanged(("app.py",))]
    assert [each.summary for each in await bench.log(ToolCalled)] == ["app.py", "/sandbox/repo/app.py", "people"]
    assert "+    return total / people if people" in await bench.store.read(session_work.diff_of, bench.id)


async def test_an_edit_keeps_line_ends_and_mode_and_a_bad_call_says_what_to_do(bench, agent):
    bad = [
        ("edit_file", {"path": "app.py", "old_text": "people", "new_text": "x"}),
        ("edit_file", {"path": "app.py", "old_text": "absent", "new_text": "x"}),
        ("edit_file", {"path": "none.py", "old_text": "a", "new_text": "b"}),
        ("shell", {"cmd": "ls"}),
        ("write_file", {"path": "a\0b", "content": ""}),
        ("open_pull_request", {"title": "Nothing", "body": ""}),
        ("deploy", {}),
    ]
    agent.will(
        Say(calls=tuple(bad)),
        cut_off(),
        shell(r"printf 'a\r\nb\r\n\xff\r\n' > run.bat; chmod +x run.bat"),
        calls("edit_file", path="run.bat", old_text="a\nb", new_text="a\nc\nb"),
        calls("write_file", path="new/-file $x.txt", content="new"),
        shell("test -x run.bat && od -An -tx1 run.bat; cat new/*; exit 3"),
        "Done.",
    )
    await bench.turn()
    complaints = [
        "2 times",
        "0 times",
        "no such file",
        "`command`",
        "Bad arguments",
        "No file has changed",
        "no such tool",
    ]
    assert [words in result for words, result in zip(complaints, agent.results, strict=False)] == [True] * len(bad)
    assert agent.results[-1] == " 61 0d 0a 63 0d 0a 62 0d 0a ff 0d 0a\nnew\n[Exit status 3]"


async def test_a_command_that_hangs_or_floods_is_stopped_and_its_files_stay(bench, agent):
    bench.settings["sandbox_output_mb"] = 1
    bench.session_settings["command_timeout_seconds"] = 1
    agent.will(shell("touch one; sleep 600", timeout_seconds=900), shell("touch two; yes"), shell("ls"), "Done.")
    await bench.turn()
    hung, flooded, listing = agent.results
    assert "ran for more than 1 s" in hung
    assert "printed more than 1 MB" in flooded
    assert len(flooded) < 13_000
    assert {"one", "two"} <= set(listing.split())


async def test_a_model_that_goes_round_in_circles_is_warned_and_then_stopped(bench, agent):
    agent.will(fix_app(), *[calls("search", text="total"), shell("ls")] * 20)
    with pytest.raises(AgentStuck, match="kept repeating"):
        await bench.turn()
    assert len(agent.requests) == 10
    assert "Try something else" in agent.results[-1]
    agent.replies.clear()
    agent.will(calls("read_file", path="app.py"), "It is still there.")
    await bench.turn()
    assert "if people else 0" in agent.results[-1]


@pytest.mark.parametrize(("limit", "command"), [("max_turn_steps", "date +%N"), ("turn_timeout_seconds", "sleep 60")])
async def test_a_turn_has_limits(bench, agent, limit, command):
    bench.session_settings[limit], agent.otherwise = 2, shell(command)
    with pytest.raises(AgentStuck, match=limit):
        await bench.turn()


async def test_a_lost_sandbox_is_replaced_from_the_last_step(bench, agent):
    bench.settings["sandbox_lifetime_seconds"] = 4
    agent.will(shell("touch kept"), shell("touch lost; sleep 60"), shell("ls"), "Done.")
    await bench.turn()
    assert "The next command starts a new one" in agent.results[1]
    assert agent.results[2].split() == ["app.py", "kept", "old.txt"]


async def test_with_no_sandbox_a_command_fails_the_turn_and_the_next_one_goes_on(bench, agent):
    bench.settings["sandbox"] = "none"
    agent.will(shell("ls"), "I can still talk.")
    with pytest.raises(NoSandbox):
        await bench.turn()
    assert (await bench.turn()).message == "I can still talk."


async def test_a_long_history_is_compacted_and_keeps_the_request(bench, agent, model):
    model.window, steps = 12_000, iter(range(12))

    def answer(seen):
        if not seen.tools:
            return "My notes."
        step = next(steps, None)
        return "Done." if step is None else shell(f"seq {step}0000 {step}1200")

    agent.otherwise = answer
    assert (await bench.turn("Count, and never stop at 13.")).message == "Done."
    assert "never stop at 13" in agent.requests[-1].text
    assert "My notes." in agent.requests[-1].text
    assert "111200" in agent.results[-1]
    assert await bench.log(SessionNotice)


async def test_claudes_thinking_outlives_a_change_of_prompt_and_lost_tools_are_named(bench, agent, model):
    bench.settings["base_url"], model.serves = f"{model.url}/messages", "claude-sonnet-5-6"
    look = Say(calls=(("read_file", {"path": "app.py"}),), thinking="Hm.")
    agent.will(look, "One.", look, "Two.", "Three.")
    await bench.turn()
    bench.settings["setup"] = "true"  # The system prompt names it.

    assert (await bench.turn()).message == "Two."
    assert json.dumps(agent.requests[-1].body).count('"signature"') == 1

    model.refuses = {"tools": "This model does not support tools"}
    assert "refused tools for fake-model" in (await bench.turn()).message


async def test_no_secret_is_within_the_agents_reach(bench, agent, monkeypatch):
    monkeypatch.setenv("CANARY_KEY", "canary-in-the-environment")
    hunt = "env; cat /proc/*/environ .git/config ~/.gitconfig; git config -l; git fetch origin && echo fetched"
    push = "git commit -qm x --allow-empty; git push origin HEAD:main"
    agent.will(shell(hunt), shell(push), calls("read_file", path="/proc/self/environ"), propose(), "Done.")
    await bench.turn()
    assert "fetched" in agent.results[0]
    assert "git may only fetch here" in agent.results[1] or "403" in agent.results[1]
    assert "canary" not in agent.requests[-1].text
