"""Run the repository's checks on base and head, and tell a failure that the change causes from any other."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from nitless.broker.allowed_hosts import AllowedHosts
from nitless.checks.cache import BaseCache
from nitless.checks.workspace import as_script, open_workspace
from nitless.config.settings import Settings
from nitless.core.change import Revisions
from nitless.core.errors import GitError
from nitless.core.report import CheckResult
from nitless.git.repo import Repo
from nitless.sandbox.base import CommandResult, SandboxError
from nitless.sandbox.choose import Backend, NoSandbox, choose_backend

CheckState = Literal["pass", "fail", "error", "not_run"]

_NOT_FOUND = 127
_MISSING_TOOL = "A program is missing in the sandbox. Install it in `setup`, or see sandbox_tools and sandbox_image."
_BAD_SETUP = "`setup` fails without this change too. If it downloads anything, list the hosts in sandbox_hosts."
_FLAKY = "It failed once and then passed, so it is flaky. The failure:"


class CommitResults(Struct, frozen=True):
    """The results of the steps on one commit. They end early if setup failed or the sandbox had an `error`."""

    results: Sequence[CommandResult]
    error: str | None = None

    def state(self, step: int) -> CheckState:
        if step >= len(self.results):
            return "error" if self.error else "not_run"
        return "pass" if self.results[step].ok else "fail"


async def run_checks(
    repo: Repo,
    revisions: Revisions,
    settings: Settings,
    *,
    trusted: bool,
    data_folder: Path,
    env: Mapping[str, str] = os.environ,
) -> tuple[CheckResult, ...]:
    """One result for each check. Only `base="pass", head="fail"` is the change's fault, and it has failed twice.

    `setup` gets a result of its own, in place of the checks', when the change breaks it.
    """
    checks = [command for command in dict.fromkeys(map(as_script, settings.checks)) if command]
    if not checks:
        return ()
    AllowedHosts(settings.sandbox_hosts)  # A bad entry is a usage error, not a failed check.
    try:
        backend = await choose_backend(settings, trusted=trusted, env=env)
    except NoSandbox as error:
        return tuple(CheckResult(command, "not_run", "not_run", str(error)) for command in checks)
    return await _Comparison(backend, repo, revisions, checks, data_folder).run()


class _Comparison:
    def __init__(
        self, backend: Backend, repo: Repo, revisions: Revisions, checks: Sequence[str], data_folder: Path
    ) -> None:
        self._backend, self._repo, self._revisions = backend, repo, revisions
        self._setup = as_script(backend.settings.setup)
        self._steps = [*filter(None, [self._setup]), *checks]
        self._cache = BaseCache(data_folder, revisions.base, self._steps, backend)

    async def run(self) -> tuple[CheckResult, ...]:
        cached_base = CommitResults([CommandResult(0, "")] * len(self._steps)) if self._cache.has_passed() else None
        base, head = await self._run_base_and_head(cached_base, len(self._steps))
        rerun = None
        if regressed := _regressed_steps(base, head):
            # Rerun in a fresh sandbox, since a formatter would pass on files that it has just rewritten.
            # A cached base runs again too: the package index may have changed since it passed.
            count = len(self._steps) if cached_base or (self._setup and regressed == [0]) else regressed[-1] + 1
            base, rerun = await self._run_base_and_head(None if cached_base else base, count)
            if self._setup and head.state(0) == "fail" and rerun.state(0) == "pass":
                return await self._after_flaky_setup(base, rerun)
        return self._report(base, head, rerun)

    async def _after_flaky_setup(self, base: CommitResults, head: CommitResults) -> tuple[CheckResult, ...]:
        regressed = _regressed_steps(base, head)
        rerun = await self._run(self._revisions.head, regressed[-1] + 1) if regressed else None
        return self._report(base, head, rerun)

    async def _run_base_and_head(self, base: CommitResults | None, count: int) -> tuple[CommitResults, CommitResults]:
        async with asyncio.TaskGroup() as tasks:
            head = tasks.create_task(self._run(self._revisions.head, count))
            base = base or await self._run_base()
        return base, head.result()

    async def _run_base(self) -> CommitResults:
        base = await self._run(self._revisions.base, len(self._steps))
        if all(base.state(step) == "pass" for step in range(len(self._steps))):
            self._cache.record_pass()
        return base

    async def _run(self, commit: str, count: int) -> CommitResults:
        results: list[CommandResult] = []
        try:
            async with open_workspace(self._backend, self._repo, commit) as workspace:
                for command in self._steps[:count]:
                    results.append(await workspace.run(command))
                    if self._setup and not results[0].ok:
                        break
        except (SandboxError, GitError, OSError) as error:
            return CommitResults(results, str(error))
        return CommitResults(results)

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
