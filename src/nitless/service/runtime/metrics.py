"""What one process has done since it started, for Prometheus."""

from collections import defaultdict
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.samples import Sample

from nitless.core.pulls import RepoRef

_SECONDS = (1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)


class Metrics:
    """The Prometheus metrics of this process. For anonymous callers, each is summed over its `repository` label."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=self.registry)
        self.deliveries = self._counter("deliveries", "Webhook requests.", "forge", "result")
        self.skips = self._counter("skips", "Events that started nothing.", "repository", "reason")
        self.reviews = self._counter("reviews", "Reviews that ended.", "repository", "state")
        self.turns = self._counter("session_turns", "Turns of agent sessions that ended.", "repository", "outcome")
        self.cost = self._counter("cost_usd", "Charged for model calls.", "repository", "model")
        self.review_seconds = prometheus.Histogram(
            "nitless_review_seconds", "From queued to posted.", ["repository"], buckets=_SECONDS, registry=self.registry
        )
        self.active = self._gauge("active_reviews", "Reviews that have not ended, on all workers.", "state")
        self.sessions = self._gauge("sessions", "Agent sessions, on all workers.", "state")
        self.findings = self._gauge("findings", "Findings of the last 30 days, on all workers.", "model", "state")
        self.spent_today = self._gauge("spent_today_usd", "Charged since 00:00 UTC, on all workers.")
        self.daily_cap = self._gauge("daily_cap_usd", "The cap for the deployment.")

    def _counter(self, name: str, description: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(f"nitless_{name}", description, labels, registry=self.registry)

    def text(self, *, by_repository: bool) -> bytes:
        return prometheus.generate_latest(self.registry if by_repository else self)

    def collect(self) -> Iterator[prometheus.Metric]:
        for metric in self.registry.collect():
            sums: dict[tuple[str, tuple[tuple[str, str], ...]], float] = defaultdict(float)
            for sample in metric.samples:
                sums[sample.name, tuple(p for p in sample.labels.items() if p[0] != "repository")] += sample.value
            metric.samples = [Sample(name, dict(labels), value) for (name, labels), value in sums.items()]
            yield metric

    def _gauge(self, name: str, description: str, *labels: str) -> prometheus.Gauge:
        return prometheus.Gauge(f"nitless_{name}", description, labels, registry=self.registry)


def label(repo: RepoRef | None) -> str:
    return str(repo).partition("://")[2].lower() if repo else ""
