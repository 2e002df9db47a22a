"""The built-in agent's tools: look at code, run commands, edit files and ask for a pull request."""

import asyncio
import posixpath
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from nitless.agent.host_checkout import HostCheckout
from nitless.agent.sandbox_session import SandboxSession
from nitless.agent.state import PullProposal
from nitless.config.sessions import SessionSettings
from nitless.context.lookup_tools import TOOLS as LOOKUPS
from nitless.context.lookup_tools import LookupTools
from nitless.core.tasks import run_polled
from nitless.core.text import clip, count
from nitless.llm.messages import Tool, ToolCall
from nitless.sandbox.base import REPO, OutputBuffer, TooLarge, last_line, without_partial_secret

T = TypeVar("T")

OUTPUT_BYTES = 12_000
DEFAULT_SECONDS = 120
MAX_EDIT_BYTES = 8 * 2**20
_PATHS_SHOWN = 40

PathArgument = Annotated[str, Meta(min_length=1, max_length=1000, pattern=r"\A[^\x00]*\Z")]


class _Shell(Struct):
    command: str
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None


class _Edit(Struct):
    path: PathArgument
    old_text: Annotated[str, Meta(min_length=1)]
    new_text: str


class _Write(Struct):
    path: PathArgument
    content: str


class ToolResult(Struct, frozen=True):
    """The result of one tool call. `output` is shown to the model."""

    output: str
    ok: bool = True
    proposal: PullProposal | None = None


def interrupted(printed: str) -> ToolResult:
    text = f"{without_partial_secret(printed).rstrip()}\n[Interrupted. The call may have run in part.]"
    return ToolResult(text.lstrip("\n"), ok=False)


