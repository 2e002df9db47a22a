"""The real opencode binary as a session's agent."""

import asyncio
import json

import pytest

from nitless.agent.loop import AgentStuck
from nitless.agent.opencode import REQUEST_FILE
from nitless.agent.state import SessionStorage
from nitless.core.sessions import ToolCalled, ToolReturned
from nitless.store import session_work, sessions
from tests.fakes.model import error
from tests.sessions import bash, fetched, opencode_binary


@pytest.fixture
def opencode(bench):
    bench.settings["opencode_path"], bench.session_settings["agent"] = str(opencode_binary()), "opencode"


async def test_opencode_works_across_turns_and_asks_for_a_pull_request_in_a_file(bench, agent, opencode):
    agent.will(bash("echo note > /sandbox/repo/NOTES"), "Noted.")
    assert (await bench.turn("Take a note.")).message == "Noted."
    assert await bench.log(ToolCalled) == [ToolCalled("bash", "echo note > /sandbox/repo/NOTES")]

    agent.will(bash(f"cat /sandbox/repo/NOTES; printf '# Add notes\\n\\nThey help.' > {REQUEST_FILE}"), "Proposed.")
    await bench.turn("Propose it.")
    assert "Take a note." in agent.requests[-1].text
    assert agent.results[-1].strip() == "note"
    [pull] = bench.repo.pulls()
    assert (pull.title, pull.body.split("\n")[0]) == ("Add notes", "They help.")
    assert fetched(bench.repo, pull.branch).git("diff", "--name-only", "main") == "NOTES"


async def test_opencodes_running_command_is_shown_and_a_stop_keeps_its_output(bench, agent, opencode):
    agent.will(bash("sleep 600 >/dev/null 2>&1 & seq 3; exit 3"), bash("echo half; sleep 600"))
    turn = asyncio.create_task(bench.turn())
    async with asyncio.timeout(120):
        while await bench.store.read(session_work.output_of, bench.id) != "$ echo half; sleep 600\nhalf\n":
            await asyncio.sleep(0.1)
    turn.cancel()
    await asyncio.wait([turn])

    outputs = [each.output for each in await bench.log(ToolReturned)]
    assert outputs == ["1\n2\n3\n", "half\n[Interrupted. The call may have run in part.]"]
    assert await bench.store.read(session_work.output_of, bench.id) == ""


async def test_opencode_is_offered_only_tools_that_work_offline_and_its_failure_is_told_plainly(bench, agent, opencode):
    agent.will(error(400, "The prompt was refused"))
    with pytest.raises(AgentStuck, match=r"^opencode failed: The prompt was refused\.$"):
        await bench.turn()
    assert {"bash", "read", "edit"} <= set(agent.requests[0].tools)
    assert not {"grep", "glob", "task", "webfetch"} & set(agent.requests[0].tools)


async def test_a_half_written_or_very_long_report_of_steps_loses_no_answer(bench, agent):
    bench.session_settings["agent"], bench.settings["sandbox_tools"] = "opencode", (str(bench.folder / "tools"),)
    step = json.dumps({"type": "tool_use", "part": {"tool": "read", "state": {"output": "x" * 100_000}}})
    (stand_in := bench.folder / "tools/opencode").parent.mkdir()
    stand_in.write_text(
        f"""#!/bin/sh
        printf '{{"type": "tool_use", "part": '; sleep 1.3; echo '{{"tool": "first"}}}}'
        yes '{step}' | head -n 100; echo '{{"type": "text", "part": {{"text": "The answer."}}}}'"""
    )
    stand_in.chmod(0o755)

    assert (await bench.turn()).message == "The answer."
    assert [each.tool for each in await bench.log(ToolCalled)] == ["first", *["read"] * 100]
    await bench.turn()
    storage = SessionStorage(bench.store, bench.vault, await bench.store.read(sessions.get, bench.id))
    await storage.take()
    assert len(storage.state.messages) == 204  # The first turn has become one message.
