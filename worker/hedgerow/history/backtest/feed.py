"""Running the worker's engine over a history."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine import TROUBLES, Engine, LearnerReport, PredictionList, Round
from hedgerow.engine.policy import Plans
from hedgerow.events.targets import spell
from hedgerow.history.backtest.feeder import EXAMPLES, Batch, DerivedRound, Feeder, HistoryNames
from hedgerow.history.backtest.run import Refreshed, Run
from hedgerow.history.backtest.scores import score_unkept
from hedgerow.history.events import chunk_spans, label, order_of, outcome_lag_ms, with_periods_ended
from hedgerow.history.keeping import Unkept, find_unkept, keeping_least
from hedgerow.history.read.arrays import Ints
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
    feeder = _feeder(history, Engine(keeping_least(plans, history.outcomes), PredictionList()))
    if weights:
        rounds = len(history.rounds.target)
        starts = history.advice.start[history.advice.round.searchsorted(np.arange(rounds + 1))]
        feeder.recorder.keep_weights(history.experts, _for_a_vec(starts))
    trail = _feed(feeder, history, checkpoints, advance, only)
    run = _gather(feeder, history, plans, feeder.engine.state.reports(), trail)
    run.unkept = find_unkept(history, run.releases, plans)
    if run.rejected and not run.taken.any():
        raise HistoryError("\n".join(["no forecast could be used.", *run.warnings()]))
    run.part_troubles = list(_part_troubles(feeder.engine))[:EXAMPLES]
    if only is None:
        score_unkept(history, run)
    return run


def find_derived_rounds(history: History, plans: Plans) -> list[DerivedRound]:
    """The rounds that totals and periods make of a history, each as it was last predicted."""
    feeder = _feeder(history, Engine(plans, PredictionList()))
    _feed(feeder, history, 0, int, None)
    return list(feeder.recorder.derived.values())


def carry_on(engine: Engine, history: History, only: NDArray[np.bool_], open_rounds: Mapping[int, Round]) -> Run:
    """Give some of a history's events to an engine that may have had others. The run has no reports.

    `open_rounds` has, by position, the history's rounds that are open already. Those that stay open are in the run.
    """
    feeder = _feeder(history, engine)
    feeder.recorder.adds_derived = True
    for position, round_ in open_rounds.items():
        feeder.recorder.newest[round_.stream, round_.target] = position
    _feed(feeder, history, 0, int, only)
    learners = history.rounds.learner[list(open_rounds)].tolist()
    for (position, round_), learner in zip(open_rounds.items(), learners, strict=True):
        if (view := engine.view(round_.stream)) and view.is_open(round_.label, round_.target):
            feeder.recall(position, learner, round_)
    return _gather(feeder, history, engine.plans, [], [])


def _feeder(history: History, engine: Engine) -> Feeder:
    plans = engine.plans
    feeder = Feeder(engine, _names(history, plans), len(history.rounds.target), _coverages(plans), _thresholds(plans))
    for learner, (stream, horizon) in enumerate(history.learners):
        if plans.recipes is not None and plans.recipes.recipe_of(stream) is not None:
            span = history.rounds_of(learner)
            for row, target in enumerate(history.rounds.target[span].tolist(), span.start):
                feeder.recorder.derived_rows[stream, horizon or "", target] = row
    return feeder


def _part_troubles(engine: Engine) -> Iterator[str]:
    for name in engine.state.stream_names() if engine.plans.derivations else ():
        view = engine.view(name)
        if view is not None and not view.horizons() and (missing := view.missing_parts()):
            parts = ", ".join(map(quote, missing[:EXAMPLES]))
            yield f"{quote(name)} was never predicted, since each of its rounds lacks some forecast of {parts}."
    for trouble, name in engine.tally.troubles:
        if trouble in ("late_part", "unfit_part"):
            event, cause = TROUBLES[trouble]
            yield f"In the stream {quote(name)}, {event}: {cause}."


def _coverages(plans: Plans) -> list[float]:
    return sorted({coverage for plan in plans.all for coverage in plan.policy.intervals})


def _thresholds(plans: Plans) -> list[str]:
    return sorted({threshold for plan in plans.all for threshold in plan.thresholds}, key=float)


def _names(history: History, plans: Plans) -> HistoryNames:
    return HistoryNames(
        streams=history.streams,
        experts=history.experts,
        components=list(history.components),
        labels=[label(horizon) for _, horizon in history.learners],
        stream_of=history.stream_of.tolist(),
        timed=history.timed,
        dates=history.dates,
        are_dated=history.outcomes.are_dated,
        lags_ms=[outcome_lag_ms(history.lag, plans.match(name)) for name in history.streams],
    )


def _feed(
    feeder: Feeder, history: History, checkpoints: int, advance: Callable[[int], object], only: NDArray[np.bool_] | None
) -> list[LearnerReport]:
    """Returns the learners that had changed at each checkpoint."""
    if history.from_parts is not None:
        is_sent = np.append(~history.from_parts, np.ones(len(history.outcomes.target), bool))
        only = is_sent if only is None else only & is_sent
    order, stamps = order_of(with_periods_ended(history, feeder.engine.plans), only)
    trail = []
    for first, end in pairwise([0, *_checkpoints(history, order, checkpoints), len(order)]):
        for span in chunk_spans(history, first, end):
            feeder.feed(_batch(history, order[span], stamps[span]))
            if not checkpoints:
                feeder.engine.state.take_changes()
            advance(span.stop - span.start)
        trail += feeder.engine.state.take_changed_reports()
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
    entries, sizes = spans(history.advice.start, advice)
    integers: dict[str, NDArray[Any]] = {
        "stamps": stamps,
        "is_advice": is_advice,
        "learners": history.rounds.learner[rounds],
        "rounds": rounds,
        "targets": history.rounds.target[rounds],
        "first_entries": history.advice.start[advice],
        "sizes": sizes,
        "experts": history.advice.expert.take(entries),
        "releases": outcomes,
        "is_revision": history.outcomes.is_revision[outcomes],
        "outcome_streams": history.outcomes.stream[outcomes],
        "outcome_targets": history.outcomes.target[outcomes],
    }
    arrays = {name: _for_a_vec(array) for name, array in integers.items()}
    arrays["forecasts"] = history.advice.forecast.take(entries, axis=0).ravel()
    arrays["outcomes"] = history.outcomes.value[outcomes]
    return Batch(arrays)


def _gather(
    feeder: Feeder, history: History, plans: Plans, reports: list[LearnerReport], trail: list[LearnerReport]
) -> Run:
    coverages = _coverages(plans)
    thresholds = _thresholds(plans)
    recorder = feeder.recorder
    rounds = len(history.rounds.target)
    values = np.asarray(recorder.values).reshape(-1, recorder.width)
    ends = np.asarray(recorder.ends).reshape(len(values), len(coverages), 2)
    chances = np.asarray(recorder.chances).reshape(len(values), len(thresholds))
    taken = np.ones(len(history.advice.expert), bool)
    taken[feeder.untaken] = False
    releases = history.outcomes
    outcomes = history.rounds.outcome.copy()
    if feeder.refused:
        releases = releases.take(np.delete(np.arange(len(releases.target)), feeder.refused))
        outcomes = releases.last_values(history.streams_of_rounds(), history.rounds.target)
    for (stream, _, target), row in recorder.derived_rows.items():
        if row < rounds and np.isnan(outcomes[row]):
            outcomes[row] = recorder.derived_outcomes.get((stream, target), np.nan)
    for learner, targets in feeder.unscored.items():
        span = history.rounds_of(learner)
        outcomes[span][np.isin(history.rounds.target[span], targets)] = np.nan
    if history.kind == "classes":
        # A class that no forecast named has probability 0, and the engine drops a round whose outcome it is.
        unnamed = np.isnan(values)
        outcomes[unnamed[np.arange(rounds), np.nan_to_num(outcomes).astype(np.int64)]] = np.nan
        values = np.where(unnamed & ~unnamed.all(axis=1, keepdims=True), 0, values)

    positions = {key: position for position, key in enumerate(history.learners)}
    further = slice(rounds, rounds + len(recorder.refreshed))
    refreshed = Refreshed(
        rounds=np.array(recorder.refreshed, np.int64),
        earlier=recorder.earlier,
        horizons=np.array(recorder.refreshed_at, object),
        values=values[further],
        bounds={coverage: ends[further, i] for i, coverage in enumerate(coverages)},
        chances={threshold: chances[further, i] for i, threshold in enumerate(thresholds)},
        learners=[one for one in reports if (one.stream, one.horizon) not in positions],
        parts={row - rounds: parts for row, parts in recorder.parts.items() if row >= rounds},
    )
    advised = [one for one in reports if (one.stream, one.horizon) in positions]
    noted = [one for one in trail if one.rounds and (one.stream, one.horizon) in positions]
    return Run(
        plans,
        values=values[:rounds],
        bounds={coverage: ends[:rounds, i] for i, coverage in enumerate(coverages)},
        chances={threshold: chances[:rounds, i] for i, threshold in enumerate(thresholds)},
        parts={row: parts for row, parts in recorder.parts.items() if row < rounds},
        refreshed=refreshed,
        taken=taken,
        outcomes=outcomes,
        releases=releases,
        unkept=Unkept(np.zeros(len(releases.target), bool)),
        unmatched=feeder.unmatched,
        weights=np.asarray(recorder.weights),
        weighted=np.asarray(recorder.weighted),
        bias=np.asarray(recorder.bias),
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


def _for_a_vec(integers: NDArray[Any]) -> NDArray[Any]:
    """A vec copies an array at one go only if its type is spelled `long long`."""
    return integers.astype(np.longlong)
