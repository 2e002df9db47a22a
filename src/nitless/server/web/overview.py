"""The first page: what was reviewed, what came of it and what it cost."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from starlette.responses import Response

from nitless.core.pulls import RepoRef
from nitless.server.web import formats
from nitless.server.web.charts import Chart, stacked
from nitless.server.web.request import PageRequest, not_found
from nitless.service.runtime.metering import deployment_cap
from nitless.store import spend, stats
from nitless.store.spend import DAY
from nitless.store.stats import Stats, Totals

K = TypeVar("K", bound=Hashable)

SPANS = (7, 30, stats.DAYS_KEPT)
_WAITS = ("≤15 s", "≤30 s", "≤1 min", "≤2 min", "≤5 min", "longer")


def chosen_repository(request: PageRequest, repos: list[RepoRef]) -> RepoRef | None:
    if not (wanted := request.query("repo")):
        return None
    if repo := next((repo for repo in repos if str(repo) == wanted), None):
        return repo
    raise not_found()


async def show(request: PageRequest) -> Response:
    repos, model = await request.repositories(), request.query("model")
    repo = chosen_repository(request, repos)
    span = next((span for span in SPANS if span == request.number("days")), SPANS[1])
    today = int(time.time() // DAY)
    days = range(today - span + 1, today + 1)
    period_stats = await request.store.read(stats.since, days[0], [repo] if repo else repos, model)
    cap = await request.store.read(deployment_cap, request.service.config)
    if repo:
        cap = min(cap, (await request.service.repo_config(repo)).policy.repository_daily_cap_usd)
    spent = period_stats.by_day.get(today, Totals()).usd
    if request.viewer.is_operator and not (repo or model):  # The cap also counts repositories hidden from them.
        spent = await request.store.read(spend.total_today)
    total = Totals.of(period_stats.by_day.values())
    return request.render(
        "overview.html",
        repos=repos,
        repo=repo,
        model=model,
        spans=SPANS,
        span=span,
        total=total,
        spent=spent,
        cap=cap,
        charts=_charts(period_stats, days, total, cap),
        by_repo=_grouped(period_stats.by_source, lambda source: source[0]),
        by_model=_grouped(period_stats.by_source, lambda source: source[1]),
    )


def _charts(period_stats: Stats, days: range, total: Totals, cap: float) -> dict[str, Chart]:
    labels, daily = [formats.day(day * DAY) for day in days], [period_stats.by_day.get(day, Totals()) for day in days]

    def counts(*names: str) -> Chart:
        return stacked(labels, {name: [getattr(each, name) for each in daily] for name in names}, formats.grouped)

    return {
        "reviews": counts("complete", "partial", "failed"),
        "findings": counts("fixed", "dismissed", "open"),
        "spend": stacked(labels, {"spent": [each.usd for each in daily]}, formats.usd, least_step=0.01, limit=cap),
        "waits": stacked(_WAITS, {"reviews": total.waits}, formats.grouped),
    }


def _grouped(
    sources: Mapping[tuple[RepoRef, str], Totals], key: Callable[[tuple[RepoRef, str]], K]
) -> list[tuple[K, Totals]]:
    groups: dict[K, list[Totals]] = {}
    for source, totals in sources.items():
        groups.setdefault(key(source), []).append(totals)
    rows = [(name, Totals.of(parts)) for name, parts in groups.items()]
    return sorted(rows, key=lambda row: (-row[1].reviews, -row[1].usd))
