"""Build the parts of a review for a terminal or a CI job, and run it.

The slow imports are inside the functions, so that git can start on a local change before them.
"""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from nitless.cli.options import TargetOptions
from nitless.config.layers import SettingsLayers
from nitless.core.errors import ForgeError, UsageError
from nitless.core.gate import Gate, decide
from nitless.core.history import ReviewHistory
from nitless.core.report import Report
from nitless.core.signals import run_until_stopped
from nitless.git.local import Clone, open_clone
from nitless.git.search import unpack_head
from nitless.review.input import ReviewInput
from nitless.review.target import local_target

if TYPE_CHECKING:
    from nitless.publish.pull_review import PullReview
    from nitless.review.runtime import Runtime


class RunOptions(Struct, frozen=True):
    """The flags of `nitless review` that are not settings."""

    post: bool = False
    fix: bool = False
    full: bool = False
    run_checks: bool = False
    model_optional: bool = False
    print_prompt: bool = False
    answers: tuple[str, ...] = ()  # From an outside agent.


class RunResult(Struct, frozen=True):
    """What `nitless review` prints. `problem` is a failure after the review itself, such as in posting."""

    report: Report
    gate: Gate = "unknown"
    problem: str | None = None
    notes: tuple[str, ...] = ()
    requests: tuple[str, ...] = ()  # For an outside agent.


def run_review(
    target: TargetOptions, layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]
) -> RunResult:
    if options.post and options.model_optional:
        raise UsageError("--model-optional does not go with --post. For structural checks alone, pass --model none.")
    if options.print_prompt and (options.post or options.fix or options.answers):
        raise UsageError("--print-prompt only prints. Pass --post or --fix later, with --answer.")
    if options.post and not target.url:
        target = _in_ci(target)
    if options.fix and target.url:
        raise UsageError("--fix works on a work tree. Check the branch out, and run it there without the URL.")
    if target.url and options.post:
        post = _post_answers if options.answers else _post
        return run_until_stopped(post(target.url, layers, options, progress))
    return run_until_stopped(_print(target, layers, options, progress))


@asynccontextmanager
async def open_target(
    target: TargetOptions, layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]
) -> AsyncIterator[tuple[ReviewInput, "Runtime"]]:
    if target.url:
        async with _open_runtime(layers, options, progress) as runtime:
            pull_review = await _pull_review(target.url, runtime, posting=False)
            yield await pull_review.with_intent(await pull_review.fetch(ReviewHistory())), runtime
        return
    with open_clone(target.repo) as clone, ThreadPoolExecutor() as pool:
        future = pool.submit(_read_local, clone, target, layers)
        # This fills the other thread's waits for git. More imports would slow that thread, and so delay the unpacking.
        importlib.import_module("nitless.net.client")
        review = await asyncio.wrap_future(future)
        async with _open_runtime(layers, options, progress) as runtime:
            yield review, runtime


def _read_local(clone: Clone, target: TargetOptions, layers: SettingsLayers) -> ReviewInput:
    review = local_target(clone, layers, target.base, target.head, staged=target.staged, paths=target.paths)
    return replace(review, head_files=unpack_head(review.repo, review.change, review.settings))


@asynccontextmanager
async def _open_runtime(
    layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]
) -> AsyncIterator["Runtime"]:
    from nitless.net.client import new_client
    from nitless.review.runtime import Runtime

    async with new_client() as http:
        yield Runtime(
            layers=layers,
            env=os.environ,
            http=http,
            full=options.full,
            run_checks=options.run_checks,
            cache_reports=True,
            progress=progress,
        )


def _in_ci(target: TargetOptions) -> TargetOptions:
    from nitless.forges.ci import pull_url_in_ci

    if target.base or target.head or target.staged or target.paths:
        raise UsageError(
            "--post needs a pull request, which has its own commits. Leave out paths, --base, --head and --staged."
        )
    return replace(target, url=pull_url_in_ci(os.environ))


async def _print(
    target: TargetOptions, layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]
) -> RunResult:
    async with open_target(target, layers, options, progress) as (review, runtime):
        from nitless.review.local import review_and_remember, review_answers, write_requests
        from nitless.review.report import lacks_only_a_model

        if options.print_prompt:
            requests, report = await write_requests(review, runtime)
            if requests:
                return RunResult(report, requests=tuple(requests))
        elif options.answers:
            report = await review_answers(review, runtime, options.answers)
        else:
            report = await review_and_remember(review, runtime)
        notes, problem = list[str](), None
        if options.fix:
            from nitless.cli.fix import apply_fixes

            notes, problem = apply_fixes(target.repo, review, report.findings + report.still_open)
    gate = decide(report, review.settings.fail_on, accepted=options.model_optional and lacks_only_a_model(report))
    return RunResult(report, gate, problem=problem, notes=tuple(notes))


async def _post(url: str, layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]) -> RunResult:
    from nitless.publish.ci_acceptance import accept_from_comments

    async with _open_runtime(layers, options, progress) as runtime:
        pull_review = await _pull_review(url, runtime, posting=True)
        outcome, delivered = await pull_review.run()
        if isinstance(delivered, ForgeError):
            return RunResult(outcome.report, problem=f"The review was not posted: {delivered}")
        if delivered.superseded:
            return RunResult(outcome.report, delivered.gate, notes=("A newer commit arrived, so nothing was posted.",))
        # With no `fail_on`, a broken check fails our check on the forge, but not this command.
        gate, notes = delivered.gate if outcome.fail_on else decide(outcome.report, None), [f"Posted to {url}"]
        if gate == "unknown" and outcome.fail_on and await accept_from_comments(pull_review):
            gate = decide(outcome.report, outcome.fail_on, accepted=True)
    if delivered.held_by:
        notes.append(f"The check fails. {delivered.held_by}.")
    return RunResult(outcome.report, gate, notes=tuple(notes))


async def _post_answers(
    url: str, layers: SettingsLayers, options: RunOptions, progress: Callable[[str], None]
) -> RunResult:
    from nitless.publish.outside_review import duplicates_only, post_comments
    from nitless.review.local import review_answers

    async with _open_runtime(layers, options, progress) as runtime:
        pull_review = await _pull_review(url, runtime, posting=True)
        record = await pull_review.record()
        review = await pull_review.with_intent(await pull_review.fetch(duplicates_only(record)), record.discussion)
        report = await review_answers(review, runtime, options.answers)
        try:
            await post_comments(pull_review, review, report, record)
        except ForgeError as error:
            return RunResult(report, problem=f"The review was not posted: {error}")
    note = f"Posted to {url}, as comments only. The check and earlier findings are unchanged."
    return RunResult(report, decide(report, review.settings.fail_on), notes=(note,))


async def _pull_review(url: str, runtime: "Runtime", *, posting: bool) -> "PullReview":
    from nitless.forges.connect import connect, parse_pull_url, token_for
    from nitless.publish.pull_review import PullReview

    kind, ref = parse_pull_url(url, runtime.env)
    forge, token = connect(kind, ref.repo.site, runtime.env, runtime.http), token_for(kind, ref.repo.site, runtime.env)
    if posting and not token:
        try:
            await forge.me()
        except ForgeError as error:
            raise UsageError(str(error)) from error
    return PullReview(forge, await forge.pull(ref), runtime, token)
