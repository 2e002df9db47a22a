"""Another reviewer's command, run with our model so that quality.py compares the tools and not their models."""

import asyncio
import shlex
import shutil
import subprocess

from msgspec import Struct

from nitless.core.errors import ModelError, UsageError
from nitless.evaluation.judge import JudgeQuestion
from nitless.evaluation.sources import LocatedCase
from nitless.llm.client import ModelClient
from nitless.llm.messages import Message, ModelRequest
from nitless.llm.schema import NUMBER, TEXT, record
from tests.fakes.model import FakeModel, error

LISTING = "listing the peer's findings"  # These tokens are ours, not the peer's.
FINDINGS = JudgeQuestion(
    """\
You split a code review into its findings: the problems that it reports. Summaries, ratings and praise are none.
Copy each finding's words, and add nothing. Where it gives no file, write "". Where it gives no line, write 0.
Answer with JSON only: {"findings": [{"title": "…", "text": "…", "file": "src/a.py", "line": 12}]}""",
    "findings",
    record(title=TEXT, text=TEXT, file=TEXT, line=NUMBER),
)


class Listed(Struct):
    """A finding with no more than every reviewer gives, so that its form does not tell who wrote it."""

    title: str
    text: str
    file: str = ""
    line: int = 0


class Peer:
    def __init__(self, command: str) -> None:
        self.command = shlex.split(command)
        if not shutil.which(self.command[0]):
            raise UsageError(f"{self.command[0]} was not found. Give --peer a program that can be run.")

    async def review(self, located: LocatedCase, model: ModelClient) -> list[Listed]:
        result = await asyncio.to_thread(self.run, located, model, asyncio.get_running_loop())
        if result.returncode or not result.stdout.strip():
            raise ModelError(result.stderr.strip().rpartition("\n")[2] or "it printed no review")
        return await model.ask(
            FINDINGS.request(LISTING, result.stdout), lambda reply: FINDINGS.read(reply, list[Listed])
        )

    def run(
        self, located: LocatedCase, model: ModelClient, loop: asyncio.AbstractEventLoop
    ) -> subprocess.CompletedProcess:
        def relay(seen):
            request = ModelRequest(purpose="peer", messages=tuple(Message(role, text) for role, text in seen.turns))
            answer = model.ask(request, lambda reply: reply.message.text)
            try:
                return asyncio.run_coroutine_threadsafe(answer, loop).result()
            except ModelError as failure:
                return error(400, str(failure))

        with FakeModel() as server:
            server.key = None
            server.always(relay)
            arguments = [located.repo.folder, located.revisions.base, located.revisions.head, server.url]
            return subprocess.run([*self.command, *arguments], capture_output=True, text=True, errors="replace")
