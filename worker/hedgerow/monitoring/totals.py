"""Totals and distributions over the streams of one policy."""

import math
from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.engine import LearnerSummary
from hedgerow.engine.policy import duration_ms
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.budget import SERIES_BYTES, cost
from hedgerow.monitoring.catalogue import Sample

JUDGED_AFTER_ROUNDS: Final = 30
RATIOS: Final = [0.5, 0.8, 0.9, 1.0, 1.1, 1.25, 2.0]
WAITS: Final = ["5m", "1h", "6h", "1d", "2d", "7d"]
EXPERTS_BYTES: Final = 90_000  # Of a scrape, for the experts' totals under all policies.
OTHERS: Final = ""  # Stands for the experts that do not fit in a scrape. No expert can have this name.

_TRACKED_EXPERTS: Final = 10_000
_ROUNDING: Final = 1e-9


@final
class Exceedances:
    """How many values lay above each of some thresholds."""

    def __init__(self, thresholds: list[float]) -> None:
        self._thresholds = vec[float](thresholds)
        self.counts = vec[i64]([0] * len(thresholds))

    def add(self, value: float) -> None:
        for index in range(len(self._thresholds)):
            if value > self._thresholds[index]:
                self.counts[index] += 1


@final
class Rival:
    """What the combination is compared with, over one period."""

    def __init__(self, name: str, period: str) -> None:
        self.name = name
        self.period = period
        self.loss = 0.0
        self.ratios = Exceedances(RATIOS)

    def add(self, ours: float, theirs: float, judged: bool) -> None:
        self.loss += theirs
        if judged:
            self.ratios.add(_ratio(ours, theirs) - _ROUNDING)


@final
class ExpertTotals:
    def __init__(self) -> None:
        self.learners = 0
        self.weight = 0.0
        self.silences = 0  # The learners in which it is silent.
        self.missing = 0  # The open rounds that lack it.

    def trouble(self) -> tuple[int, int, float]:
        """Orders the experts, the most troubled last."""
        return self.missing, self.silences, self.weight

    def samples(self, policy: str, name: str) -> list[Sample]:
        samples: list[Sample] = [
            (metrics.EXPERT_LEARNERS, (policy, name), self.learners),
            (metrics.EXPERT_WEIGHT_SUM, (policy, name), self.weight),
            (metrics.EXPERT_SILENCES, (policy, name), self.silences),
        ]
        if self.missing:
            samples.append((metrics.EXPERT_MISSING_SUM, (policy, name), self.missing))
        return samples


