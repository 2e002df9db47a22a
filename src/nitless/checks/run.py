"""Run the repository's checks on base and head, and tell a failure that the change causes from any other."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nitless.broker.allowed_hosts import AllowedHosts
from nitless.checks.cache import BaseCache
from nitless.checks.diagnostics import Diagnostic
from nitless.checks.line_findings import MAX_FINDINGS, added_by, comparable, findings_of, is_from
from nitless.checks.output import MAX_DIAGNOSTICS, ParsedOutput, parse_output
from nitless.checks.shown_output import hidden_in, safe_diagnostics, shown_output
from nitless.checks.workspace import OUTPUT_BYTES, WITHOUT_HIDDEN, as_script, hidden_stubs, open_workspace
from nitless.config.settings import Check, Settings
from nitless.core.change import Description, Revisions
from nitless.core.errors import GitError
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules, matcher
from nitless.core.report import CheckResult
from nitless.core.text import decode
from nitless.git.diff import read_change
from nitless.git.hidden_lines import HiddenLines
from nitless.git.repo import Repo
from nitless.sandbox.base import CommandResult, SandboxError
from nitless.sandbox.choose import Backend, NoSandbox, choose_backend

CheckState = Literal["pass", "fail", "error", "not_run"]

_NOT_FOUND = 127
_PARSED_BYTES = 4 * 2**20
_MISSING_TOOL = "A program is missing in the sandbox. Install it in `setup`, or see sandbox_tools and sandbox_image."
_BAD_SETUP = "`setup` fails without this change too. If it downloads anything, list the hosts in sandbox_hosts."
_FLAKY = "It failed once and then passed, so it is flaky. The failure:"
_NEEDS_HIDDEN = "The base does not pass without them, so this may not be the failure that counts."
_PASSES_WITHOUT = "It passes without them, so the failure depends on them."


class CommitResults(Struct, frozen=True):
    """The results of the steps on one commit. They end early if setup failed or the sandbox had an `error`."""

    results: Sequence[CommandResult]
    error: str | None = None
    parsed: Sequence[ParsedOutput] = ()
    # For a base: each step's diagnostics, to compare with the head's. None for a step if some may be missing.
    known: Sequence[tuple[Diagnostic, ...] | None] = ()

    def is_whole(self, step: int) -> bool:
        """Whether all of a step's diagnostics are known. A failure with none may be a crash before the first."""
        if step >= len(self.parsed):
            return False
        result, found = self.results[step], self.parsed[step].diagnostics
        is_cut = len(result.output.encode()) > _PARSED_BYTES - OUTPUT_BYTES or len(found) >= MAX_DIAGNOSTICS
        return not (is_cut or result.stopped) and (result.ok or bool(found))

    def state(self, step: int) -> CheckState:
        if step >= len(self.results):
            return "error" if self.error else "not_run"
        return "pass" if self.results[step].ok else "fail"


