"""Our own agent: ask the model, run its calls, and save after each, until it answers with none."""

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
from nitless.agent.tools import AgentTools, ToolResult, call_summary
from nitless.core.errors import ContextOverflow, InvalidReply, NitlessError
from nitless.core.secrets import redact
from nitless.core.sessions import AgentSaid, SessionNotice, ToolCalled, ToolReturned
from nitless.core.tasks import run_to_end
from nitless.core.text import clip, estimate_tokens
from nitless.llm.messages import Message, ModelReply, ModelRequest, ToolCall
from nitless.review.input import Model
from nitless.sandbox.base import SandboxError

SILENCE = "NO_REPLY"
MAX_CALLS_A_STEP = 20
WARN_AT_REPEATS, STOP_AT_REPEATS = 3, 5
_LEAST_ROOM = 1500
_MAX_LOST_SANDBOXES = 2
_WRITING = ("shell", "edit_file", "write_file")


class AgentStuck(NitlessError):
    """The agent is not getting anywhere. Its work so far is saved."""


class Agent(Protocol):
    async def run(self, system: str) -> str:
        """Go on from the journal's last message, and give the agent's last words."""


class AgentLoop:
    """`model` is asked at each step, since `!model` acts at once."""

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
                await self._answer(call, is_excess=number >= MAX_CALLS_A_STEP)
            if (last := state.messages[-1]).role == "assistant":
                return last.text
            if max(self._repeats.values(), default=0) >= STOP_AT_REPEATS:
                raise AgentStuck("The agent kept repeating one step, so its turn was ended.")
            if state.progress.steps >= self._max_steps:
                raise AgentStuck(f"The turn was ended after {self._max_steps} steps, which is `max_turn_steps`.")
            message = await self._ask(system)
            state.progress.steps += 1
            state.messages.append(message)
            await self._storage.save(*([AgentSaid(message.text)] if message.calls and message.text.strip() else []))

    async def _ask(self, system: str) -> Message:
        try:
            return await self._model().ask(await self._request(system), _accept)
        except ContextOverflow:  # The client knows the real window now.
            return await self._model().ask(await self._request(system), _accept)

    async def _request(self, system: str) -> ModelRequest:
        state, tools = self._storage.state, self._tools.offered
        fixed = estimate_tokens(system + msgspec.json.encode(tools).decode())
        room = min(self._model().prompt_room() * 9 // 10, compaction.MAX_TOKENS) - fixed
        if compaction.count_tokens(state.messages) > room >= _LEAST_ROOM:
            state.messages[:] = await compaction.compact_history(state.messages, room, self._model())
            await self._storage.save(SessionNotice("The history was shortened to fit the model."))
        messages = [Message("system", system, cache=True), *state.messages[:-1]]
        messages.append(replace(state.messages[-1], cache=True))
        return ModelRequest(purpose=f"turn, step {state.progress.steps + 1}", messages=tuple(messages), tools=tools)

    async def _answer(self, call: ToolCall, *, is_excess: bool) -> None:
        await self._storage.log(ToolCalled(clip(call.name, 100), call_summary(call)))
        try:
            done = (
                ToolResult("Not run: too many calls at once.", ok=False) if is_excess else await self._tools.run(call)
            )
        except asyncio.CancelledError:
            await self._conclude(call, ToolResult("[Interrupted. The call may have run in part.]", ok=False))
            raise
        except SandboxError as error:
            done = await self._sandbox_lost(error)
        await run_to_end(self._conclude(call, done))  # A stop in the middle of saving must not cost the step's files.

    async def _conclude(self, call: ToolCall, done: ToolResult) -> None:
        saved = SaveResult()
        try:
            if call.name in _WRITING:
                saved = await self._sandbox_session.save()
        except SandboxError as error:
            done = await self._sandbox_lost(error)
        work = self._checkout.work
        step = hash((call.name, call.arguments, done.output, work and work.tree))
        self._repeats[step] += 1
        stuck = "[You have had this same result before. Try something else, or say what stops you.]"
        remarks = [saved.warning, stuck if self._repeats[step] >= WARN_AT_REPEATS else ""]
        text = "\n".join(filter(None, [await asyncio.to_thread(redact, done.output), *remarks]))
        state = self._storage.state
        state.messages.append(Message("tool", text, call_id=call.id))
        state.progress.proposal = done.proposal or state.progress.proposal
        await self._storage.save(ToolReturned(clip(call.name, 100), text, done.ok), *filter(None, [saved.changed]))

    async def _sandbox_lost(self, error: SandboxError) -> ToolResult:
        """One that never started fails the turn."""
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
    if reply.cut_off and (message.calls or not message.text.strip()):
        raise InvalidReply("the answer was cut off")
    return message if message.calls or message.text.strip() else replace(message, text=SILENCE)
