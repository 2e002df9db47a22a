"""`nitless init --agent`: add the skill, the MCP server and the stop hook to a coding agent's project settings."""

import codecs
import json
import shutil
import tomllib
from collections.abc import Callable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from nitless.cli import json_edit
from nitless.core.errors import NitlessError, UsageError
from nitless.core.files import write_atomically
from nitless.forges.kinds import KINDS
from nitless.git.local import open_clone
from nitless.llm.endpoint import VENDORS

_SKILL = files("nitless.cli") / "recipes" / "SKILL.md"
_HOOK_COMMAND = "nitless stop-hook"
_HOOK = {"command": _HOOK_COMMAND, "timeout": 120}
_SERVER = {"type": "stdio", "command": "nitless", "args": ["mcp"]}


class Agent(Struct, frozen=True, kw_only=True):
    """Where a coding agent keeps a project's settings. Paths start at the repository's root."""

    skills: str
    servers: str
    hooks: str
    next_step: str


AGENTS = {
    "claude": Agent(
        skills=".claude/skills",
        servers=".mcp.json",
        hooks=".claude/settings.json",
        next_step="Start Claude Code here, approve the server, and say /nitless-review.",
    ),
    "codex": Agent(
        skills=".agents/skills",
        servers=".codex/config.toml",
        hooks=".codex/hooks.json",
        next_step="Start Codex here, trust the project and any new hook, and say $nitless-review.",
    ),
    "cursor": Agent(
        skills=".cursor/skills",
        servers=".cursor/mcp.json",
        hooks=".cursor/hooks.json",
        next_step="Turn on the nitless server in Cursor's MCP settings, and say /nitless-review.",
    ),
}


def set_up_agent(repo: Path, name: str, *, stop_hook: bool, force: bool) -> None:
    """Every file is checked before any is written."""
    with open_clone(repo) as clone:
        if not clone.has_work_tree:
            raise UsageError(f"{repo} has no work tree. Run this in a checkout.")
        top = clone.top
    agent = AGENTS[name]
    edits: dict[str, Callable[[str], str]] = {
        f"{agent.skills}/nitless-review/SKILL.md": lambda text: _with_skill(text, force=force),
        agent.servers: _with_toml_server if name == "codex" else lambda text: _with_json_server(text, name),
    }
    if stop_hook:
        edits[agent.hooks] = lambda text: _with_hook(text, name)
    try:
        for file, data in {file: _edited(top, file, edit) for file, edit in edits.items()}.items():
            if data is not None:
                (top / file).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(top / file, data)
            click.echo(f"{file} is set up already." if data is None else f"Wrote {file}.")
    except OSError as error:
        raise NitlessError(
            f"{error.filename} cannot be updated: {error.strerror}. Fix that and run this again."
        ) from error
    click.echo("Next:")
    if not find_spec("mcp"):
        click.echo("- Install what the MCP server needs. In the checkout of nitless, run: pip install '.[mcp]'")
    if not shutil.which("nitless"):
        click.echo("- Put `nitless` on your PATH. The agent starts it by that name.")
    click.echo("- Commit these files, or list them in .gitignore. Left untracked, they can make reviews partial.")
    click.echo(f"- {agent.next_step}")


def _edited(top: Path, file: str, edit: Callable[[str], str]) -> bytes | None:
    """The file's new content, or None if it needs no change."""
    path = top / file
    if not path.resolve().is_relative_to(top.resolve()):
        raise UsageError(f"{file} is a link to a place outside the repository. Remove the link. Nothing was changed.")
    data = path.read_bytes() if path.exists() else b""
    try:
        before = data.decode("utf-8-sig")
        after = edit(before)
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8. Save it as that and run this again. Nothing was changed.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{file} cannot be updated: {error}. Fix that and run this again. Nothing was changed."
        ) from error
    if after == before:
        return None
    return after.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")


def _with_skill(text: str, *, force: bool) -> str:
    skill = _SKILL.read_text(encoding="utf-8")
    if text.replace("\r\n", "\n") == skill:
        return text
    if text.strip() and not force:
        raise UsageError("The skill nitless-review is there already, and differs. Pass --force to replace it.")
    return skill


def _with_json_server(text: str, agent: str) -> str:
    text = text if text.strip() else "{}\n"
    if _at(json_edit.load(text), "mcpServers", "nitless") is not None:
        return text
    # Cursor does not always start a server in the project's folder.
    server = _SERVER | {"args": ["mcp", "--repo", "${workspaceFolder}"]} if agent == "cursor" else _SERVER
    return json_edit.with_entry(text, ["mcpServers", "nitless"], server)


def _with_toml_server(text: str) -> str:
    """Codex passes a server only the variables that are named, and by default gives a tool one minute."""
    if _at(tomllib.loads(text), "mcp_servers", "nitless") is not None:
        return text
    variables = [name for kind in KINDS.values() for name in (kind.url_variable, *kind.token_variables)]
    variables += [vendor.key_variable for vendor in VENDORS]
    variables += ["NITLESS_BASE_URL", "NITLESS_API_KEY", "NITLESS_MODEL", "NITLESS_DATA_DIR"]
    settings = {"command": "nitless", "args": ["mcp"], "tool_timeout_sec": 900, "env_vars": variables}
    rows = ["[mcp_servers.nitless]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items()), ""]
    gap = [] if not text.strip() else [""] if text.endswith("\n") else ["", ""]
    after = text + ("\r\n" if "\r\n" in text else "\n").join(gap + rows)
    try:
        is_added = _at(tomllib.loads(after), "mcp_servers", "nitless") == settings
    except tomllib.TOMLDecodeError:
        is_added = False
    if not is_added:
        raise ValueError("mcp_servers is not written as [mcp_servers.NAME] tables")
    return after


def _with_hook(text: str, agent: str) -> str:
    text = text if text.strip() else "{}\n"
    settings, event = json_edit.load(text), "stop" if agent == "cursor" else "Stop"
    if _HOOK_COMMAND in json.dumps(_at(settings, "hooks", event)):
        return text
    if agent != "cursor":
        return json_edit.with_entry(text, ["hooks", event], {"hooks": [{"type": "command"} | _HOOK]}, append=True)
    if _at(settings, "version") is None:
        text = json_edit.with_entry(text, ["version"], 1)
    return json_edit.with_entry(text, ["hooks", event], _HOOK, append=True)


def _at(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
