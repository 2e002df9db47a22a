"""Review each labelled change with each model, under one cap, and never pay for the same result twice."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence

import httpx2
from msgspec import Struct, structs

from nitless.core.change import Description
from nitless.core.errors import GitError, ModelError, OverBudget
from nitless.core.finding import Finding
from nitless.core.ignore import Ignored
from nitless.core.layers import declared
from nitless.core.report import Report, Status, Usage
from nitless.core.settings import Settings
from nitless.evaluation.matching import JUDGE_TASK, Matches, by_place, judge_request, read_judgement
from nitless.evaluation.saved import Saved
from nitless.evaluation.share import Share
from nitless.evaluation.sources import Located
from nitless.git.diff import read_change
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.review.job import Job
from nitless.review.pipeline import review

GIVE_UP_AFTER = 3
_PACE = ("max_parallel_requests", "request_timeout_seconds", "max_pr_cost_usd")


class Run(Struct, frozen=True):
    """One model's review of one change."""

    status: Status
    reason: str | None
    findings: tuple[Finding, ...]
    usage: Usage
    seconds: float


class Trial(Struct, frozen=True):
    run: Run
    matches: Matches


class Replay:
    """`trials` fills in by (index of the change, model). `notices` say why some are missing."""

    def __init__(self, total: Budget, saved: Saved, judge: Endpoint | None, http: httpx2.AsyncClient) -> None:
        self.trials: dict[tuple[int, str], Trial] = {}
        self.notices: dict[str, None] = {}
        self.reused = 0
        self._total, self._saved, self._judge, self._http = total, saved, judge, http
        self._failures: Counter[str] = Counter()
        self._out_of_money = False

    async def run(
        self, changes: Sequence[Located], endpoints: Sequence[Endpoint], at_once: int, progress: Callable[[str], None]
    ) -> None:
        """Change by change, so that a stop leaves the models with the same ones done."""
        waiting = ((index, located, endpoint) for index, located in enumerate(changes) for endpoint in endpoints)

        async def work() -> None:
            for index, located, endpoint in waiting:
                done = f"{len(self.trials)} of {len(changes) * len(endpoints)} done, ${self._total.spent:.2f} used"
                progress(f"Reviewing {located.case.name} with {endpoint.model} ({done})")
                try:
                    if run := await self._review(located, endpoint):
                        self.trials[index, endpoint.model] = Trial(run, await self._match(located, run.findings))
                except OverBudget:
                    self._out_of_money = True
                    cap = f"${self._total.limit_usd:g}"
                    self.notices[f"Stopped at the cap of {cap}. Run again to go on, or raise --total-cost-usd."] = None
                except ModelError as error:
                    self.notices[f"The judge failed, so some reviews are not scored yet: {error}."] = None
                except GitError as error:
                    self.notices[f"{located.case.name} was left out: {error}"] = None

        await asyncio.gather(*(work() for _ in range(at_once)))

    async def _review(self, located: Located, endpoint: Endpoint) -> Run | None:
        settings = structs.replace(located.settings, model=endpoint.model, fallback_model=None)
        key = ("review", located.revisions, located.case.title, endpoint.url, _bearing(settings))
        if run := self._saved.get(key, Run):
            self.reused += 1
            return run
        if self._out_of_money or self._failures[endpoint.model] >= GIVE_UP_AFTER:
            return None
        budget, started = Share(settings.max_cost_usd, self._total), time.monotonic()
        report = await _reviewed(located, settings, ModelClient(endpoint, settings, budget, self._http))
        if budget.starved:  # The total cut it short, which says nothing about the model.
            raise OverBudget
        usage = Usage.of(budget.attempts)
        run = Run(report.status, report.reason, report.open_findings, usage, time.monotonic() - started)
        had_outage = any(attempt.result in ("error", "timeout") for attempt in usage.attempts)
        if run.status != "failed" and not (run.status == "partial" and had_outage):
            self._saved.put(key, run)
        self._failures[endpoint.model] = self._failures[endpoint.model] + 1 if run.status == "failed" else 0
        if self._failures[endpoint.model] == GIVE_UP_AFTER:
            self.notices[f"Gave up on {endpoint.model} after {GIVE_UP_AFTER} failures in a row."] = None
        return run

    async def _match(self, located: Located, findings: Sequence[Finding]) -> Matches:
        issues = located.case.issues
        if not (self._judge and findings and issues):
            return by_place(findings, issues)
        key = ("judge", self._judge.url, self._judge.model, JUDGE_TASK, issues, findings)
        if saved := self._saved.get(key, list[int | None]):
            return tuple(saved)
        settings = structs.replace(located.settings, fallback_model=None)
        request = await asyncio.to_thread(judge_request, located, findings)
        judge = ModelClient(self._judge, settings, self._total, self._http)
        matches = await judge.ask(request, lambda reply: read_judgement(reply, len(findings), issues))
        self._saved.put(key, matches)
        return matches


async def _reviewed(located: Located, settings: Settings, model: ModelClient) -> Report:
    """The model gets the change and its title. It sees no label, and no commit after the head."""
    description, ignored = Description(located.case.title), Ignored(settings.ignore)
    change = await asyncio.to_thread(read_change, located.repo, located.revisions, description, ignored)
    return await review(Job(repo=located.repo, change=change, settings=settings, model=model))


def _bearing(settings: Settings) -> dict[str, object]:
    """The settings that can change a review's result."""
    named = declared(Settings).items()
    chosen = {
        name: getattr(settings, name) for name, setting in named if setting.reach != "secret" and name not in _PACE
    }
    return {name: value for name, value in chosen.items() if value != declared(Settings)[name].default}
