"""The real opencode binary as a session's agent."""

import platform

from nitless.agent.opencode import REQUEST_FILE
from nitless.core.sessions import Called
from tests.fakes.github.spec import fetched as from_npm
from tests.fakes.model import calls
from tests.sessions import fetched


def bash(command):
    return calls("bash", command=command, description="A step")


async def test_opencode_works_across_turns_and_asks_for_a_pull_request_in_a_file(bench, agent):
    binary = from_npm(f"opencode-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}@1.19.5", "bin/opencode")
    bench.settings["opencode_path"], bench.session_settings["agent"] = str(binary), "opencode"
    agent.will(bash("echo note > /sandbox/repo/NOTES"), "Noted.")
    assert (await bench.turn("Take a note.")).message == "Noted."
    assert await bench.log(Called) == [Called("bash", "echo note > /sandbox/repo/NOTES")]

    agent.will(bash(f"cat /sandbox/repo/NOTES; printf '# Add notes\\n\\nThey help.' > {REQUEST_FILE}"), "Proposed.")
    await bench.turn("Propose it.")
    assert "Take a note." in agent.requests[-1].text
    assert agent.results[-1].strip() == "note"
    [pull] = bench.repo.pulls()
    assert (pull.title, pull.body.split("\n")[0]) == ("Add notes", "They help.")
    assert fetched(bench.repo, pull.branch).git("diff", "--name-only", "main") == "NOTES"