def _tool(name: str, description: str, *required: str, **optional: str) -> Tool:
    properties = {key: {"type": kind} for key, kind in (dict.fromkeys(required, "string") | optional).items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


SANDBOX_TOOLS = (
    _tool(
        "shell",
        f"Run a bash command. Each starts in the checkout, with no input, and is stopped after {DEFAULT_SECONDS} s "
        "unless you give timeout_seconds. The middle of long output is left out.",
        "command",
        timeout_seconds="integer",
    ),
    _tool("edit_file", "Replace old_text, which must occur exactly once in the file.", "path", "old_text", "new_text"),
    _tool("write_file", "Create a file, or replace all of one.", "path", "content"),
)
PROPOSE = _tool(
    "open_pull_request",
    "Ask for a pull request with all your changes, committed or not. It opens after your last message. "
    "nitless links the issue by itself. A second call replaces the title and body.",
    "title",
    "body",
)


class AgentTools:
    """The tools offered in one turn. A guest, who may not steer the session, gets only the read-only ones."""

    def __init__(
        self,
        checkout: HostCheckout,
        sandbox_session: SandboxSession,
        settings: SessionSettings,
        *,
        is_guest: bool,
        has_pull: bool,
    ) -> None:
        self._checkout, self._sandbox_session, self._settings = checkout, sandbox_session, settings
        writing = SANDBOX_TOOLS if has_pull else (*SANDBOX_TOOLS, PROPOSE)
        self.offered = LOOKUPS if is_guest else (*LOOKUPS, *writing)
        self._lookups: dict[str, LookupTools] = {}
        self._output: OutputBuffer | None = None

    @property
    def printed(self) -> str:
        """What the latest call has printed so far."""
        return self._output.text if self._output else ""

    async def run(self, call: ToolCall) -> ToolResult:
        names, self._output = [tool.name for tool in self.offered], None
        try:
            match call.name:
                case name if name not in names:
                    return ToolResult(f"There is no such tool. Use one of: {', '.join(names)}.", ok=False)
                case "shell":
                    return await self._shell(_arguments(call, _Shell))
                case "edit_file":
                    return await self._edit(_arguments(call, _Edit))
                case "write_file":
                    arguments = _arguments(call, _Write)
                    return await self._write(arguments.path, arguments.content.encode())
                case PROPOSE.name:
                    return await self._propose(_arguments(call, PullProposal))
                case _:
                    return ToolResult(await asyncio.to_thread(self._look_up, call))
        except (msgspec.MsgspecError, RecursionError) as error:
            return ToolResult(f"Bad arguments: {error}", ok=False)
        except TooLarge as error:
            return ToolResult(f"{error} Use the shell.", ok=False)

    def _look_up(self, call: ToolCall) -> str:
        checkout = self._checkout
        if checkout.files not in self._lookups:
            self._lookups = {checkout.files: LookupTools(checkout.repo, checkout.files, checkout.settings)}
        arguments = call.arguments.replace(f'"{REPO}/', '"')
        return self._lookups[checkout.files].run(ToolCall(call.id, call.name, arguments))

    async def _shell(self, arguments: _Shell) -> ToolResult:
        seconds = min(arguments.timeout_seconds or DEFAULT_SECONDS, self._settings.command_timeout_seconds)
        sandbox = await self._sandbox_session.sandbox()
        self._output = sandbox.output_buffer(OUTPUT_BYTES)
        running = sandbox.run(arguments.command, seconds=seconds, output=self._output)
        result = await run_polled(running, lambda: self._sandbox_session.show_output(self.printed))
        status = f"\n[Exit status {result.status}]" if result.status and not result.stopped else ""
        return ToolResult((result.output.rstrip() + status).lstrip("\n") or "[No output]", result.ok)

    async def _edit(self, arguments: _Edit) -> ToolResult:
        content = await (await self._sandbox_session.sandbox()).read(arguments.path, max_bytes=MAX_EDIT_BYTES)
        if content is None:
            return ToolResult("There is no such file, or a link leads to it. To create one, use write_file.", ok=False)
        old, new = arguments.old_text.encode(), arguments.new_text.encode()
        if content.count(b"\r\n") * 2 > content.count(b"\n"):
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        if (found := content.count(old)) != 1:
            hint = (
                "Add lines around it." if found else "Read the file again, and copy it exactly, without line numbers."
            )
            return ToolResult(f"Nothing was changed: old_text occurs {count(found, 'time')}. {hint}", ok=False)
        line = content.count(b"\n", 0, content.index(old)) + 1
        written = await self._write(arguments.path, content.replace(old, new))
        return ToolResult(f"Edited {arguments.path} at line {line}.") if written.ok else written

    async def _write(self, path: str, content: bytes) -> ToolResult:
        """Through the shell, so that the file keeps its mode."""
        sandbox, env = await self._sandbox_session.sandbox(), {"FILE": posixpath.join(REPO, path)}
        result = await sandbox.run('mkdir -p "${FILE%/*}" && cat >"$FILE"', env=env, stdin=content, seconds=60)
        return ToolResult(f"Wrote {path}." if result.ok else last_line(result.output), result.ok)

    async def _propose(self, proposal: PullProposal) -> ToolResult:
        if not proposal.title.strip():
            return ToolResult("Give a title.", ok=False)
        if not (paths := await asyncio.to_thread(self._checkout.paths)):
            return ToolResult("No file has changed, so there is nothing to propose.", ok=False)
        more = f", and {len(paths) - _PATHS_SHOWN:,} more" if paths[_PATHS_SHOWN:] else ""
        return ToolResult(
            f"Noted. It will hold these files: {', '.join(paths[:_PATHS_SHOWN])}{more}. Remove any that do not belong. "
            "Then write your last message; nitless adds the link.",
            proposal=proposal,
        )


def call_summary(call: ToolCall) -> str:
    """The argument that tells a reader what the call is about."""
    try:
        arguments = msgspec.json.decode(call.arguments, type=dict[str, object])
    except (msgspec.MsgspecError, RecursionError):
        return clip(call.arguments, 200)
    preferred = (arguments[name] for name in ("command", "path", "filePath", "title") if name in arguments)
    return clip(str(next(preferred, next(iter(arguments.values()), ""))), 4000)


def _arguments(call: ToolCall, kind: type[T]) -> T:
    return msgspec.json.decode(call.arguments, type=kind, strict=False)
