"""The series of the chosen streams. They are read at each scrape, so they are never stale."""

import time
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from hedgerow.config import MetricsConfig
from hedgerow.engine.stream import Stream
from hedgerow.monitoring import catalogue as metrics
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.choice import Chosen
from hedgerow.monitoring.reading import Reading, waiting_since_ms
from hedgerow.monitoring.room import cost
from hedgerow.monitoring.survey import Engines, Survey
from hedgerow.rules import ledger as at

STREAM_BYTES = 7000  # Of a scrape, for each stream that the settings allow. Streams leave to others what they spare.
LEAST_STREAMS = 100
PINNED_SHARES = 20  # A pinned stream has this many times the room of another.
LEARNER_BYTES = 7000  # A stream shows fewer horizons, rather than give each less than this.


def detail(engines: Engines, survey: Survey | None, config: MetricsConfig) -> Iterator[Sample]:
    room = STREAM_BYTES * max(config.max_streams, len(config.pinned), LEAST_STREAMS)
    streams = [
        Chosen(partition, name, "", pinned=True)
        for name in dict.fromkeys(config.pinned)
        for partition, engine in engines.items()
        if name in engine.streams
    ]
    shown, hidden = 0, len(streams)
    if survey:
        streams += survey.pinned
        streams += survey.worst[: max(config.max_streams - len(streams), 0)]
        hidden += survey.pinned_streams
    shares = sum(map(_shares, streams))
    for chosen in streams:
        share, shares = room * _shares(chosen) // shares, shares - _shares(chosen)
        if (stream := engines[chosen.partition].streams.get(chosen.stream)) is None:
            hidden -= chosen.pinned  # It has been deleted.
            continue
        samples, size = _stream(stream, chosen.horizon, share)
        if size > room:
            break
        room, shown, hidden = room - size, shown + 1, hidden - chosen.pinned
        yield from samples
    yield metrics.SHOWN, (), shown
    yield metrics.HIDDEN_PINNED, (), hidden


def _shares(chosen: Chosen) -> int:
    return PINNED_SHARES if chosen.pinned else 1


def _stream(stream: Stream, worst_horizon: str, room: int) -> tuple[list[Sample], int]:
    """As many learners as fit, and always the worst one."""
    name, learners = stream.head.stream, stream.learners.copy()
    samples: list[Sample] = [(metrics.OUTCOME_WAIT, (name,), max(time.time() - waiting_since_ms(stream) / 1000, 0.0))]
    size = cost(samples)
    first = [worst_horizon] if worst_horizon in learners else []
    for done, horizon in enumerate(dict.fromkeys([*first, *learners])):
        share = min(max((room - size) // (len(learners) - done), LEARNER_BYTES), room - size)
        more, more_size = _learner(Reading(learners[horizon], stream.plan), (name, horizon), share)
        if done and size + more_size > room:
            break
        samples += more
        size += more_size
    return samples, size


def _learner(reading: Reading, labels: tuple[str, str], room: int) -> tuple[list[Sample], int]:
    """As many experts as fit, and always one."""
    samples = list(_ledger(reading, labels))
    size = cost(samples)
    for done, more in enumerate(_experts(reading, labels)):
        if size + (more_size := cost(more)) > room and done:
            break
        samples += more
        size += more_size
    return samples, size


def _ledger(reading: Reading, labels: tuple[str, str]) -> Iterator[Sample]:
    ledger = reading.ledger
    yield metrics.REGRET, labels, reading.regret
    yield metrics.ROUNDS, labels, reading.rounds
    yield metrics.LOSS, (*labels, "combination", "overall"), ledger[at.LOSS]
    yield metrics.LOSS, (*labels, "combination", "recent"), ledger[at.RECENT_LOSS]
    yield metrics.LOSS, (*labels, "average", "overall"), ledger[at.AVERAGE_LOSS]
    yield metrics.LOSS, (*labels, "average", "recent"), ledger[at.RECENT_AVERAGE_LOSS]
    if reading.bound is not None:
        yield metrics.BOUND, labels, reading.bound
    if reading.rounds:
        yield metrics.LAST_PREDICTION, labels, ledger[at.LAST_PREDICTION]
        yield metrics.LAST_OUTCOME, labels, ledger[at.LAST_OUTCOME]
    for level, held, scored in reading.intervals:
        yield metrics.COVERAGE, (*labels, level), held / scored


def _experts(reading: Reading, labels: tuple[str, str]) -> Iterator[list[Sample]]:
    experts, silent = reading.experts, reading.silent
    weights, regrets = reading.column(at.WEIGHT), reading.column(at.REGRET)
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
