"""`nitless stop-hook`: when a coding agent ends its turn, tell it what its change breaks."""

import hashlib
import json
import os
import sys
from pathlib import Path

import click
import msgspec
from msgspec import Struct

from nitless.cli.options import terminal_layers
from nitless.config.folders import data_folder
from nitless.core.errors import describe_error
from nitless.core.files import write_atomically
from nitless.core.finding import Finding
from nitless.core.text import decode
from nitless.mcp.impact import change_impact
from nitless.publish.agent_text import findings_text, one_line

_ROOM = 6000
_MESSAGE = (
    "nitless found that the work on this branch breaks the following. Fix what your edits caused. "
    "If something was there before or is intended, leave it and tell the user."
)


class StopEvent(Struct, frozen=True):
    """The hook's input. Claude Code and Codex send the first three fields, and Cursor the rest."""

    session_id: str | None = None
    cwd: str | None = None
    stop_hook_active: bool = False
    conversation_id: str | None = None
    workspace_roots: tuple[str, ...] = ()
    status: str = "completed"
    loop_count: int | None = None


@click.command("stop-hook")
def command() -> int:
    """Run the checks that need no model, as the stop hook of Claude Code, Codex or Cursor. It reads JSON on stdin."""
    try:
        reply = _reply(msgspec.json.decode(decode(sys.stdin.buffer.read()), type=StopEvent))
    except msgspec.MsgspecError as error:
        click.echo(f"nitless: The input is not a stop hook's JSON: {one_line(str(error))}", err=True)
        return 1
    except Exception as error:  # noqa: BLE001  Exit status 2 would make the agent go on, and fail here again.
        click.echo(f"nitless: Nothing was checked. {one_line(describe_error(error))}", err=True)
        return 1
    click.echo(json.dumps(reply))
    return 0


def _reply(event: StopEvent) -> dict[str, str]:
    """The agent is sent back at most once in a turn, and once for each problem in a session."""
    if event.stop_hook_active or event.loop_count or event.status != "completed":
        return {}
    folder = Path(event.cwd or next(iter(event.workspace_roots), "."))
    broken = change_impact(folder, terminal_layers({}), None, type_check=True).broken
    new = _not_yet_told(broken, folder, event.session_id or event.conversation_id or "")
    if not new:
        return {}
    message = f"{_MESSAGE}\n\n{findings_text(new, _ROOM)}"
    return {"decision": "block", "reason": message} if event.loop_count is None else {"followup_message": message}


def _not_yet_told(findings: tuple[Finding, ...], folder: Path, session: str) -> list[Finding]:
    """Also records the findings as told. One that was fixed in between is told again if it comes back."""
    file = data_folder(os.environ) / "stop-hook" / _digest(str(folder.resolve()))
    told = file.read_text().split() if file.exists() else []
    keys = {finding: _digest(session, finding.file, finding.title, finding.quote) for finding in findings}
    if keys or told:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, "\n".join(keys.values()).encode())
    return [finding for finding, key in keys.items() if key not in told]


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
