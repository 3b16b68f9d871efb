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
from hedgerow.monitoring.memory import memory_limit
from hedgerow.monitoring.shortlist import Chosen
from hedgerow.monitoring.survey import Engines, Survey
from hedgerow.observer import Observer, Work

TURN_WITHIN_S = 120  # A turn can block for about a minute while Kafka is down.
BEHIND_RECORDS = 1000  # With a longer lag, the loop comes before look-ups.
CHEAP_SURVEY_S = 0.025  # Each scrape repeats a survey that takes less processor time than this.
SURVEY_SHARE = 0.03  # A dearer one is repeated only so often that it takes this share of a core.

_GAUGES = [metric for section in metrics.SECTIONS.values() for metric in section if metric.kind == "gauge"]


class Monitor(Observer):
    def __init__(self, config: MetricsConfig) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        super().__init__()
        self._config = config
        self._registry = CollectorRegistry()
        self._scraping = threading.Lock()
        self._counters = Counters(self._registry)
        self._engines: Engines | None = None
        self._commits_fail = False
        self._last: tuple[Engines, Survey] | None = None
        self._stalled_at_s = time.monotonic() + TURN_WITHIN_S
        self._lag, self.redis_behind_s = 0, 0.0
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def turned(self) -> None:
        self._stalled_at_s = time.monotonic() + TURN_WITHIN_S

    def serving(self, engines: Engines | None) -> None:
        self._engines = engines
        self._last = None
        self.behind(0, 0.0)

    def committed(self, work: list[Work], took_s: float) -> None:
        self._commits_fail = False
        self._counters.count(work, took_s)

    def aborted(self) -> None:
        self._commits_fail = True
        self._counters.aborts.inc()

    def rewound(self) -> None:
        self._counters.rewinds.inc()

    def redis_lost(self, copies: int) -> None:
        self._counters.redis_losses.inc(copies)

    def behind(self, lag: int, redis_s: float) -> None:
        self._lag, self.redis_behind_s = lag, redis_s

    @property
    def healthy(self) -> bool:
        return time.monotonic() < self._stalled_at_s

    @property
    def ready(self) -> bool:
        is_stuck = self._commits_fail and bool(self._engines)  # With no partitions, there is nothing to commit.
        return self._engines is not None and self.healthy and not is_stuck

    def is_behind(self) -> bool:
        return self._lag > BEHIND_RECORDS

    def scrape(self) -> bytes:
        with self._scraping:
            return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {metric: GaugeMetricFamily(metric.name, metric.help, labels=metric.labels) for metric in _GAUGES}
        for metric, labels, value in self._samples(self._engines):
            families[metric].add_metric(labels, value)
        yield from families.values()

    def _samples(self, engines: Engines | None) -> Iterator[Sample]:
        yield metrics.HEALTHY, (), self.healthy
        yield metrics.READY, (), self.ready
        yield metrics.MEMORY_LIMIT, (), memory_limit()
        yield metrics.PARTITIONS, (), len(engines or ())
        if engines is None:
            return
        yield metrics.LAG, (), self._lag
        yield metrics.REDIS_BEHIND, (), self.redis_behind_s
        survey = self._survey(engines)
        yield metrics.SURVEY_AGE, (), time.monotonic() - survey.started_s
        yield from survey.samples
        with self.engines_lock:
            samples = list(detail(engines, survey, self._config))
        yield from samples

    def _survey(self, engines: Engines) -> Survey:
        shown: list[Chosen] = []
        if (last := self._last) and last[0] is engines:
            survey = last[1]
            if survey.cost_s > max(CHEAP_SURVEY_S, SURVEY_SHARE * (time.monotonic() - survey.started_s)):
                return survey
            shown = survey.shortlist.pinned() + survey.shortlist.worst()[: self._config.max_streams]
        survey = Survey(self._config, {each.stream for each in shown})
        survey.run(engines, self.engines_lock)
        self._last = engines, survey
        return survey
