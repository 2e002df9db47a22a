"""`nitless init --agent`, and the stop hook that it installs."""

import json
import tomllib

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from nitless.cli import json_edit
from nitless.cli.agent_setup import AGENTS
from nitless.cli.stop_hook import command as stop_hook
from tests.command import nitless

COMMENTED = """\ufeff// Ours.
{
\t"zebra": "http://a/*b*/,}", /* "mcpServers": {} */
\t"mcpServers": {
\t\t"other": {"command": "é"} // Keep this.
\t},
}
""".replace("\n", "\r\n")
OWN_HOOK = {"hooks": [{"type": "command", "command": "make lint"}]}


def contents(work):
    return {path: path.read_bytes() for path in work.path.rglob("*") if path.is_file() and ".git" not in path.parts}


def is_subsequence(before, after):
    rest = iter(after)
    return all(each in rest for each in before)


def test_each_agent_is_set_up_once_and_the_users_settings_are_kept(work):
    own = {
        ".mcp.json": COMMENTED,
        ".claude/settings.json": json.dumps({"model": "opus", "hooks": {"Stop": [OWN_HOOK]}}),
        ".codex/config.toml": '# Ours.\n[mcp_servers.other]\ncommand = "x"\n\n[features]\nhooks = true',
    }
    work.write(own)
    for name in AGENTS:
        assert nitless("init", "--agent", name.upper(), "--stop-hook", cwd=work.path).returncode == 0
    written = contents(work)
    text = {str(path.relative_to(work.path)): data.decode() for path, data in written.items()}

    assert all(is_subsequence(before, text[name]) for name, before in own.items())
    assert '"é"}, // Keep this.\r\n\t\t"nitless": {\r\n\t\t\t"type"' in text[".mcp.json"]
    assert json_edit.load(text[".mcp.json"][1:])["mcpServers"]["nitless"]["args"] == ["mcp"]
    assert "GITHUB_TOKEN" in tomllib.loads(text[".codex/config.toml"])["mcp_servers"]["nitless"]["env_vars"]
    hook = {"command": "nitless stop-hook", "timeout": 120}
    nested = {"hooks": [{"type": "command"} | hook]}
    assert json.loads(text[".claude/settings.json"])["hooks"] == {"Stop": [OWN_HOOK, nested]}
    assert json.loads(text[".codex/hooks.json"]) == {"hooks": {"Stop": [nested]}}
    assert json.loads(text[".cursor/hooks.json"]) == {"version": 1, "hooks": {"stop": [hook]}}
    for name, agent in AGENTS.items():
        header = yaml.safe_load(text[f"{agent.skills}/nitless-review/SKILL.md"].split("---")[1])
        assert (header["name"], len(header["description"]) < 1024) == ("nitless-review", True)
        assert "Wrote" not in nitless("init", "--agent", name, "--stop-hook", cwd=work.path).stdout
    assert contents(work) == written


@pytest.mark.parametrize(
    ("agent", "file", "text", "cause"),
    [
        ("claude", ".mcp.json", '{\n"a": }', "line 2"),
        ("claude", ".mcp.json", '{"mcpServers": {,}}', "line 1"),
        ("cursor", ".cursor/mcp.json", '{"mcpServers": []}', "mcpServers is not an object"),
        ("codex", ".codex/config.toml", "mcp_servers = {}", "[mcp_servers.NAME]"),
        ("codex", ".agents/skills/nitless-review/SKILL.md", "Edited.", "--force"),
    ],
)
def test_a_file_that_cannot_be_updated_stops_everything(work, agent, file, text, cause):
    work.write({file: text})
    result = nitless("init", "--agent", agent, cwd=work.path)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert contents(work) == {work.path / file: text.encode()}


_TEXT = st.text('a"/*,}]\\\n', max_size=4)
_VALUES = st.recursive(
    _TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=4
)


@settings(max_examples=40)
@given(st.dictionaries(_TEXT, _VALUES, max_size=3), st.sampled_from([None, 0, 4, "\t"]))
def test_an_entry_only_adds_text(data, indent):
    before = json.dumps(data, indent=indent)
    after = json_edit.with_entry(json_edit.with_entry(before, "xy", 1, append=True), "xy", 2, append=True)
    assert (json.loads(after), is_subsequence(before, after)) == (data | {"x": {"y": [1, 2]}}, True)


def test_the_stop_hook_tells_each_problem_once_and_never_loops(work, monkeypatch):
    monkeypatch.setenv("NITLESS_TYPE_CHECKERS", "false")
    work.commit({"lib.py": "def total(a):\n    return a\n", "app.py": "from lib import total\n\ntotal(1)\n"})

    def stop(**event):
        return json.loads(CliRunner().invoke(stop_hook, input=json.dumps(event), standalone_mode=False).stdout)

    claude = {"session_id": "one", "cwd": str(work.path)}
    assert stop(**claude) == {}
    work.write({"lib.py": "def total(a, b):\n    return a + b\n"})
    assert stop(**claude, stop_hook_active=True) == {}
    reply = stop(**claude)
    assert (reply["decision"], "app.py:3" in reply["reason"], stop(**claude)) == ("block", True, {})

    cursor = {"conversation_id": "two", "workspace_roots": [str(work.path)]}
    assert stop(**cursor, loop_count=1) == stop(**cursor, loop_count=0, status="aborted") == {}
    assert "app.py:3" in stop(**cursor, loop_count=0)["followup_message"]

    for text in ("[", json.dumps({"cwd": str(work.path / "gone")})):  # Status 2 would block the agent.
        assert CliRunner().invoke(stop_hook, input=text, standalone_mode=False).return_value == 1


def test_a_comment_that_ends_in_a_no_break_space_stays_whole():
    assert json_edit.with_entry("{\n  // Mine\xa0\n}", ["a"], 1) == '{\n  // Mine\xa0\n  "a": 1\n}'


def test_comments_that_are_never_closed_are_refused():
    with pytest.raises(ValueError, match="Extra data"):
        json_edit.load("{}" + "/* " * 200_000)
