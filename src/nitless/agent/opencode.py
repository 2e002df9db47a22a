"""Use opencode as a session's agent."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from nitless.agent import compaction
from nitless.agent.loop import SILENCE, AgentStuck, too_many_steps
from nitless.agent.sandbox_session import SandboxSession, sandbox_script
from nitless.agent.state import PullProposal, SessionStorage
from nitless.agent.tools import OUTPUT_BYTES, call_summary, interrupted
from nitless.broker import opencode
from nitless.broker.model_route import ModelRoute
from nitless.core.secrets import redact_patch
from nitless.core.sessions import AgentSaid, LogEntry, ToolCalled, ToolReturned
from nitless.core.tasks import run_polled
from nitless.core.text import clip, decode
from nitless.llm.messages import Message, ToolCall
from nitless.sandbox.base import HOME, Sandbox, last_line

# opencode looks for plugins from its folder upward, so it starts outside the checkout.
FOLDER = f"{HOME}/agent"
REQUEST_FILE = f"{FOLDER}/PULL_REQUEST.md"
_EVENTS = f"{HOME}/events.jsonl"
_SHELL = f"{HOME}/shell/bash"
_RUNNING = "/tmp/.running"
_START = f"""command -v bash >/dev/null && export SHELL={_SHELL}
opencode run --format json --title session >>{_EVENTS}"""
_HISTORY_CHARS = 100_000
_READ_BYTES = 4 * 2**20
_MAX_READS = 16


class _ToolState(Struct):
    status: str = ""
    input: dict[str, Any] = {}
    output: str = ""
    error: str = ""


class _Part(Struct):
    text: str = ""
    tool: str = ""
    state: _ToolState = msgspec.field(default_factory=_ToolState)


class _ErrorData(Struct):
    message: str = ""


class _Error(Struct):
    name: str = "no reason was given"
    data: _ErrorData = msgspec.field(default_factory=_ErrorData)


class _Event(Struct):
    type: str
    part: _Part = msgspec.field(default_factory=_Part)
    error: _Error = msgspec.field(default_factory=_Error)


class OpencodeAgent:
    """An agent that runs opencode inside the sandbox. Each run gets the whole session so far as its prompt.

    The model's replies are saved until their steps are, so that a run after a crash gets them without paying again.
    """

    def __init__(
        self,
        route: ModelRoute,
        sandbox_session: SandboxSession,
        storage: SessionStorage,
        env: Mapping[str, str],
        max_steps: int,
    ) -> None:
        self._route, self._sandbox_session, self._storage = route, sandbox_session, storage
        self._env, self._max_steps = env, max_steps
        sandbox_session.model_route = route
        self._lines_read, self._text, self._error = 0, "", ""
        self._replies: list[bytes] = []  # One for each step of this run.
        self._steps_finished = self._steps_imported = 0
        self._saving = asyncio.Lock()  # Keeps a new reply from saving the messages before their files are saved.

    async def run(self, system: str) -> str:
        messages = self._storage.state.messages
        if messages[-1].role == "assistant":
            return messages[-1].text
        sandbox = await self._sandbox_session.sandbox()
        await opencode.install(sandbox, self._env)
        await sandbox.write(_EVENTS, b"")
        await sandbox.write(_SHELL, sandbox_script("shell").encode(), executable=True)
        self._replies = self._storage.saved_replies(self._route.model)
        self._route.paid_replies, self._route.on_reply = self._replies.copy(), self._save_reply
        prompt = f"{system}\n\nThe session so far follows. Go on from its end.\n\n{self._history()}"
        running = sandbox.run(
            _START,
            stdin=prompt.encode(errors="replace"),
            env=opencode.variables(self._route, self._sandbox_session.broker_token) | {"RUNNING": _RUNNING},
            folder=FOLDER,
            seconds=sandbox.settings.sandbox_lifetime_seconds,
        )
        result = None
        try:
            result = await run_polled(running, lambda: self._follow(sandbox))
        finally:
            await self._import_steps(sandbox, is_last=True, is_cut_short=not (result and result.ok))
        if self._route.over_budget:
            raise self._route.over_budget
        if self._error or not result.ok:
            raise AgentStuck(f"opencode failed: {self._error or last_line(result.output)}.")
        await self._read_proposal(sandbox)
        messages.append(Message("assistant", self._text or SILENCE))
        self._steps_imported = max(len(self._replies), self._steps_finished)  # The last reply may still be arriving.
        async with self._saving:
            await self._save()
        return messages[-1].text

    def _history(self) -> str:
        """The history as text. A long one is shortened in the saved state too, or that would grow without limit."""
        messages = self._storage.state.messages
        history = compaction.as_text(compaction.with_short_results(messages, OUTPUT_BYTES), _HISTORY_CHARS)
        if compaction.count_tokens(messages) > compaction.MAX_TOKENS:
            messages[:] = [Message("user", history)]
        return history

    async def _follow(self, sandbox: Sandbox) -> None:
        await self._import_steps(sandbox)
        if self._storage.state.progress.steps > self._max_steps:
            raise too_many_steps(self._max_steps)
        command, printed = await _running_command(sandbox)
        await self._sandbox_session.show_output(f"$ {command}\n{printed}" if command else printed)

    async def _import_steps(self, sandbox: Sandbox, *, is_last: bool = False, is_cut_short: bool = False) -> None:
        """Copy opencode's new steps into the session's history and log, and save the files that they changed."""
        entries: list[LogEntry] = []
        async with self._saving:
            for _ in range(_MAX_READS if is_last else 1):
                lines = await self._new_lines(sandbox)
                if not lines:
                    break
                for line in lines:
                    with contextlib.suppress(msgspec.DecodeError, RecursionError):  # A very long line is truncated.
                        entries += self._import_event(msgspec.json.decode(line, type=_Event))
            if is_cut_short:
                command, printed = await _running_command(sandbox)
                if command or printed:
                    cut_short = _ToolState(input={"command": command}, error=interrupted(printed).output)
                    entries += self._import_event(_Event("tool_use", _Part(tool="bash", state=cut_short)))
            if entries or is_last:
                changed = (await self._sandbox_session.save()).changed
                await self._save(*entries, *filter(None, [changed]))

    async def _save_reply(self, reply: bytes) -> None:
        self._replies.append(reply)
        async with self._saving:
            await self._save()

    async def _save(self, *entries: LogEntry) -> None:
        self._storage.stage_replies(self._route.model, self._replies[self._steps_imported :])
        await self._storage.save(*entries)

    async def _new_lines(self, sandbox: Sandbox) -> list[str]:
        """Only whole lines, since opencode may be in the middle of writing one."""
        whole = f"head -n $(wc -l <{_EVENTS}) {_EVENTS}"
        command = f"{whole} | tail -n +{self._lines_read + 1} | cut -b -{_READ_BYTES // 4} | head -c {_READ_BYTES}"
        lines = (await sandbox.run(command, seconds=60, keep_bytes=_READ_BYTES)).output.split("\n")[:-1]
        self._lines_read += len(lines)
        return lines

    def _import_event(self, event: _Event) -> list[LogEntry]:
        state, part = self._storage.state, event.part
        if event.type == "step_start":
            state.progress.steps += 1
            self._steps_imported = self._steps_finished
        elif event.type == "step_finish":
            self._steps_finished += 1
        elif event.type == "text":
            self._text = part.text
        elif event.type == "error":
            self._error = last_line(event.error.data.message or event.error.name)
        elif event.type == "tool_use":
            self._steps_imported = self._steps_finished + 1
            text, self._text, name = clip(self._text, OUTPUT_BYTES), "", clip(part.tool, 100)
            call = ToolCall(f"call_{len(state.messages)}", name, msgspec.json.encode(part.state.input).decode())
            output = clip(redact_patch(part.state.output or part.state.error), OUTPUT_BYTES)
            state.messages += [Message("assistant", text, (call,)), Message("tool", output, call_id=call.id)]
            steps = (ToolCalled(name, call_summary(call)), ToolReturned(name, output, part.state.status == "completed"))
            return [*([AgentSaid(text)] if text.strip() else []), *steps]
        return []

    async def _read_proposal(self, sandbox: Sandbox) -> None:
        if text := decode(await sandbox.read(REQUEST_FILE) or b"").strip():
            title, _, body = text.partition("\n")
            self._storage.state.progress.proposal = PullProposal(title.lstrip("# ").strip(), body.strip())


async def _running_command(sandbox: Sandbox) -> tuple[str, str]:
    """The newest command that has not ended, and its output. A very long command comes as part of the output."""
    newest = f'cat "{_RUNNING}/$(ls -t {_RUNNING} 2>/dev/null | head -n 1)" 2>/dev/null'
    text = (await sandbox.run(newest, seconds=60, keep_bytes=OUTPUT_BYTES * 9 // 10)).output
    command, is_marked, printed = text.partition("\0")
    return (command, printed) if is_marked else ("", text)