class CheckRun(Struct, frozen=True):
    """What the checks gave. The `unsettled` commands may have more to report than is in `findings`."""

    results: tuple[CheckResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    unsettled: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


async def run_checks(
    repo: Repo,
    revisions: Revisions,
    settings: Settings,
    *,
    trusted: bool,
    data_folder: Path,
    env: Mapping[str, str] = os.environ,
    by_agent: bool = False,
) -> CheckRun:
    """One result for each check that applies. A broken one passes on the base, and has failed twice on the head.

    `setup` gets a result of its own, in place of the checks', when the change breaks it.
    Code that is `by_agent` could print a hidden file in any form, so its run with those files gives only the states.
    """
    checks = await asyncio.to_thread(_commands_for, repo, revisions, settings.checks)
    if not checks:
        return CheckRun()
    AllowedHosts(settings.sandbox_hosts)  # A bad entry is a usage error, not a failed check.
    try:
        backend = await choose_backend(settings, trusted=trusted, env=env)
    except NoSandbox as error:
        results = tuple(CheckResult(command, "not_run", "not_run", str(error)) for command in checks)
        return CheckRun(results, unsettled=tuple(checks))
    run = await _Comparison(backend, repo, revisions, checks, data_folder).run()
    if not (by_agent and (await hidden_stubs(repo, revisions.head, settings)).blobs):
        return run
    if not run.findings and all(check.head == "pass" for check in run.results):
        return replace(run, results=tuple(replace(check, output="") for check in run.results))
    second = await _Comparison(backend, repo, revisions, checks, data_folder, with_hidden=False).run_once()
    return _with_output_of(second, run)


def _with_output_of(second: CheckRun, real: CheckRun) -> CheckRun:
    """The states of the real run, with the text of the one without hidden files. Findings count where the two agree."""
    by_command = {check.command: check for check in second.results}
    results, agreed = [], set[str]()
    for check in real.results:
        other = by_command.get(check.command, second.results[0])  # Only one of the runs may have got past `setup`.
        notes = [WITHOUT_HIDDEN]
        if (other.command, other.base, other.head) == (check.command, check.base, check.head):
            agreed.add(check.command)
        elif check.base == "pass" != other.base:
            notes.append(_NEEDS_HIDDEN)
        elif other.head == "pass" != check.head:
            notes.append(_PASSES_WITHOUT)
        results.append(replace(check, output=f"{other.output}\n[{' '.join(notes)}]".lstrip()))
    findings = tuple(each for each in second.findings if any(is_from(each, command) for command in agreed))
    differing = (check.command for check in real.results if check.command not in agreed)
    unsettled = tuple(dict.fromkeys((*real.unsettled, *second.unsettled, *differing)))
    return CheckRun(tuple(results), findings, unsettled, second.notices)


def _commands_for(repo: Repo, revisions: Revisions, checks: Sequence[str | Check]) -> list[str]:
    """A check with `paths` applies if any changed file matches, even an ignored, deleted or renamed one."""
    listing = repo.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", revisions.base, revisions.head)
    changed = decode(listing).split("\0")[:-1]
    due = (c for c in checks if isinstance(c, str) or not c.paths or any(map(matcher(c.paths), changed)))
    return [command for command in dict.fromkeys(as_script(str(check)) for check in due) if command]


class _Comparison:
    def __init__(
        self,
        backend: Backend,
        repo: Repo,
        revisions: Revisions,
        checks: Sequence[str],
        data_folder: Path,
        *,
        with_hidden: bool = True,
    ) -> None:
        self._backend, self._repo, self._revisions, self._with_hidden = backend, repo, revisions, with_hidden
        self._setup = as_script(backend.settings.setup)
        self._steps = [*filter(None, [self._setup]), *checks]
        self._cache = BaseCache(data_folder, revisions.base, self._steps, backend)

    async def run(self) -> CheckRun:
        known = self._cache.load()
        cached_base = CommitResults([CommandResult(0, "")] * len(self._steps), known=known) if known else None
        base, head = await self._run_base_and_head(cached_base, len(self._steps))
        rerun = None
        if regressed := _regressed_steps(base, head):
            # Rerun in a fresh sandbox, since a formatter would pass on files that it has just rewritten.
            # A cached base runs again too: the package index may have changed since it passed.
            count = len(self._steps) if cached_base or (self._setup and regressed == [0]) else regressed[-1] + 1
            base, rerun = await self._run_base_and_head(None if cached_base else base, count)
            if self._setup and head.state(0) == "fail" and rerun.state(0) == "pass":
                return await self._after_flaky_setup(base, rerun)
        return await self._finish(base, head, rerun)

    async def run_once(self) -> CheckRun:
        """For its output alone, so a failure is not confirmed."""
        base, head = await self._run_base_and_head(None, len(self._steps))
        return await self._finish(base, head, head)

    async def _after_flaky_setup(self, base: CommitResults, head: CommitResults) -> CheckRun:
        regressed = _regressed_steps(base, head)
        rerun = await self._run(self._revisions.head, regressed[-1] + 1) if regressed else None
        return await self._finish(base, head, rerun)

    async def _run_base_and_head(self, base: CommitResults | None, count: int) -> tuple[CommitResults, CommitResults]:
        async with asyncio.TaskGroup() as tasks:
            head = tasks.create_task(self._run(self._revisions.head, count))
            base = base or await self._run_base()
        return base, head.result()

    async def _run_base(self) -> CommitResults:
        base = await self._run(self._revisions.base, len(self._steps))
        known = [comparable(each.diagnostics) if base.is_whole(step) else None for step, each in enumerate(base.parsed)]
        if self._with_hidden and all(base.state(step) == "pass" for step in range(len(self._steps))):
            self._cache.record_pass(known)
        return replace(base, known=known)

    async def _run(self, commit: str, count: int) -> CommitResults:
        results: list[CommandResult] = []
        problem = None
        try:
            async with open_workspace(self._backend, self._repo, commit, with_hidden=self._with_hidden) as workspace:
                for command in self._steps[:count]:
                    results.append(await workspace.run(command, keep_bytes=_PARSED_BYTES))
                    if self._setup and not results[0].ok:
                        break
        except (SandboxError, GitError, OSError) as error:
            problem = str(error)
        return CommitResults(results, problem, [await asyncio.to_thread(parse_output, each.output) for each in results])

    async def _finish(self, base: CommitResults, head: CommitResults, rerun: CommitResults | None) -> CheckRun:
        commits = (self._revisions.head, self._revisions.base)
        hidden = await asyncio.to_thread(hidden_in, self._repo, commits, self._backend.settings.ignore)
        if not self._with_hidden:  # An error that names a missing file is then safe, and worth showing.
            hidden.files.clear()
        shown = [
            replace(result, output=await shown_output(result.output, parsed, self._repo, self._revisions.head, hidden))
            for result, parsed in zip(head.results, head.parsed, strict=True)
        ]
        results = self._report(base, replace(head, results=shown), rerun)
        return await asyncio.to_thread(self._with_findings, results, base, head, hidden)

    def _with_findings(
        self, results: tuple[CheckResult, ...], base: CommitResults, head: CommitResults, hidden: HiddenLines
    ) -> CheckRun:
        settings, repo = self._backend.settings, self._repo
        change, findings, settled, notices = None, list[Finding](), {self._setup}, []
        for check in results:
            step = self._steps.index(check.command)
            if check.command == self._setup or step >= len(head.parsed) or check.head != head.state(step):
                continue  # The failure of a flaky check says nothing about the change.
            known, found = base.known[step] if step < len(base.known) else None, []
            if diagnostics := head.parsed[step].diagnostics:
                ignored, limit = IgnoreRules(settings.ignore), settings.max_diff_lines
                change = change or read_change(repo, self._revisions, Description(), ignored, max_lines=limit)
                added = safe_diagnostics(added_by(repo, change, known, diagnostics), hidden)
                found = findings_of(check, added, repo, change, settings.ignore)
            findings += found[:MAX_FINDINGS]
            if found[MAX_FINDINGS:]:
                notices.append(f"A check has more new diagnostics than the {MAX_FINDINGS} shown. See its output.")
            elif head.is_whole(step):
                settled.add(check.command)
        unsettled = tuple(command for command in self._steps if command not in settled)
        return CheckRun(results, tuple(findings), unsettled, tuple(notices))

    def _report(self, base: CommitResults, head: CommitResults, rerun: CommitResults | None) -> tuple[CheckResult, ...]:
        results = [_check_result(command, step, base, head, rerun) for step, command in enumerate(self._steps)]
        if not self._setup:
            return tuple(results)
        setup, *checks = results
        if setup.head == "pass":
            return tuple(checks)
        if (setup.base, setup.head) == ("pass", "fail"):
            return (setup,)
        output = f"{setup.output}\n[{_BAD_SETUP}]" if setup.base == setup.head == "fail" else setup.output
        return tuple(
            CheckResult(check.command, "error" if setup.base != "pass" else check.base, "error", output)
            for check in checks
        )


def _check_result(
    command: str, step: int, base: CommitResults, head: CommitResults, rerun: CommitResults | None
) -> CheckResult:
    before, after = base.state(step), head.state(step)
    if after != "fail":
        return CheckResult(command, before, after, head.results[step].output if after == "pass" else head.error or "")
    failure = head.results[step]
    if before == "fail" and failure.status == base.results[step].status == _NOT_FOUND:
        return CheckResult(command, "error", "error", f"{failure.output}\n[{_MISSING_TOOL}]")
    if before != "pass":
        return CheckResult(command, before, "fail", failure.output)
    second = rerun.state(step) if rerun else "not_run"
    if second == "pass":
        return CheckResult(command, "pass", "pass", f"[{_FLAKY}]\n{failure.output}")
    if second == "fail":
        return CheckResult(command, "pass", "fail", failure.output)
    reason = (rerun and rerun.error) or "The check failed once, and could not be run again."
    return CheckResult(command, "pass", "error", f"{failure.output}\n[{reason}]")


def _regressed_steps(base: CommitResults, head: CommitResults) -> list[int]:
    return [step for step in range(len(head.results)) if (base.state(step), head.state(step)) == ("pass", "fail")]
