"""The observer that turns what a worker tells it into health and metrics."""

import threading
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily

from hedgerow.config import MetricsConfig
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.counters import Counters
from hedgerow.monitoring.detail import detail
from hedgerow.monitoring.survey import Engines
from hedgerow.monitoring.surveyor import Surveyor
from hedgerow.observer import Observer, Work

FIRST_TURN_WITHIN_S = 900  # The rules may have to be compiled first.
NEXT_TURN_WITHIN_S = 120  # A turn can block for about a minute while Kafka is down.

_GAUGES = [metric for section in metrics.SECTIONS.values() for metric in section if metric.kind == "gauge"]


class Monitor(Observer):
    def __init__(self, config: MetricsConfig) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._config, self._registry, self._scraping = config, CollectorRegistry(), threading.Lock()
        self._counters = Counters(self._registry)
        self._surveyor: Surveyor | None = None
        self._stalled_at_s = time.monotonic() + FIRST_TURN_WITHIN_S
        self._lag, self._redis_behind_s = 0, 0.0
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def turned(self) -> None:
        self._stalled_at_s = time.monotonic() + NEXT_TURN_WITHIN_S

    def serving(self, engines: Engines | None) -> None:
        if self._surveyor:
            self._surveyor.retire()
        self._surveyor = None if engines is None else Surveyor(engines, self._config)
        self.behind(0, 0.0)

    def committed(self, work: list[Work], took_s: float) -> None:
        self._counters.count(work, took_s)

    def aborted(self) -> None:
        self._counters.aborts.inc()

    def behind(self, lag: int, redis_s: float) -> None:
        self._lag, self._redis_behind_s = lag, redis_s

    @property
    def healthy(self) -> bool:
        return time.monotonic() < self._stalled_at_s

    @property
    def ready(self) -> bool:
        return self._surveyor is not None and self.healthy

    def scrape(self) -> bytes:
        with self._scraping:
            return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {metric: GaugeMetricFamily(metric.name, metric.help, labels=metric.labels) for metric in _GAUGES}
        for metric, labels, value in self._samples(self._surveyor):
            families[metric].add_metric(labels, value)
        yield from families.values()

    def _samples(self, surveyor: Surveyor | None) -> Iterator[Sample]:
        yield metrics.HEALTHY, (), self.healthy
        yield metrics.READY, (), self.ready
        yield metrics.PARTITIONS, (), len(surveyor.engines) if surveyor else 0
        if surveyor is None:
            return
        yield metrics.LAG, (), self._lag
        yield metrics.REDIS_BEHIND, (), self._redis_behind_s
        if survey := surveyor.latest():
            yield metrics.SURVEY_AGE, (), time.monotonic() - survey.started_s
            yield from survey.samples
        yield from detail(surveyor.engines, survey, self._config)
