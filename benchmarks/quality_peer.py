"""Another reviewer's command, run with our model so that quality.py compares the tools and not their models."""

import asyncio
import shlex
import shutil
import subprocess

from msgspec import Struct

from nitless.core.errors import ModelError, UsageError
from nitless.core.finding import Finding
from nitless.core.reason import Reason
from nitless.core.report import Report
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
    title: str
    text: str
    file: str
    line: int

    def as_finding(self) -> Finding:
        """The judge reads only the place, the title and the text."""
        unread = {"category": "", "severity": "medium", "confidence": "medium", "quote": ""}
        place = {"file": self.file, "line": self.line, "end_line": self.line}
        return Finding(title=self.title, failure_scenario=self.text, **place, **unread)


class Peer:
    def __init__(self, command: str) -> None:
        self.command = shlex.split(command)
        if not shutil.which(self.command[0]):
            raise UsageError(f"{self.command[0]} was not found. Give --peer a program that can be run.")

    async def review(self, located: LocatedCase, model: ModelClient) -> Report:
        result = await asyncio.to_thread(self.run, located, model, asyncio.get_running_loop())
        if result.returncode or not result.stdout.strip():
            last_words = result.stderr.strip().rpartition("\n")[2]
            return Report(status="failed", reason=Reason.plain(last_words or "it printed no review"))
        try:
            request = FINDINGS.request(LISTING, result.stdout)
            listed = await model.ask(request, lambda reply: FINDINGS.read(reply, list[Listed]))
        except ModelError as failure:
            return Report(status="failed", reason=Reason.plain(str(failure)))
        return Report(status="complete", findings=tuple(item.as_finding() for item in listed))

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
