"""A server's metrics, for Prometheus."""

from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ingot._text.bundle import PAGE_SIZE
from ingot._text.engine import Engine


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.registry = prometheus.CollectorRegistry()
        self.registry.register(self)  # type: ignore[arg-type]
        prometheus.ProcessCollector(registry=self.registry)
        self.requests = prometheus.Counter(
            "ingot_requests", "Requests, by their status", ["status"], registry=self.registry
        )
        self.first_token = prometheus.Histogram(
            "ingot_first_token_seconds", "The wait for a first token", registry=self.registry
        )

    def collect(self) -> Iterator[Metric]:
        engine, totals = self._engine, self._engine.totals
        for name, meaning, value in (
            ("prompt_tokens", "Tokens of prompts", totals.prompt_tokens),
            ("reused_tokens", "Those of them that the cache had", totals.reused_tokens),
            ("generated_tokens", "Generated tokens", totals.generated_tokens),
            ("preemptions", "Texts that had to leave a full cache", totals.preemptions),
        ):
            yield CounterMetricFamily(f"ingot_{name}", meaning, value)
        for name, meaning, value in (
            ("running", "Texts in the batch", len(engine.running)),
            ("waiting", "Texts in the queue", len(engine.waiting)),
            (
                "cache_tokens",
                "Their room in the cache",
                engine.pages.used * PAGE_SIZE if engine.pages else 0,
            ),
        ):
            yield GaugeMetricFamily(f"ingot_{name}", meaning, value)
