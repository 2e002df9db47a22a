"""Use opencode as a session's agent."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from nitless.agent import compaction
from nitless.agent.loop import SILENCE, AgentStuck, too_many_steps
from nitless.agent.sandbox_session import SandboxSession
from nitless.agent.state import PullProposal, SessionStorage
from nitless.agent.tools import OUTPUT_BYTES, call_summary
from nitless.broker import opencode
from nitless.broker.model_route import ModelRoute
from nitless.core.secrets import redact
from nitless.core.sessions import AgentSaid, LogEntry, ToolCalled, ToolReturned
from nitless.core.text import clip, decode
from nitless.llm.messages import Message, ToolCall
from nitless.sandbox.base import HOME, Sandbox, last_line

# opencode looks for plugins from its folder upward, so it starts outside the checkout.
FOLDER = f"{HOME}/agent"
REQUEST_FILE = f"{FOLDER}/PULL_REQUEST.md"
_EVENTS = f"{HOME}/events.jsonl"
_HISTORY_CHARS = 100_000
_POLL_SECONDS = 1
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
    """An agent that runs opencode inside the sandbox. Each run gets the whole session so far as its prompt."""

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

    async def run(self, system: str) -> str:
        messages = self._storage.state.messages
        if messages[-1].role == "assistant":
            return messages[-1].text
        sandbox = await self._sandbox_session.sandbox()
        await opencode.install(sandbox, self._env)
        await sandbox.write(_EVENTS, b"")
        self._lines_read, self._text, self._error = 0, "", ""
        prompt = f"{system}\n\nThe session so far follows. Go on from its end.\n\n{self._history()}"
        running = asyncio.create_task(
            sandbox.run(
                f"opencode run --format json --title session >>{_EVENTS}",
                stdin=prompt.encode(errors="replace"),
                env=opencode.variables(self._route, self._sandbox_session.broker_token),
                folder=FOLDER,
                seconds=sandbox.settings.sandbox_lifetime_seconds,
            )
        )
        try:
            while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
                await self._import_steps(sandbox)
                if self._storage.state.progress.steps > self._max_steps:
                    raise too_many_steps(self._max_steps)
        finally:
            running.cancel()
            await asyncio.wait([running])
            await self._import_steps(sandbox, is_last=True)
        result = running.result()
        if self._route.over_budget:
            raise self._route.over_budget
        if self._error or not result.ok:
            raise AgentStuck(f"opencode failed: {self._error or last_line(result.output)}.")
        await self._read_proposal(sandbox)
        messages.append(Message("assistant", self._text or SILENCE))
        await self._storage.save()
        return messages[-1].text

    def _history(self) -> str:
        """The history as text. A long one is shortened in the saved state too, or that would grow without limit."""
        messages = self._storage.state.messages
        history = compaction.as_text(compaction.with_short_results(messages, OUTPUT_BYTES), _HISTORY_CHARS)
        if compaction.count_tokens(messages) > compaction.MAX_TOKENS:
            messages[:] = [Message("user", history)]
        return history

    async def _import_steps(self, sandbox: Sandbox, *, is_last: bool = False) -> None:
        """Copy opencode's new steps into the session's history and log, and save the files that they changed."""
        entries: list[LogEntry] = []
        for _ in range(_MAX_READS if is_last else 1):
            lines = await self._new_lines(sandbox)
            if not lines:
                break
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError, RecursionError):  # A very long line arrives truncated.
                    entries += self._import_event(msgspec.json.decode(line, type=_Event))
        if entries or is_last:
            changed = (await self._sandbox_session.save()).changed
            await self._storage.save(*entries, *filter(None, [changed]))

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
        elif event.type == "text":
            self._text = part.text
        elif event.type == "error":
            self._error = last_line(event.error.data.message or event.error.name)
        elif event.type == "tool_use":
            text, self._text, name = clip(self._text, OUTPUT_BYTES), "", clip(part.tool, 100)
            call = ToolCall(f"call_{len(state.messages)}", name, msgspec.json.encode(part.state.input).decode())
            output = clip(redact(part.state.output or part.state.error), OUTPUT_BYTES)
            state.messages += [Message("assistant", text, (call,)), Message("tool", output, call_id=call.id)]
            steps = (ToolCalled(name, call_summary(call)), ToolReturned(name, output, part.state.status == "completed"))
            return [*([AgentSaid(text)] if text.strip() else []), *steps]
        return []

    async def _read_proposal(self, sandbox: Sandbox) -> None:
        if text := decode(await sandbox.read(REQUEST_FILE) or b"").strip():
            title, _, body = text.partition("\n")
            self._storage.state.progress.proposal = PullProposal(title.lstrip("# ").strip(), body.strip())
