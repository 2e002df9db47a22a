"""Prove a serious finding: the model writes a reproduction, and a sandbox runs it on base and head."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from nitless.checks.shown_output import hidden_in, safe_output
from nitless.checks.workspace import WITHOUT_HIDDEN, hidden_stubs, open_workspace
from nitless.core.errors import GitError, InvalidReply, ModelError
from nitless.core.finding import Confidence, Finding, Proof, by_severity, rank
from nitless.core.text import CHARS_PER_TOKEN, clip
from nitless.llm.messages import Message, ModelReply, ModelRequest
from nitless.llm.schema import TEXT, list_of, record
from nitless.review.engine.parse_answer import find_object
from nitless.review.engine.plain_diff import plain_diffs
from nitless.review.engine.prompt import Fence, prompt_text
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.fixes import apply_fix
from nitless.review.input import Model, ReviewInput
from nitless.sandbox.base import CommandResult, SandboxError, last_line
from nitless.sandbox.choose import Backend

_SCHEMA = record(script=list_of(TEXT))
_MAX_SCRIPT_CHARS = 8_000
_MAX_SECONDS = 120
_KEPT_BYTES = 2**20  # The output is cut again once it is masked.
_LINES_AROUND = 150
_SECTION_CHARS = 24_000
_LOWER: dict[Confidence, Confidence] = {"high": "medium", "medium": "low", "low": "low"}


def worth_proving(findings: Sequence[Finding], limit: int) -> list[Finding]:
    serious = [f for f in findings if f.source == "model" and f.introduced and rank(f.severity) >= rank("high")]
    return by_severity(serious)[:limit]


class Prover:
    """Tests a finding with a script that the model writes, which must pass on base and fail on head."""

    def __init__(self, review: ReviewInput, model: Model, backend: Backend) -> None:
        self._review, self._model, self._backend = review, model, backend
        self._code = ChangeCode(review.repo, review.change)

    async def prove(self, finding: Finding) -> tuple[Finding, str | None]:
        """The finding with its proof. If the attempt was inconclusive, the unchanged finding and a notice."""
        try:
            return await self._prove(finding), None
        except (_Inconclusive, ModelError, SandboxError, GitError) as error:
            return finding, f"No proof of the finding at {finding.place}: {str(error).rstrip('.')}."

    async def _prove(self, finding: Finding) -> Finding:
        revisions = self._review.change.revisions
        script = await self._model.ask(await asyncio.to_thread(self._request, finding), _read_script)
        if not script:
            raise _Inconclusive("the model saw no way to run it on both base and head")
        base, head = await asyncio.gather(
            self._run(revisions.base, script), self._run(revisions.head, script), return_exceptions=True
        )
        if isinstance(head, BaseException):
            raise head
        if isinstance(base, BaseException):
            raise base
        if not base.ok:
            raise _Inconclusive("the reproduction fails without this change too")
        output = await self._output(head, script)
        if head.ok:
            return replace(finding, confidence=_LOWER[finding.confidence], proof=Proof(False, script, output))
        fix_passes = await self._try_fix(finding, script)
        return replace(
            finding,
            confidence="high",
            proof=Proof(True, script, output, fix_passes),
            replacement=None if fix_passes is False else finding.replacement,  # Do not offer a fix that fails.
        )

    async def _output(self, real: CommandResult, script: str) -> str:
        """The model's script could print a hidden file in any form, so its output comes from a run without them."""
        head = self._review.change.revisions.head
        if not (await hidden_stubs(self._review.repo, head, self._review.settings)).blobs:
            return real.output
        if not real.ok:  # Only a failure's output is posted.
            with suppress(_Inconclusive, SandboxError):
                return f"{(await self._run(head, script, with_hidden=False)).output}\n[{WITHOUT_HIDDEN}]".lstrip()
        return ""

    async def _try_fix(self, finding: Finding, script: str) -> bool | None:
        if finding.replacement is None or finding.side != "new":
            return None
        fixed = apply_fix(self._code.text(finding.file), (finding.line, finding.end_line), finding.replacement)
        try:
            return (await self._run(self._review.change.revisions.head, script, {finding.file: fixed})).ok
        except _Inconclusive:
            return False  # It breaks the build.
        except SandboxError:
            return None

    async def _run(
        self, commit: str, script: str, edits: Mapping[str, str] | None = None, *, with_hidden: bool = True
    ) -> CommandResult:
        """A fresh sandbox each time, so that no run sees what another left."""
        settings = self._review.settings
        async with open_workspace(self._backend, self._review.repo, commit, with_hidden=with_hidden) as workspace:
            for path, text in (edits or {}).items():
                await workspace.overwrite(path, text)
            if (setup := await workspace.set_up()) and not setup.ok:
                if self._review.is_by_agent:
                    raise _Inconclusive("`setup` failed")
                raise _Inconclusive(f"`setup` failed ({last_line(await self._shown(commit, setup.output))})")
            result = await workspace.run(script, min(settings.check_timeout_seconds, _MAX_SECONDS), _KEPT_BYTES)
        return replace(result, output=await self._shown(commit, result.output))

    async def _shown(self, commit: str, output: str) -> str:
        hidden = await asyncio.to_thread(hidden_in, self._review.repo, [commit], self._review.settings.ignore)
        return await safe_output(output, hidden)

    def _request(self, finding: Finding) -> ModelRequest:
        settings, fence, code = self._review.settings, Fence(), self._code
        paths = dict.fromkeys([finding.file, *([finding.cause.file] if finding.cause else [])])
        diffs = plain_diffs(code.repo, [code.diffs[path] for path in paths if path in code.diffs])
        lines = list(code.masked_lines(finding.file, finding.side).lines.values())
        near = lines[max(finding.line - _LINES_AROUND, 0) : finding.end_line + _LINES_AROUND]
        top = self._review.repo.run("ls-tree", "--name-only", code.change.revisions.head).decode(errors="replace")
        sections = {
            "The claim": f"{finding.place}: {finding.title}\n{finding.quote}\nScenario: {finding.failure_scenario}",
            "The change": "\n".join(diffs.values()),
            "The code around that place": "\n".join(near),
            "The root of the checkout": clip(top, 2_000),
            "`setup`": settings.setup,
            "How the project runs its checks": "\n".join(map(str, settings.checks)),
        }
        room = max(min(_SECTION_CHARS, self._model.prompt_room() * CHARS_PER_TOKEN // 4), 500)
        data = [fence.legend, *(f"## {title}\n{fence(clip(text, room))}" for title, text in sections.items() if text)]
        messages = (Message("system", prompt_text("proof")), Message("user", "\n\n".join(data)))
        return ModelRequest(purpose=f"proof, {finding.fingerprint}", messages=messages, schema=_SCHEMA)


class _Inconclusive(Exception):
    """The attempt neither confirms nor refutes the finding."""


def _read_script(reply: ModelReply) -> str:
    answer = find_object(reply.message.text, "script")
    if not answer or not all(isinstance(line, str) for line in answer["script"]):
        raise InvalidReply('the answer held no JSON object with a "script" list of lines')
    script = "\n".join(answer["script"]).strip()
    if len(script) > _MAX_SCRIPT_CHARS or "\0" in script:
        raise InvalidReply(f"the script must be text of at most {_MAX_SCRIPT_CHARS} characters")
    return script
