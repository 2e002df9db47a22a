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
from nitless.git.masked_files import remember_all_secrets
from nitless.llm.messages import Message, ModelReply
from nitless.review.engine.parse_answer import ReviewAnswer, read_answer
from nitless.review.engine.planning import RequestPlan
from nitless.review.engine.prompt import Fence, opening_messages, prompt_text, task_message
from nitless.review.engine.result import EngineResult
from nitless.review.findings.change_code import ChangeCode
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
    """Runs opencode on the change in a sandbox, and reads the REVIEW.md that it writes."""

    def __init__(self, route: ModelRoute, env: Mapping[str, str], *, trusted: bool) -> None:
        self._route, self._env, self._trusted = route, env, trusted

    async def __call__(self, review: ReviewInput, plan: RequestPlan, code: ChangeCode) -> EngineResult:
        result = EngineResult(context=plan.context)
        review.progress("Waiting for opencode")
        try:
            run, text = await self._run(review, plan)
        except (SandboxError, GitError) as error:
            return _unread(result, str(error), failed=True)
        shown = [*plan.background.conventions, *(e for part in plan.context.parts for e in part.excerpts)]
        result.note_sent(shown)
        if not text.strip():
            why = f"opencode wrote no review: {self._failure(run, review) or 'it ended without the file'}"
            return _unread(result, why, failed=not self._route.over_budget)
        result.write_up = _FINDINGS_BLOCK.sub("", text).strip()
        try:
            answer = read_answer(ModelReply(Message("assistant", text), self._route.model))
        except InvalidReply as error:  # The prose is posted, but the review counts as partial.
            result.flaws.append(f"opencode's review is only prose, since {error}")
            return result
        if failure := self._failure(run, review) or answer.flaw:
            result.flaws.append(f"opencode's review may be unfinished: {failure}")
        result.seen |= {excerpt.path for excerpt in shown}
        await asyncio.to_thread(_collect, answer, result, review, code)
        return result

    async def _run(self, review: ReviewInput, plan: RequestPlan) -> tuple[CommandResult, str]:
        settings, fence, ignored = review.settings, Fence(), _withheld(review)
        no_lookups = msgspec.structs.replace(settings, explore_steps=0)  # opencode brings its own tools.
        openings = [opening_messages(plan.background, part, no_lookups, fence) for part in plan.context.parts]
        files = {f"change-{number}.md": data.text for number, (_, data) in enumerate(openings, 1)}
        rules = dict.fromkeys(block for system, _ in openings for block in system.text.split("\n\n"))
        instructions = prompt_text("opencode").format(files=", ".join(f"`{name}`" for name in files))
        prompt = "\n\n".join([*rules, fence.legend, task_message(plan.background, None, (), fence).text, instructions])

        def hide(path: str) -> bool:
            return ignored(path) or opencode.is_agent_file(path) or path == "REVIEW.md"

        backend = await choose_backend(settings, trusted=self._trusted, env=self._env)
        async with Broker(settings.sandbox_hosts, model=self._route) as broker, backend.open(broker) as sandbox:
            await opencode.install(sandbox, self._env)
            head = review.change.revisions.head
            await asyncio.to_thread(remember_all_secrets, review.repo, head)
            with await asyncio.to_thread(export, review.repo, head, settings, hide=hide) as archive:
                await sandbox.unpack(archive, f"{_FOLDER}/code")
            for name, text in files.items():
                await sandbox.write(f"{_FOLDER}/{name}", text.encode(errors="replace"))
            run = await sandbox.run(
                _COMMAND,
                stdin=prompt.encode(errors="replace"),
                env=opencode.variables(self._route, broker.token),
                folder=_FOLDER,
                seconds=settings.opencode_timeout_seconds,
            )
            return run, decode(await sandbox.read(f"{_FOLDER}/REVIEW.md", max_bytes=_MAX_REVIEW_BYTES) or b"")

    def _failure(self, run: CommandResult, review: ReviewInput) -> str | None:
        if self._route.over_budget:
            return str(self._route.over_budget)
        if run.stopped == "time":
            return f"its {review.settings.opencode_timeout_seconds:g} s were up. Raise opencode_timeout_seconds"
        with contextlib.suppress(msgspec.DecodeError, KeyError, TypeError):
            event = msgspec.json.decode(run.output.strip().rpartition("\n")[2])
            return clip(str(event["error"]["data"]["message"]), 300)
        return None if run.ok else last_line(run.output)


def _withheld(review: ReviewInput) -> Callable[[str], bool]:
    return withheld(review.settings.ignore, {file.path for file in review.change.files})


def _collect(answer: ReviewAnswer, result: EngineResult, review: ReviewInput, code: ChangeCode) -> None:
    """The agent could read any file that it was given, so a finding may name any of them."""
    ignored = _withheld(review)
    named = {posixpath.normpath(finding.file) for finding in answer.findings}
    result.seen |= {path for path in review.repo.entries(review.change.revisions.head, named) if not ignored(path)}
    result.note_answer(answer)
    result.summary, result.walkthrough = answer.summary, list(answer.walkthrough)
    result.findings, dropped = validate_findings(answer.findings, result.seen, code, review.settings)
    result.dropped += dropped


def _unread(result: EngineResult, why: str, *, failed: bool) -> EngineResult:
    result.flaws.append(why)
    result.unread |= {path: why for part in result.context.parts for path in part.changed_paths}
    result.failed = failed
    return result
