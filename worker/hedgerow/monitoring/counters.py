"""What the worker's transactions did. Only committed work is counted, so a repeated batch counts once."""

import time
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from hedgerow.engine import Dropped, Expired, Tally
from hedgerow.events.types import Reason
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.catalogue import Metric
from hedgerow.monitoring.totals import OTHERS
from hedgerow.observer import Work

SET_ASIDE_EXPERTS = 50
KEEP_NAME_S = 3600  # An expert that has not been set aside for this long gives up its series to another.
STAMPS_A_COMMIT = 16

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
_KINDS = ("advice", "outcome")


class Counters:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(metric: Metric) -> Counter:
            return Counter(metric.name, metric.help, metric.labels, registry=registry)

        def by_label(metric: Metric, values: tuple[str, ...]) -> dict[str, Counter]:
            """Every series starts at zero, since Prometheus cannot see a first increase otherwise."""
            family = counter(metric)
            return {value: family.labels(value) for value in values}

        def histogram(metric: Metric) -> Histogram:
            return Histogram(metric.name, metric.help, buckets=_SECONDS, registry=registry)

        self.aborts, self._predictions = counter(metrics.ABORTS), counter(metrics.PREDICTIONS)
        self.rewinds = counter(metrics.REWINDS)
        self.redis_losses = counter(metrics.REDIS_LOSSES)
        self._forwarded, self._misstamped = counter(metrics.FORWARDED), counter(metrics.MISSTAMPED)
        self._events, repeats = by_label(metrics.EVENTS, _KINDS), by_label(metrics.REPEATS, _KINDS)
        self._dead_letters = by_label(metrics.DEAD_LETTERS, get_args(Reason))
        self._dropped = by_label(metrics.DROPPED, get_args(Dropped))
        self._expired = by_label(metrics.EXPIRED, get_args(Expired))
        self._oddities = {
            "stale_outcome": counter(metrics.STALE),
            "late_correction": counter(metrics.LATE),
            "early_outcome": counter(metrics.EARLY),
            "far_outcome": counter(metrics.FAR),
            "superseded_outcome": counter(metrics.SUPERSEDED),
            **by_label(metrics.PART_TROUBLES, ("late_part", "unfit_part", "stalled_parts")),
        }
        self._fates = {
            "repeated_advice": repeats["advice"],
            "repeated_outcome": repeats["outcome"],
            "missing_outcome": counter(metrics.MISSING),
            "unmatched_outcome": counter(metrics.UNMATCHED),
            "doubted_outcome": counter(metrics.DOUBTED),
            **by_label(metrics.CORRECTIONS, ("corrected", "withdrawn")),
        }
        self._set_aside = counter(metrics.SET_ASIDE)
        self._set_aside.labels(OTHERS)
        self._set_aside_at: dict[str, float] = {}  # Oldest first.
        self._latency, self._commit = histogram(metrics.LATENCY), histogram(metrics.COMMIT)

    def count(self, work: list[Work], took_s: float) -> None:
        self._commit.observe(took_s)
        self._events["advice"].inc(sum(each.advice for each in work))
        self._events["outcome"].inc(sum(each.outcomes for each in work))
        self._predictions.inc(sum(each.predictions for each in work))
        self._forwarded.inc(sum(each.forwarded for each in work))
        self._misstamped.inc(sum(each.misstamped for each in work))
        for each in work:
            for reason, count in each.dead_letters.items():
                self._dead_letters[reason].inc(count)
            self._count_tally(each.tally)
        stamps, now_s = [stamp for each in work for stamp in each.advice_stamps], time.time()
        for stamp in stamps[:: len(stamps) // STAMPS_A_COMMIT + 1]:
            self._latency.observe(max(now_s - stamp / 1000, 0))

    def _count_tally(self, tally: Tally) -> None:
        for fate, count in tally.fates.items():
            self._fates[fate].inc(count)
        for what, count in tally.dropped.items():
            self._dropped[what].inc(count)
        for expired, count in tally.expired.items():
            self._expired[expired].inc(count)
        for (trouble, _), count in tally.troubles.items():
            if trouble in self._oddities:
                self._oddities[trouble].inc(count)
        for expert, count in tally.set_aside.items():
            self._set_aside.labels(self._label(expert)).inc(count)

    def _label(self, expert: str) -> str:
        named, now_s = self._set_aside_at, time.monotonic()
        if named.pop(expert, None) is None and len(named) >= SET_ASIDE_EXPERTS:
            oldest = next(iter(named))
            if now_s < named[oldest] + KEEP_NAME_S:
                return OTHERS
            del named[oldest]
            self._set_aside.remove(oldest)
        named[expert] = now_s
        return expert