@final
class Totals:
    def __init__(self) -> None:
        self.streams = 0
        self.open_rounds = 0
        self.waits = Exceedances([float(duration_ms(wait)) for wait in WAITS])
        self.learners = 0
        self.judged = 0
        self.over_bound = 0
        self.loss = 0.0
        self.recent_loss = 0.0
        self.average = Rival("average", "overall")
        self.best_expert = Rival("best_expert", "overall")
        self.recent_average = Rival("average", "recent")
        self.recent_best_expert = Rival("best_expert", "recent")
        self.held: dict[str, float] = {}  # Intervals, by level.
        self.scored: dict[str, float] = {}
        self.brier_loss: dict[str, float] = {}  # By threshold.
        self.brier_scored: dict[str, float] = {}
        self.experts: dict[str, ExpertTotals] = {}

    def add_stream(self, open_rounds: int, wait_ms: float, missing: dict[str, int]) -> None:
        self.streams += 1
        self.open_rounds += open_rounds
        self.waits.add(wait_ms)
        for name, rounds in missing.items():
            self._expert(name).missing += rounds

    def add_learner(self, learner: LearnerSummary, silent: list[str]) -> float:
        """Returns how badly it does: about 0.5 when it is level with the average lately, and 2 over its bound."""
        self.learners += 1
        self._add_experts(learner, silent)
        for level, held, scored in learner.intervals():
            self.held[level] = self.held.get(level, 0.0) + held
            self.scored[level] = self.scored.get(level, 0.0) + scored
        for threshold, loss, scored in learner.thresholds():
            self.brier_loss[threshold] = self.brier_loss.get(threshold, 0.0) + loss
            self.brier_scored[threshold] = self.brier_scored.get(threshold, 0.0) + scored
        ledger = learner.ledger
        regret = learner.regret()
        self._add_losses(learner, regret)
        if regret > ledger.bound + _ROUNDING * (ledger.bound + ledger.loss):  # Never where there is no bound: NaN.
            self.over_bound += 1
            return 2.0
        badness = 1 - 1 / (1 + _ratio(ledger.recent_loss, ledger.recent_average_loss))
        return badness * min(float(ledger.rounds) / JUDGED_AFTER_ROUNDS, 1.0)

    def samples(self, policy: str) -> Iterator[Sample]:
        yield metrics.STREAMS, (policy,), self.streams
        yield metrics.LEARNERS, (policy,), self.learners
        yield metrics.JUDGED, (policy,), self.judged
        yield metrics.OVER_BOUND, (policy,), self.over_bound
        yield metrics.POLICY_OPEN_ROUNDS, (policy,), self.open_rounds
        yield metrics.POLICY_LOSS, (policy, "combination", "overall"), self.loss
        yield metrics.POLICY_LOSS, (policy, "combination", "recent"), self.recent_loss
        for rival in (self.average, self.best_expert, self.recent_average, self.recent_best_expert):
            yield metrics.POLICY_LOSS, (policy, rival.name, rival.period), rival.loss
            for index, ratio in enumerate(RATIOS):
                yield (
                    metrics.LOSS_RATIO,
                    (policy, rival.name, rival.period, f"{ratio:g}"),
                    float(rival.ratios.counts[index]),
                )
        for index, wait in enumerate(WAITS):
            yield metrics.WAITING, (policy, wait), float(self.waits.counts[index])
        for level, scored in self.scored.items():
            yield metrics.INTERVALS_HELD, (policy, level), self.held[level]
            yield metrics.INTERVALS_SCORED, (policy, level), scored
        for threshold, scored in self.brier_scored.items():
            yield metrics.THRESHOLDS_LOSS, (policy, threshold), self.brier_loss[threshold]
            yield metrics.THRESHOLDS_SCORED, (policy, threshold), scored

    def _add_losses(self, learner: LearnerSummary, regret: float) -> None:
        ledger = learner.ledger
        judged = ledger.rounds >= JUDGED_AFTER_ROUNDS
        self.judged += judged
        self.loss += ledger.loss
        self.recent_loss += ledger.recent_loss
        self.average.add(ledger.loss, ledger.average_loss, judged)
        self.best_expert.add(ledger.loss, ledger.loss - regret, judged)
        self.recent_average.add(ledger.recent_loss, ledger.recent_average_loss, judged)
        self.recent_best_expert.add(ledger.recent_loss, ledger.recent_loss - learner.recent_regret(), judged)

    def _add_experts(self, learner: LearnerSummary, silent: list[str]) -> None:
        for row, weight in enumerate(learner.weights()):
            expert = self._expert(learner.experts[row])
            expert.learners += 1
            expert.weight += weight
        for name in silent:
            self._expert(name).silences += 1

    def _expert(self, name: str) -> ExpertTotals:
        expert = self.experts.get(name)
        if expert is None:
            expert = self.experts.setdefault(name if len(self.experts) < _TRACKED_EXPERTS else OTHERS, ExpertTotals())
        return expert


def expert_samples(policies: Mapping[str, Totals]) -> Iterator[Sample]:
    """Under each policy, the absent and the heaviest experts by turns, and the rest as one."""
    budget = EXPERTS_BYTES
    for done, policy in enumerate(sorted(policies, key=lambda name: len(policies[name].experts))):
        experts = dict(policies[policy].experts)
        share = budget // (len(policies) - done)
        for name in _by_interest(experts, share // SERIES_BYTES):
            samples = experts[name].samples(policy, name)
            size = cost(samples)
            if size <= share:
                share -= size
                budget -= size
                del experts[name]
                yield from samples
        if experts:
            yield from _summed(list(experts.values())).samples(policy, OTHERS)


def _by_interest(experts: Mapping[str, ExpertTotals], count: int) -> list[str]:
    absent = nlargest(count, experts, key=lambda name: experts[name].trouble())
    heavy = nlargest(count, experts, key=lambda name: experts[name].weight)
    by_turns = dict.fromkeys([name for pair in zip(absent, heavy, strict=True) for name in pair])
    return [name for name in by_turns if name != OTHERS][:count]


def _summed(experts: list[ExpertTotals]) -> ExpertTotals:
    total = ExpertTotals()
    for expert in experts:
        total.learners += expert.learners
        total.weight += expert.weight
        total.silences += expert.silences
        total.missing += expert.missing
    return total


def _ratio(ours: float, theirs: float) -> float:
    if theirs > 0:
        return max(ours, 0.0) / theirs
    return math.inf if ours > 0 else 1.0
