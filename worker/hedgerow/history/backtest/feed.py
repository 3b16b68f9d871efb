"""Running the worker's engine over a history, event by event."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.events.types import Advice, RejectedError
from hedgerow.history.backtest.revised import score_last_values
from hedgerow.history.backtest.run import Collector, Run
from hedgerow.history.events import Chunk, Timeline, sift
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.model import History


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

    `weights` keeps those of every round. `only` picks some events, as for a `Timeline`.
    """
    collector = Collector(history, plans, weights)
    moments = _moments(history, checkpoints)
    # Advice here precedes its target, so only an early deadline needs the engine to know that targets are times.
    raw_targets = all(plan.deadline_ms >= 0 for plan in plans.all)
    _run_events(Engine(plans), Timeline(history, raw_targets, only), collector, moments, advance)
    run = collector.close()
    if only is None and len(history.revisions.target):
        score_last_values(history, run)
    return run


def _moments(history: History, checkpoints: int) -> Ints:
    """The times just after which learners are noted, with about as many outcomes up to each. The last ends them all."""
    times = history.outcomes.time
    if not (checkpoints and len(times)):
        return times[:0]
    return np.unique(np.sort(times)[:: -math.ceil(len(times) / checkpoints)])


def _run_events(
    engine: Engine, timeline: Timeline, collector: Collector, moments: Ints, advance: Callable[[int], object]
) -> None:
    for period in timeline.periods(moments):
        for chunk in period:
            _feed(engine, chunk, collector)
            collector.keep(engine.take_predictions())
            if not len(moments):
                engine.take_changes()
            advance(len(chunk.events))
        for report in engine.take_changed_reports():
            collector.note(report)
    engine.finish()
    collector.keep(engine.take_predictions())
    collector.absorb(engine)


def _feed(engine: Engine, chunk: Chunk, collector: Collector) -> None:
    advise, settle, dropped = engine.advise, engine.settle, engine.tally.dropped
    for position, stamp, event in zip(chunk.positions.tolist(), chunk.stamps, chunk.events, strict=True):
        if isinstance(event, Advice):
            try:
                advise(event, stamp)
            except RejectedError:
                _salvage(engine, event, stamp, position, collector)
        else:
            if "round" in dropped:
                collector.spare_dropped(engine, event, position)
            try:
                settle(event, stamp)
            except RejectedError as error:
                collector.reject(event, position, error)


def _salvage(engine: Engine, advice: Advice, stamp: int, position: int, collector: Collector) -> None:
    for part in sift(advice, engine.plans.match(advice.stream).shape):
        try:
            engine.advise(part, stamp)
        except RejectedError as error:
            collector.reject(part, position, error)
