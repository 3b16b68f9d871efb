"""The series of the chosen streams. They are read at each scrape, so they are never stale."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec.structs import asdict

from hedgerow.config import MetricsConfig
from hedgerow.engine import LearnerSummary, StreamView
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.budget import cost
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.shortlist import Chosen
from hedgerow.monitoring.survey import Engines, Survey

STREAM_BYTES = 7000  # Of a scrape, for each stream that the settings allow. Streams leave to others what they spare.
LEAST_STREAMS = 100
PINNED_SHARES = 20  # A pinned stream has this many times the budget of another.
LEARNER_BYTES = 7000  # A stream shows fewer horizons, rather than give each less than this.


def detail(engines: Engines, survey: Survey, config: MetricsConfig) -> Iterator[Sample]:
    budget = STREAM_BYTES * max(config.max_streams, len(config.pinned), LEAST_STREAMS)
    streams = [
        Chosen(partition, name, "", pinned=True)
        for name in dict.fromkeys(config.pinned)
        for partition, engine in engines.items()
        if engine.holds(name)
    ]
    shown = 0
    hidden = len(streams) + survey.shortlist.pinned_streams
    streams += survey.shortlist.pinned()
    streams += survey.shortlist.worst()[: max(config.max_streams - len(streams), 0)]
    shares = sum(map(_shares, streams))
    for chosen in streams:
        share = budget * _shares(chosen) // shares
        shares -= _shares(chosen)
        if (stream := engines[chosen.partition].view(chosen.stream)) is None:
            hidden -= chosen.pinned  # It has been deleted.
            continue
        samples, size = _stream(chosen.stream, stream, chosen.horizon, share)
        if size > budget:
            break
        budget -= size
        shown += 1
        hidden -= chosen.pinned
        yield from samples
    yield metrics.SHOWN, (), shown
    yield metrics.HIDDEN_PINNED, (), hidden


def _shares(chosen: Chosen) -> int:
    return PINNED_SHARES if chosen.pinned else 1


def _stream(name: str, stream: StreamView, worst_horizon: str, budget: int) -> tuple[list[Sample], int]:
    """As many learners as fit, and always the worst one."""
    learners = sorted(stream.learners(), key=lambda learner: learner.horizon != worst_horizon)
    samples: list[Sample] = [(metrics.OUTCOME_WAIT, (name,), max(time.time() - stream.waiting_since_ms() / 1000, 0.0))]
    samples += _fitting(_ahead(name, stream), budget // 2)
    size = cost(samples)
    for done, learner in enumerate(learners):
        share = min(max((budget - size) // (len(learners) - done), LEARNER_BYTES), budget - size)
        more, more_size = _learner(learner, (name, learner.horizon), share)
        if done and size + more_size > budget:
            break
        samples += more
        size += more_size
    return samples, size


def _ahead(name: str, stream: StreamView) -> Iterator[list[Sample]]:
    """The series about the open rounds, the most urgent first."""
    for expert, rounds in sorted(stream.missing_rounds().items(), key=lambda item: -item[1]):
        yield [(metrics.MISSING_ROUNDS, (name, expert), rounds)]
    if overridden := stream.overridden_rounds():
        yield [(metrics.OVERRIDDEN, (name,), overridden)]
    for threshold, chance in stream.exceedance_ahead().items():
        yield [(metrics.EXCEEDANCE_AHEAD, (name, threshold), chance)]
    for expert in stream.excluded():
        yield [(metrics.EXCLUDED, (name, expert), 1)]


def _fitting(groups: Iterator[list[Sample]], budget: int) -> Iterator[Sample]:
    """The first groups, as far as they fit."""
    for group in groups:
        budget -= cost(group)
        if budget < 0:
            return
        yield from group


def _learner(learner: LearnerSummary, labels: tuple[str, str], budget: int) -> tuple[list[Sample], int]:
    """As many experts as fit, and always one. The errors and the experts' losses get the room that is left."""
    samples = list(_ledger(learner, labels))
    size = cost(samples)
    for done, more in enumerate(_experts(learner, labels)):
        if size + (more_size := cost(more)) > budget and done:
            return samples, size
        samples += more
        size += more_size
    scores = list(_fitting(_scores(learner, labels), budget - size))
    return samples + scores, size + cost(scores)


def _scores(learner: LearnerSummary, labels: tuple[str, str]) -> Iterator[list[Sample]]:
    report = learner.report()
    if report.published is not None:
        for period, errors in (("recent", report.published.recent), ("overall", report.published.lifetime)):
            yield [(metrics.ERROR, (*labels, measure, period), value) for measure, value in asdict(errors).items()]
    for name, expert in sorted(report.experts.items(), key=lambda item: (not item[1].excluded, -item[1].weight)):
        own = (*labels, name)
        yield [(metrics.EXPERT_ROUNDS, own, expert.rounds), (metrics.EXPERT_LOSS, own, expert.loss)]


def _ledger(learner: LearnerSummary, labels: tuple[str, str]) -> Iterator[Sample]:
    ledger = learner.ledger
    yield metrics.REGRET, labels, learner.regret()
    yield metrics.ROUNDS, labels, float(ledger.rounds)
    yield metrics.LOSS, (*labels, "combination", "overall"), ledger.loss
    yield metrics.LOSS, (*labels, "combination", "recent"), ledger.recent_loss
    yield metrics.LOSS, (*labels, "average", "overall"), ledger.average_loss
    yield metrics.LOSS, (*labels, "average", "recent"), ledger.recent_average_loss
    if math.isfinite(ledger.bound):
        yield metrics.BOUND, labels, ledger.bound
    if ledger.rounds:
        yield metrics.LAST_PREDICTION, labels, ledger.last_prediction
        yield metrics.LAST_OUTCOME, labels, ledger.last_outcome
    for level, held, scored in learner.intervals():
        yield metrics.COVERAGE, (*labels, level), held / scored
    for threshold, loss, scored in learner.thresholds():
        yield metrics.BRIER, (*labels, threshold), loss / scored


def _experts(learner: LearnerSummary, labels: tuple[str, str]) -> Iterator[list[Sample]]:
    experts = learner.experts
    silent = frozenset(learner.silent())
    weights = learner.weights()
    regrets = learner.ledger.regret
    for row in _by_interest(experts, weights, silent):
        own = (*labels, experts[row])
        samples: list[Sample] = [(metrics.WEIGHT, own, weights[row]), (metrics.EXPERT_REGRET, own, regrets[row])]
        yield [*samples, (metrics.SILENT, own, 1)] if experts[row] in silent else samples


def _by_interest(experts: Sequence[str], weights: Sequence[float], silent: frozenset[str]) -> Iterator[int]:
    """The heaviest rows that speak and the heaviest that are silent, by turns."""
    rows = sorted(range(len(experts)), key=list(weights).__getitem__, reverse=True)
    speaking = (row for row in rows if experts[row] not in silent)
    quiet = (row for row in rows if experts[row] in silent) if silent else ()
    return (row for turn in zip_longest(speaking, quiet) for row in turn if row is not None)
