"""A whole evaluation: gather the changes, replay them, and score the models."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.ignore import IgnoreRules
from nitless.core.text import clip, count
from nitless.evaluation.cases import Case
from nitless.evaluation.judge import Judge
from nitless.evaluation.mining import mine
from nitless.evaluation.replay import Replay
from nitless.evaluation.result_cache import ResultCache
from nitless.evaluation.scores import Evaluation, common_rows, method, score
from nitless.evaluation.sources import CaseLocator, CaseUnavailable, LocatedCase
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint, require_endpoint
from nitless.net.client import new_client

ProgressCallback = Callable[[str], None]


class EvaluationPlan(Struct, frozen=True, kw_only=True):
    """The changes and models to evaluate. `missing` says why some of the `listed` changes cannot be replayed."""

    changes: list[LocatedCase]
    listed: int
    missing: list[str]
    models: tuple[str, ...]
    judge: str | None
    total_usd: float


def from_history(locator: CaseLocator, folder: Path, wanted: int, depth: int, progress: ProgressCallback) -> list[Case]:
    clone = locator.clone(folder)
    tip = clone.commit("HEAD")
    ignored = IgnoreRules(locator.settings(clone.repo, tip).ignore)
    if cases := mine(clone.repo, tip, ignored, wanted=wanted, depth=depth, progress=progress):
        return cases
    raise UsageError(
        f"No fix in the last {count(depth, 'commit')} leads back to the change that caused it. "
        "Use a full clone, not a shallow or partial one; raise --history; or pass a file of labelled changes."
    )


def locate_all(
    locator: CaseLocator, cases: Sequence[Case], progress: ProgressCallback
) -> tuple[list[LocatedCase], list[str]]:
    """The changes that can be replayed, and notices about the rest."""
    changes = []
    missing: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        progress(f"Finding {case.name}")
        try:
            changes.append(locator.locate(case))
        except CaseUnavailable as why:
            missing[str(why)].append(case)
    notices = [f"Cannot replay {_case_names(group)}: {why}." for why, group in missing.items()]
    if not changes:
        raise UsageError(notices[0])
    return changes, notices


def _case_names(cases: Sequence[Case]) -> str:
    if len(cases) == 1:
        return cases[0].name
    return f"{len(cases)} changes ({clip(', '.join(dict.fromkeys(case.repo or case.name for case in cases)), 200)})"


async def evaluate(
    plan: EvaluationPlan, env: Mapping[str, str], cache: ResultCache, progress: ProgressCallback
) -> Evaluation:
    settings = plan.changes[0].settings
    endpoints = [endpoint_of(settings, name, env) for name in plan.models] or [require_endpoint(settings, env)]
    total = Budget(plan.total_usd)
    async with new_client() as http:
        judge = Judge(endpoint_of(settings, plan.judge, env), total, cache, http) if plan.judge else None
        replay = Replay(total, cache, judge, http)
        await replay.run(plan.changes, endpoints, settings.max_parallel_requests, progress)
    cases = [located.case for located in plan.changes]
    # A model that never answered must not shrink the comparison of the others.
    answered = {model for (_, model), trial in replay.trials.items() if trial.run.status != "failed"}
    compared = [endpoint for endpoint in endpoints if endpoint.model in answered]
    rows = common_rows(cases, replay.trials, [endpoint.model for endpoint in compared])
    failures = {model: trial.run.reason for (_, model), trial in replay.trials.items() if trial.run.status == "failed"}
    failed = [
        f"{'A review' if model in answered else 'Every review'} by {model} failed: {why}."
        for model, why in failures.items()
    ]
    return Evaluation(
        method=method(plan.judge, cases),
        scores=tuple(score(endpoint.model, endpoint.host, rows) for endpoint in compared if rows),
        rows=tuple(rows),
        listed=plan.listed,
        unscored=tuple(endpoint.model for endpoint in endpoints if not rows or endpoint not in compared),
        reused=replay.reused,
        spent_usd=total.spent,
        notices=(*plan.missing, *failed, *replay.notices),
    )


def endpoint_of(settings: Settings, model: str, env: Mapping[str, str]) -> Endpoint:
    return require_endpoint(structs.replace(settings, model=model), env)
