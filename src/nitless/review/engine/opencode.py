"""The opencode engine: that agent reads the change in a sandbox, and leaves its review in a file."""

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Callable, Mapping

import msgspec

from nitless.broker import opencode
from nitless.broker.model_route import ModelRoute
from nitless.broker.server import Broker
from nitless.core.errors import GitError, InvalidReply
from nitless.core.ignore import withheld
from nitless.core.text import clip, decode
from nitless.git.checkout import export
from nitless.llm.messages import Message, ModelReply
from nitless.review.change_code import ChangeCode
from nitless.review.engine.parse_answer import ReviewAnswer, read_answer
from nitless.review.engine.planning import RequestPlan
from nitless.review.engine.prompt import Fence, opening_messages, prompt_text, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.validate import validate_findings
from nitless.review.input import ReviewInput
from nitless.sandbox.base import ROOT, CommandResult, SandboxError, last_line
from nitless.sandbox.choose import choose_backend

# opencode looks for its settings from its folder upward, so it starts above the checkout.
_FOLDER = f"{ROOT}/review"
_COMMAND = "opencode run --format json --title review"
_MAX_REVIEW_BYTES = 2**20
_FINDINGS_BLOCK = re.compile(r'^(?:```\w*\s*)?\{\s*"(?:summary|findings)".*', re.MULTILINE | re.DOTALL)


class OpencodeEngine:
    def __init__(self, route: ModelRoute, env: Mapping[str, str], *, trusted: bool) -> None:
        self._route, self._env, self._trusted = route, env, trusted

    async def __call__(self, job: ReviewInput, planned: RequestPlan, code: ChangeCode) -> EngineResult:
        reading = EngineResult(context=planned.context)
        job.progress("Waiting for opencode")
        try:
            result, text = await self._run(job, planned)
        except (SandboxError, GitError) as error:
            return _unread(reading, str(error), failed=True)
        shown = [*planned.background.conventions, *(e for part in planned.context.parts for e in part.excerpts)]
        reading.note_sent(shown)
        if not text.strip():
            why = f"opencode wrote no review: {self._trouble(result, job) or 'it ended without the file'}"
            return _unread(reading, why, failed=not self._route.over_budget)
        reading.write_up = _FINDINGS_BLOCK.sub("", text).strip()
        try:
            answer = read_answer(ModelReply(Message("assistant", text), self._route.model))
        except InvalidReply as error:  # Prose alone is posted, but is no clean bill.
            reading.flaws.append(f"opencode's review is only prose, since {error}")
            return reading
        if trouble := self._trouble(result, job) or answer.flaw:
            reading.flaws.append(f"opencode's review may be unfinished: {trouble}")
        reading.seen |= {excerpt.path for excerpt in shown}
        await asyncio.to_thread(_take, answer, reading, job, code)
        return reading

    async def _run(self, job: ReviewInput, planned: RequestPlan) -> tuple[CommandResult, str]:
        settings, fence, ignored = job.settings, Fence(), _withheld(job)
        no_lookups = msgspec.structs.replace(settings, explore_steps=0)  # opencode brings its own tools.
        openings = [opening_messages(planned.background, part, no_lookups, fence) for part in planned.context.parts]
        files = {f"change-{number}.md": data.text for number, (_, data) in enumerate(openings, 1)}
        rules = dict.fromkeys(block for system, _ in openings for block in system.text.split("\n\n"))
        own = prompt_text("opencode").format(files=", ".join(f"`{name}`" for name in files))
        prompt = "\n\n".join([*rules, fence.legend, task_message(planned.background, None, (), fence).text, own])

        def hide(path: str) -> bool:
            return ignored(path) or opencode.is_agent_file(path) or path == "REVIEW.md"

        backend = await choose_backend(settings, trusted=self._trusted, env=self._env)
        async with Broker(settings.sandbox_hosts, model=self._route) as broker, backend.open(broker) as sandbox:
            await opencode.install(sandbox, self._env)
            with await asyncio.to_thread(export, job.repo, job.change.revisions.head, settings, hide=hide) as archive:
                await sandbox.unpack(archive, f"{_FOLDER}/code")
            for name, text in files.items():
                await sandbox.write(f"{_FOLDER}/{name}", text.encode(errors="replace"))
            result = await sandbox.run(
                _COMMAND,
                stdin=prompt.encode(errors="replace"),
                env=opencode.variables(self._route, broker.token, settings),
                folder=_FOLDER,
                seconds=settings.opencode_timeout_seconds,
            )
            return result, decode(await sandbox.read(f"{_FOLDER}/REVIEW.md", max_bytes=_MAX_REVIEW_BYTES) or b"")

    def _trouble(self, result: CommandResult, job: ReviewInput) -> str | None:
        if self._route.over_budget:
            return str(self._route.over_budget)
        if result.stopped == "time":
            return f"its {job.settings.opencode_timeout_seconds:g} s were up. Raise opencode_timeout_seconds"
        with contextlib.suppress(msgspec.DecodeError, KeyError, TypeError):
            event = msgspec.json.decode(result.output.strip().rpartition("\n")[2])
            return clip(str(event["error"]["data"]["message"]), 300)
        return None if result.ok else last_line(result.output)


def _withheld(job: ReviewInput) -> Callable[[str], bool]:
    return withheld(job.settings.ignore, {file.path for file in job.change.files})


def _take(answer: ReviewAnswer, reading: EngineResult, job: ReviewInput, code: ChangeCode) -> None:
    """The agent could read any file that it was given, so a finding may name any of them."""
    ignored = _withheld(job)
    named = {posixpath.normpath(finding.file) for finding in answer.findings}
    reading.seen |= {path for path in job.repo.entries(job.change.revisions.head, named) if not ignored(path)}
    reading.note_answer(answer)
    reading.summary = answer.summary
    reading.findings, dropped = validate_findings(answer.findings, reading.seen, code, job.settings)
    reading.dropped += dropped


def _unread(reading: EngineResult, why: str, *, failed: bool) -> EngineResult:
    reading.flaws.append(why)
    reading.unread |= {path: why for part in reading.context.parts for path in part.changed_paths}
    reading.failed = failed
    return reading
