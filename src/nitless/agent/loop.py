"""The built-in agent: ask the model, run its tool calls, and save after each, until it makes no more calls."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec.structs import replace

from nitless.agent import compaction
from nitless.agent.host_checkout import HostCheckout
from nitless.agent.sandbox_session import SandboxSession, SaveResult
from nitless.agent.state import SessionStorage
from nitless.agent.tools import AgentTools, ToolResult, call_summary, interrupted
from nitless.core.errors import ContextOverflow, InvalidReply, NitlessError
from nitless.core.secrets import redact_patch
from nitless.core.sessions import AgentSaid, SessionNotice, ToolCalled, ToolReturned
from nitless.core.tasks import run_to_end
from nitless.core.text import clip, estimate_tokens
from nitless.llm.messages import Message, ModelReply, ModelRequest, ToolCall
from nitless.review.input import Model
from nitless.sandbox.base import SandboxError

SILENCE = "NO_REPLY"
MAX_CALLS_PER_STEP = 20
WARN_AT_REPEATS, STOP_AT_REPEATS = 3, 5
_MIN_HISTORY_TOKENS = 1500
_MAX_LOST_SANDBOXES = 2
_WRITING_TOOLS = ("shell", "edit_file", "write_file")


class AgentStuck(NitlessError):
    """The agent hit a limit or stopped making progress. Its work so far is saved."""


def too_many_steps(max_steps: int) -> AgentStuck:
    return AgentStuck(f"The turn was ended after {max_steps} steps, which is `max_turn_steps`.")


class Agent(Protocol):
    """A coding agent: the built-in one, or opencode."""

    async def run(self, system: str) -> str:
        """Continue from the session's last message, and return the agent's final message."""


class AgentLoop:
    """The built-in agent. It calls `model` at each step, so that `!model` takes effect at once."""

    def __init__(
        self,
        model: Callable[[], Model],
        tools: AgentTools,
        checkout: HostCheckout,
        sandbox_session: SandboxSession,
        storage: SessionStorage,
        max_steps: int,
    ) -> None:
        self._model, self._tools, self._checkout, self._sandbox_session = model, tools, checkout, sandbox_session
        self._storage, self._max_steps = storage, max_steps
        self._repeats: Counter[int] = Counter()
        self._lost_sandboxes = 0

    async def run(self, system: str) -> str:
        state = self._storage.state
        while True:
            for number, call in unanswered_calls(state.messages):
                await self._run_call(call, is_excess=number >= MAX_CALLS_PER_STEP)
            if (last := state.messages[-1]).role == "assistant":
                return self._with_notices(last.text)
            if max(self._repeats.values(), default=0) >= STOP_AT_REPEATS:
                raise AgentStuck("The agent kept repeating one step, so its turn was ended.")
            if state.progress.steps >= self._max_steps:
                raise too_many_steps(self._max_steps)
            message = await self._ask(system)
            state.progress.steps += 1
            state.messages.append(message)
            await self._storage.save(*([AgentSaid(message.text)] if message.calls and message.text.strip() else []))

    def _with_notices(self, text: str) -> str:
        """Adds the client's notices to the final message: a model with no tools may claim work that it never did."""
        notices = self._model().notices()
        return "\n\n".join(notices if notices and text.strip() == SILENCE else [text, *notices])

    async def _ask(self, system: str) -> Message:
        try:
            return await self._model().ask(await self._request(system), _accept)
        except ContextOverflow:  # The client knows the real window now.
            return await self._model().ask(await self._request(system), _accept)

    async def _request(self, system: str) -> ModelRequest:
        state, tools = self._storage.state, self._tools.offered
        fixed_tokens = estimate_tokens(system + msgspec.json.encode(tools).decode())
        history_tokens = min(self._model().prompt_room() * 9 // 10, compaction.MAX_TOKENS) - fixed_tokens
        if compaction.count_tokens(state.messages) > history_tokens >= _MIN_HISTORY_TOKENS:
            state.messages[:] = await compaction.compact_history(state.messages, history_tokens, self._model())
            await self._storage.save(SessionNotice("The history was shortened to fit the model."))
        messages = (Message("system", system, cache=True), *state.messages)
        return ModelRequest(purpose=f"turn, step {state.progress.steps + 1}", messages=messages, tools=tools)

    async def _run_call(self, call: ToolCall, *, is_excess: bool) -> None:
        await self._storage.log(ToolCalled(clip(call.name, 100), call_summary(call)))
        try:
            result = (
                ToolResult("Not run: too many calls at once.", ok=False) if is_excess else await self._tools.run(call)
            )
        except asyncio.CancelledError:
            await self._save_result(call, interrupted(self._tools.printed))
            raise
        except SandboxError as error:
            result = await self._sandbox_lost(error)
        await run_to_end(self._save_result(call, result))  # Not cancellable, or the step's files could be lost.

    async def _save_result(self, call: ToolCall, result: ToolResult) -> None:
        saved = SaveResult()
        try:
            if call.name in _WRITING_TOOLS:
                saved = await self._sandbox_session.save()
        except SandboxError as error:
            result = await self._sandbox_lost(error)
        work = self._checkout.work
        step = hash((call.name, call.arguments, result.output, work and work.tree))
        self._repeats[step] += 1
        stuck = "[You have had this same result before. Try something else, or say what stops you.]"
        warnings = [saved.warning, stuck if self._repeats[step] >= WARN_AT_REPEATS else ""]
        text = "\n".join(filter(None, [await asyncio.to_thread(redact_patch, result.output), *warnings]))
        state = self._storage.state
        state.messages.append(Message("tool", text, call_id=call.id))
        state.progress.proposal = result.proposal or state.progress.proposal
        await self._storage.save(ToolReturned(clip(call.name, 100), text, result.ok), *filter(None, [saved.changed]))

    async def _sandbox_lost(self, error: SandboxError) -> ToolResult:
        """Tell the agent that the sandbox died. Raise if it never started, or has died too often."""
        had_started = self._sandbox_session.is_open
        await self._sandbox_session.close()
        self._lost_sandboxes += 1
        if not had_started or self._lost_sandboxes > _MAX_LOST_SANDBOXES:
            raise error
        return ToolResult(f"[{error} The next command starts a new one, with the files as before this call.]", ok=False)


def unanswered_calls(messages: list[Message]) -> list[tuple[int, ToolCall]]:
    """The calls of the last message that have no result yet. Results come in order, and ids may repeat."""
    for answered, message in enumerate(reversed(messages)):
        if message.role != "tool":
            return list(enumerate(message.calls))[answered:]
    return []


def _accept(reply: ModelReply) -> Message:
    message = reply.message
    if reply.cut_off:
        raise InvalidReply("the answer was cut off")
    return message if message.calls or message.text.strip() else replace(message, text=SILENCE)
