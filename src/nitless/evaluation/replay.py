"""Review each labelled change with each model, under one cap, and never pay for the same result twice."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

import httpx2
from msgspec import Struct, structs

from nitless.config.loader import declared_settings
from nitless.config.settings import Settings
from nitless.core.errors import GitError, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.ignore import IgnoreRules
from nitless.core.report import Report, Status, Usage
from nitless.evaluation.budget import NestedBudget
from nitless.evaluation.judge import Judge
from nitless.evaluation.matching import Matches, by_place
from nitless.evaluation.result_cache import ResultCache
from nitless.evaluation.sources import LocatedCase
from nitless.git.diff import read_change
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.review.input import ReviewInput
from nitless.review.pipeline import find_defects

GIVE_UP_AFTER = 3
Reviewer = Callable[[LocatedCase, ModelClient], Awaitable[Report]]

_IRRELEVANT_SETTINGS = ("max_parallel_requests", "request_timeout_seconds", "idle_timeout_seconds", "max_pr_cost_usd")


class ReviewRun(Struct, frozen=True):
    """One model's review of one change."""

    status: Status
    reason: str | None
    findings: tuple[Finding, ...]
    usage: Usage
    seconds: float


class Trial(Struct, frozen=True):
    """A review, and the labelled problem that each of its findings matches."""

    run: ReviewRun
    matches: Matches


async def review_change(located: LocatedCase, model: ModelClient) -> Report:
    """The model gets the change and its description. It sees no label, and no commit after the head."""
    repo, settings = located.repo, located.settings
    ignored = IgnoreRules(settings.ignore)
    change = await asyncio.to_thread(
        read_change, repo, located.revisions, located.description, ignored, max_lines=settings.max_diff_lines
    )
    return await find_defects(ReviewInput(repo=repo, change=change, settings=settings, model=model))


class Replay:
    """The runner of an evaluation's reviews. `trials` is keyed by (change index, model); `notices` explain gaps."""

    def __init__(
        self,
        total: Budget,
        cache: ResultCache,
        judge: Judge | None,
        http: httpx2.AsyncClient,
        reviewer: Reviewer = review_change,
    ) -> None:
        self.trials: dict[tuple[int, str], Trial] = {}
        self.notices: list[str] = []
        self.reused = 0
        self._total, self._cache, self._judge, self._http, self._reviewer = total, cache, judge, http, reviewer
        self._failures_in_a_row: Counter[str] = Counter()
        self._over_budget = False

    async def run(
        self,
        changes: Sequence[LocatedCase],
        endpoints: Sequence[Endpoint],
        concurrency: int,
        progress: Callable[[str], None],
    ) -> None:
        """Change by change, so that a stop leaves the models with the same ones done."""
        waiting = ((index, located, endpoint) for index, located in enumerate(changes) for endpoint in endpoints)

        async def work() -> None:
            for index, located, endpoint in waiting:
                done = f"{len(self.trials)} of {len(changes) * len(endpoints)} done, ${self._total.spent:.2f} used"
                progress(f"Reviewing {located.case.name} with {endpoint.model} ({done})")
                await self._run_trial(index, located, endpoint)

        await asyncio.gather(*(work() for _ in range(concurrency)))

    async def _run_trial(self, index: int, located: LocatedCase, endpoint: Endpoint) -> None:
        try:
            if run := await self._review(located, endpoint):
                self.trials[index, endpoint.model] = Trial(run, await self._match(located, run.findings))
        except OverBudget:
            self._over_budget = True
            cap = f"${self._total.limit_usd:g}"
            self._notice(f"Stopped at the cap of {cap}. Run again to go on, or raise --total-cost-usd.")
        except ModelError as error:
            self._notice(f"The judge failed, so some reviews are not scored yet: {error}.")
        except GitError as error:
            self._notice(f"{located.case.name} was left out: {error}")

    async def _review(self, located: LocatedCase, endpoint: Endpoint) -> ReviewRun | None:
        settings = structs.replace(located.settings, model=endpoint.model)
        key = ("review", located.revisions, located.description, endpoint.url, _result_settings(settings))
        if run := self._cache.get(key, ReviewRun):
            self.reused += 1
            return run
        if self._over_budget or self._failures_in_a_row[endpoint.model] >= GIVE_UP_AFTER:
            return None
        budget, started = NestedBudget(settings.max_cost_usd, self._total), time.monotonic()
        model = ModelClient(endpoint, settings, budget, self._http)
        report = await self._reviewer(structs.replace(located, settings=settings), model)
        if budget.hit_total_cap:  # A review cut short by the total cap must not be scored.
            raise OverBudget
        usage = Usage.of(budget.attempts)
        run = ReviewRun(
            report.status,
            str(report.reason) if report.reason else None,
            report.open_findings,
            usage,
            time.monotonic() - started,
        )
        if _is_final(run):
            self._cache.put(key, run)
        self._count_failures(endpoint.model, run)
        return run

    async def _match(self, located: LocatedCase, findings: Sequence[Finding]) -> Matches:
        if self._judge and findings and located.case.labels:
            return await self._judge.match(located, findings)
        return by_place(findings, located.case.problems)

    def _count_failures(self, model: str, run: ReviewRun) -> None:
        self._failures_in_a_row[model] = self._failures_in_a_row[model] + 1 if run.status == "failed" else 0
        if self._failures_in_a_row[model] == GIVE_UP_AFTER:
            self._notice(f"Gave up on {model} after {GIVE_UP_AFTER} failures in a row.")

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)


def _is_final(run: ReviewRun) -> bool:
    """Whether to cache the run. One that failed, or that an outage left partial, is tried again next time."""
    had_outage = any(attempt.result in ("error", "timeout") for attempt in run.usage.attempts)
    return run.status != "failed" and not (run.status == "partial" and had_outage)


def _result_settings(settings: Settings) -> dict[str, object]:
    """The settings that can change a review's result, where they differ from the defaults."""
    return {
        name: getattr(settings, name)
        for name, setting in declared_settings(Settings).items()
        if setting.reach != "secret" and name not in _IRRELEVANT_SETTINGS and getattr(settings, name) != setting.default
    }
