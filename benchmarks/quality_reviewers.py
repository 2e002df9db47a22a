"""Run one reviewer on one change for quality.py, and keep its findings and its costs."""

import json
from collections.abc import Iterator
from pathlib import Path

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from benchmarks import quality_agent
from benchmarks.quality_peer import LISTING, Listed, Peer
from nitless.core.errors import ModelError, UsageError
from nitless.core.files import write_atomically
from nitless.core.report import PRICE_CHECK
from nitless.evaluation.budget import NestedBudget
from nitless.evaluation.replay import review_change
from nitless.evaluation.sources import LocatedCase
from nitless.llm.budget import Budget
from nitless.llm.client import PRICE_CHECK_TEXT, ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.net.client import new_client
from nitless.publish.plan import Thresholds

EFFORTS = ("quick", "default", "deep")


class Review(Struct):
    """One reviewer's result on one change. `folded` counts the findings that get no comment of their own."""

    findings: list[Listed]
    folded: int = 0
    calls: int = 0
    prompt_tokens: int = 0
    cacheable_tokens: int = 0


class Prompts:
    """Records the prompts of one review as they go out, whichever client sends them."""

    def __init__(self) -> None:
        self.sent: list[str] = []

    async def record(self, request: httpx2.Request) -> None:
        if request.method == "POST" and PRICE_CHECK_TEXT.encode() not in request.content:
            body = json.loads(request.content)
            parts = [body.get(key) for key in ("model", "tools", "system", "instructions", "messages", "input")]
            self.sent.append("\n".join(texts_in(parts)))

    def cacheable_share(self, calls: int) -> float:
        """The share of the first `calls` prompts that repeats the start of an earlier one."""
        sent = self.sent[:calls]
        repeated = sum(
            max((shared_start(text, earlier) for earlier in sent[:index]), default=0) for index, text in enumerate(sent)
        )
        return repeated / max(sum(map(len, sent)), 1)


def shared_start(one: str, other: str) -> int:
    differences = (at for at, (first, second) in enumerate(zip(one, other, strict=False)) if first != second)
    return next(differences, min(len(one), len(other)))


def texts_in(value: object) -> Iterator[str]:
    """Leaves out the marks for a provider's cache, which move from one request to the next."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in([inner for key, inner in value.items() if key not in ("type", "cache_control")])
    elif isinstance(value, list):
        for inner in value:
            yield from texts_in(inner)


class Reviewers:
    """Gives each reviewer's saved result, and runs the reviewer if there is none."""

    def __init__(self, endpoint: Endpoint, total: Budget, results: Path, peer: str | None) -> None:
        self._endpoint, self._total, self._results = endpoint, total, results
        self._others = {"agent": quality_agent.review} | ({"peer": Peer(peer).review} if peer else {})

    async def review(self, name: str, located: LocatedCase) -> Review:
        file = self._results / name / f"{located.revisions.head[:12]}.json"
        if not file.exists():
            if name not in (*EFFORTS, *self._others):
                raise UsageError(f"{file} is missing. {'Pass --peer' if name == 'peer' else 'Put the findings there'}.")
            review = await self._run(name, located)
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, msgspec.json.format(msgspec.json.encode(review)))
        try:
            return msgspec.json.decode(file.read_text("utf-8-sig"), type=Review)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UsageError(f"{file} is not in the form that --help shows: {error}") from error

    async def _run(self, name: str, located: LocatedCase) -> Review:
        if name in EFFORTS:
            located = replace(located, settings=replace(located.settings, effort=name))
        budget, prompts = NestedBudget(located.settings.max_cost_usd, self._total), Prompts()
        async with new_client() as http:
            http.event_hooks["request"].append(prompts.record)
            model = ModelClient(self._endpoint, located.settings, budget, http)
            if name in EFFORTS:
                review = await _nitless(located, model, budget)
            else:
                review = Review(await self._others[name](located, model))
        attempts = [attempt for attempt in budget.attempts if attempt.purpose not in (LISTING, PRICE_CHECK)]
        tokens = sum(attempt.prompt_tokens for attempt in attempts)
        cacheable = round(tokens * prompts.cacheable_share(len(attempts)))
        return replace(review, calls=len(attempts), prompt_tokens=tokens, cacheable_tokens=cacheable)


async def _nitless(located: LocatedCase, model: ModelClient, budget: NestedBudget) -> Review:
    """A review that an outage or the run's cap cut short is not kept."""
    report = await review_change(located, model)
    had_outage = any(attempt.result in ("error", "timeout") for attempt in budget.attempts)
    if report.status == "failed" or budget.hit_total_cap or (report.status == "partial" and had_outage):
        raise ModelError(str(report.reason))
    findings = report.open_findings
    folded = sum(map(Thresholds(located.settings.inline_severity).folds, findings))
    return Review([Listed(each.title, each.failure_scenario, each.file, each.line) for each in findings], folded)
