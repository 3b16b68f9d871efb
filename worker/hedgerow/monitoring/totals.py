"""Totals and distributions over the streams of one policy."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import nlargest

from hedgerow.engine.policy import duration_ms
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.reading import Reading
from hedgerow.monitoring.room import SERIES_BYTES, cost
from hedgerow.rules import ledger as at

JUDGED_AFTER_ROUNDS = 30
RATIOS = (0.5, 0.8, 0.9, 1.0, 1.1, 1.25, 2.0)
WAITS = ("5m", "1h", "6h", "1d", "2d", "7d")
EXPERTS_BYTES = 90_000  # Of a scrape, for the experts' totals under all policies.
OTHERS = ""  # Stands for the experts that found no room. No expert can have this name.

_WAITS_MS = [duration_ms(wait) for wait in WAITS]
_TRACKED_EXPERTS = 10_000
_ROUNDING = 1e-9
_RIVALS = [(rival, period) for period in ("overall", "recent") for rival in ("average", "best_expert")]


class Totals:
    def __init__(self) -> None:
        self.streams = self.open_rounds = self.learners = self.judged = self.over_bound = 0
        self.waits = [0] * (len(WAITS) + 1)  # Like `ratios`, by how many of the thresholds are exceeded.
        self.ratios = [[0] * (len(RATIOS) + 1) for _ in _RIVALS]
        self.loss = self.recent_loss = 0.0
        self.rivals_losses = [0.0] * len(_RIVALS)
        self.held: defaultdict[str, float] = defaultdict(float)  # Intervals, by level.
        self.scored: defaultdict[str, float] = defaultdict(float)
        self.experts: dict[str, list[float]] = {}  # Learners, summed weight, and learners in which it is silent.

    def add_stream(self, open_rounds: int, wait_ms: float) -> None:
        self.streams += 1
        self.open_rounds += open_rounds
        self.waits[bisect_left(_WAITS_MS, wait_ms)] += 1

    def add_learner(self, reading: Reading, silent: frozenset[str]) -> float:
        """Returns how badly it does: about 0.5 when it is level with the average lately, and 2 over its bound."""
        self.learners += 1
        self._add_experts(reading, silent)
        for level, held, scored in reading.intervals:
            self.held[level] += held
            self.scored[level] += scored
        regret, bound = reading.regret, reading.bound
        badness = self._add_losses(reading, regret)
        if bound is not None and regret > bound + _ROUNDING * (bound + reading.ledger[at.LOSS]):
            self.over_bound += 1
            return 2.0
        return badness

    def samples(self, policy: str) -> Iterator[Sample]:
        yield metrics.STREAMS, (policy,), self.streams
        yield metrics.LEARNERS, (policy,), self.learners
        yield metrics.JUDGED, (policy,), self.judged
        yield metrics.OVER_BOUND, (policy,), self.over_bound
        yield metrics.POLICY_OPEN_ROUNDS, (policy,), self.open_rounds
        yield metrics.POLICY_LOSS, (policy, "combination", "overall"), self.loss
        yield metrics.POLICY_LOSS, (policy, "combination", "recent"), self.recent_loss
        for rival, loss, counts in zip(_RIVALS, self.rivals_losses, self.ratios, strict=True):
            yield metrics.POLICY_LOSS, (policy, *rival), loss
            for exceeded, ratio in enumerate(RATIOS, 1):
                yield metrics.LOSS_RATIO, (policy, *rival, f"{ratio:g}"), sum(counts[exceeded:])
        for exceeded, wait in enumerate(WAITS, 1):
            yield metrics.WAITING, (policy, wait), sum(self.waits[exceeded:])
        for level, scored in self.scored.items():
            yield metrics.INTERVALS_HELD, (policy, level), self.held[level]
            yield metrics.INTERVALS_SCORED, (policy, level), scored

    def _add_losses(self, reading: Reading, regret: float) -> float:
        ledger = reading.ledger
        loss, recent, recent_average = ledger[at.LOSS], ledger[at.RECENT_LOSS], ledger[at.RECENT_AVERAGE_LOSS]
        theirs = ledger[at.AVERAGE_LOSS], loss - regret, recent_average, recent - reading.recent_regret
        judged = reading.rounds >= JUDGED_AFTER_ROUNDS
        self.loss += loss
        self.recent_loss += recent
        self.judged += judged
        for i, ours in enumerate((loss, loss, recent, recent)):
            self.rivals_losses[i] += theirs[i]
            if judged:
                self.ratios[i][bisect_left(RATIOS, _ratio(ours, theirs[i]) - _ROUNDING)] += 1
        badness = 1 - 1 / (1 + _ratio(recent, recent_average))
        return badness if judged else badness * reading.rounds / JUDGED_AFTER_ROUNDS

    def _add_experts(self, reading: Reading, silent: frozenset[str]) -> None:
        known = self.experts.get
        for name, weight in zip(reading.experts, reading.column(at.WEIGHT), strict=False):
            sums = known(name) or self._meet(name)
            sums[0] += 1
            sums[1] += weight
        for name in silent:
            (known(name) or self._meet(name))[2] += 1

    def _meet(self, name: str) -> list[float]:
        return self.experts.setdefault(name if len(self.experts) < _TRACKED_EXPERTS else OTHERS, [0.0, 0.0, 0.0])


def expert_samples(policies: Mapping[str, Totals]) -> Iterator[Sample]:
    """Under each policy, the silent and the heaviest experts by turns, and the rest as one."""
    room = EXPERTS_BYTES
    for left, policy in enumerate(sorted(policies, key=lambda name: len(policies[name].experts))):
        experts, share = dict(policies[policy].experts), room // (len(policies) - left)
        for name in _by_interest(experts, share // SERIES_BYTES):
            samples = _expert(policy, name, experts[name])
            if (size := cost(samples)) <= share:
                share, room = share - size, room - size
                del experts[name]
                yield from samples
        if experts:
            yield from _expert(policy, OTHERS, [sum(column) for column in zip(*experts.values(), strict=True)])


def _by_interest(experts: Mapping[str, list[float]], count: int) -> list[str]:
    silent = nlargest(count, experts, key=lambda name: (experts[name][2], experts[name][1]))
    heavy = nlargest(count, experts, key=lambda name: experts[name][1])
    by_turns = dict.fromkeys(name for pair in zip(silent, heavy, strict=True) for name in pair)
    return [name for name in by_turns if name != OTHERS][:count]


def _expert(policy: str, name: str, sums: list[float]) -> list[Sample]:
    families = metrics.EXPERT_LEARNERS, metrics.EXPERT_WEIGHT_SUM, metrics.EXPERT_SILENCES
    return [(metric, (policy, name), value) for metric, value in zip(families, sums, strict=True)]


def _ratio(ours: float, theirs: float) -> float:
    if theirs > 0:
        return max(ours, 0.0) / theirs
    return math.inf if ours > 0 else 1.0
