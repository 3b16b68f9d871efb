"""Running the worker's engine over a history."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64
from numpy.typing import ArrayLike, NDArray

from hedgerow.engine.plans import Plans
from hedgerow.engine.report import LearnerReport
from hedgerow.events.targets import spell
from hedgerow.history.backtest.feeder import Batch, Feeder, HistoryNames
from hedgerow.history.backtest.revised import score_last_values
from hedgerow.history.backtest.run import Refreshed, Run
from hedgerow.history.events import chunk_spans, label, order_of
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.model import History, spans
from hedgerow.history.read.options import HistoryError, quote


def run_backtest(
    history: History,
    plans: Plans,
    checkpoints: int = 0,
    advance: Callable[[int], object] = int,
    *,
    weights: bool = False,
    only: NDArray[np.bool_] | None = None,
) -> Run:
    """`checkpoints` is how many times to note the learners along the way. `advance` is told of the events done.

    `weights` keeps those of every round. `only` picks some events, among the advice followed by the outcomes.
    """
    rounds = len(history.rounds.target)
    coverages = sorted({coverage for plan in plans.all for coverage in plan.policy.intervals})
    thresholds = sorted({threshold for plan in plans.all for threshold in plan.thresholds}, key=float)
    feeder = Feeder(plans, _names(history), rounds, coverages, thresholds)
    if weights:
        starts = history.advice.start[history.advice.round.searchsorted(np.arange(rounds + 1))]
        feeder.recorder.keep_weights(history.experts, _integers(starts))
    trail = _feed(feeder, history, checkpoints, advance, only)
    run = _gather(feeder, history, coverages, thresholds, trail)
    if run.rejected and not run.taken.any():
        raise HistoryError("\n".join(["no forecast could be used.", *run.warnings()]))
    if only is None and len(history.revisions.target):
        score_last_values(history, run)
    return run


def _names(history: History) -> HistoryNames:
    return HistoryNames(
        streams=history.streams,
        experts=history.experts,
        components=list(history.components),
        labels=[label(horizon) for _, horizon in history.learners],
        stream_of=history.stream_of.tolist(),
        timed=history.timed,
        dates=history.dates,
        lag_ms=history.lag // 1000,
    )


def _feed(
    feeder: Feeder, history: History, checkpoints: int, advance: Callable[[int], object], only: NDArray[np.bool_] | None
) -> list[LearnerReport]:
    """Returns the learners that had changed at each checkpoint."""
    order, stamps = order_of(history, only)
    trail = []
    for first, end in pairwise([0, *_checkpoints(history, order, checkpoints), len(order)]):
        for span in chunk_spans(history, first, end):
            feeder.feed(_batch(history, order[span], stamps[span]))
            if not checkpoints:
                feeder.engine.take_changes()
            advance(span.stop - span.start)
        trail += feeder.engine.take_changed_reports()
    return trail


def _checkpoints(history: History, order: Ints, count: int) -> list[int]:
    """Places in the order, with about as many outcomes up to each. The last follows them all."""
    if not count:
        return []
    after_outcomes = 1 + np.flatnonzero(order >= len(history.advice.round))
    return sorted(after_outcomes[:: -max(math.ceil(len(after_outcomes) / count), 1)].tolist())


def _batch(history: History, positions: Ints, stamps: Ints) -> Batch:
    is_advice = positions < len(history.advice.round)
    advice = positions[is_advice]
    outcomes = positions[~is_advice] - len(history.advice.round)
    rounds = history.advice.round[advice]
    learners = history.rounds.learner[rounds]
    entries, sizes = spans(history.advice.start, advice)

    def by_event(of_advice: ArrayLike, of_outcomes: ArrayLike) -> Ints:
        merged = np.empty(len(positions), np.int64)
        merged[is_advice] = of_advice
        merged[~is_advice] = of_outcomes
        return merged

    columns: dict[str, NDArray[Any]] = {
        "stamps": stamps,
        "streams": by_event(history.stream_of[learners], history.outcomes.stream[outcomes]),
        "targets": by_event(history.rounds.target[rounds], history.outcomes.target[outcomes]),
        "sizes": by_event(sizes, 0),
        "learners": learners,
        "rounds": rounds,
        "entries": entries,
        "experts": history.advice.expert.take(entries),
    }
    return Batch(
        {name: _integers(column) for name, column in columns.items()},
        vec[float](history.advice.forecast.take(entries, axis=0).ravel()),
        vec[float](history.outcomes.value[outcomes]),
    )


def _gather(
    feeder: Feeder, history: History, coverages: list[float], thresholds: list[str], trail: list[LearnerReport]
) -> Run:
    recorder = feeder.recorder
    rounds = len(history.rounds.target)
    values = _array(recorder.values).reshape(-1, recorder.width)
    ends = _array(recorder.ends).reshape(len(values), len(coverages), 2)
    chances = _array(recorder.chances).reshape(len(values), len(thresholds))
    taken = np.ones(len(history.advice.expert), bool)
    taken[feeder.untaken] = False
    outcomes = history.rounds.outcome.copy()
    for learner, targets in feeder.unscored.items():
        span = history.rounds_of(learner)
        outcomes[span][np.isin(history.rounds.target[span], targets)] = np.nan
    if history.kind == "classes":
        # A class that no forecast named has probability 0, and the engine drops a round whose outcome it is.
        unnamed = np.isnan(values)
        outcomes[unnamed[np.arange(rounds), np.nan_to_num(outcomes).astype(np.int64)]] = np.nan
        values = np.where(unnamed & ~unnamed.all(axis=1, keepdims=True), 0, values)

    positions = {key: position for position, key in enumerate(history.learners)}
    reports = list(feeder.engine.reports())
    further = slice(rounds, rounds + len(recorder.refreshed))
    refreshed = Refreshed(
        rounds=np.array(recorder.refreshed, np.int64),
        horizons=np.array(recorder.refreshed_at, object),
        values=values[further],
        bounds={coverage: ends[further, i] for i, coverage in enumerate(coverages)},
        chances={threshold: chances[further, i] for i, threshold in enumerate(thresholds)},
        learners=[one for one in reports if (one.stream, one.horizon) not in positions],
    )
    advised = [one for one in reports if (one.stream, one.horizon) in positions]
    noted = [one for one in trail if one.rounds and (one.stream, one.horizon) in positions]
    return Run(
        feeder.engine.plans,
        values=values[:rounds],
        bounds={coverage: ends[:rounds, i] for i, coverage in enumerate(coverages)},
        chances={threshold: chances[:rounds, i] for i, threshold in enumerate(thresholds)},
        refreshed=refreshed,
        taken=taken,
        outcomes=outcomes,
        weights=_array(recorder.weights),
        weighted=_array(recorder.weighted),
        bias=_array(recorder.bias),
        set_aside=recorder.set_aside,
        doubted=recorder.doubted,
        learners=sorted(advised, key=lambda one: positions[one.stream, one.horizon]),
        trail=[(positions[one.stream, one.horizon], one) for one in noted],
        rejected=feeder.rejected,
        examples=[
            f"stream {quote(stream)}, target {spell(target, history.timed)}: {message}"
            for stream, target, message in feeder.examples
        ],
        tally=feeder.engine.tally,
    )


def _integers(array: Ints) -> vec[i64]:
    """A vec copies a buffer at one go only if its type is spelled `long long`."""
    return vec[i64](array.astype(np.longlong))


def _array(numbers: "vec[float] | vec[i64]") -> NDArray[Any]:
    """A view, with no copy."""
    return np.asarray(numbers)
