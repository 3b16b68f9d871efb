"""Runs a tape of predictions and updates through a rule, in one compiled call, and keeps the regret ledger.

A step on the tape is the integers `[kind, state, width, memo_at]`, the draw or the outcome, and `width` doubles for
each of the learner's experts, NaN where it sleeps. `state` is an index into a list of bytearrays, changed in place.

Predicting appends `[experts used, bias, a weight for each expert, memo]` to the results. A memo is
`[the learner's rounds, the prediction, the intervals, the rule's memo]`. An update finds its memo in the results at
`memo_at`, or right after its forecasts where that is -1.
"""

import math
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final, cast

import numba
import numpy as np

from hedgerow.rules import intervals
from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Indices, Learner, Round, Tuning, inline, kernel
from hedgerow.rules.losses import BRIER, LOG, ZERO_ONE, loss, term
from hedgerow.rules.views import doubles_in, view

PREDICT: Final = 0
LEARN: Final = 1
STEP: Final = struct.Struct("4qd")
STEP_HEAD: Final = STEP.size // 8
SCORE_ONLY: Final = -1.0  # In place of a memo's rounds: another rule made this prediction.

Predict = Callable[[Tuning, Learner, Round], float]
Learn = Callable[[Tuning, Learner, Round, float], float]


def room_size(tape_size: int, results_size: int) -> int:
    """Enough doubles for any step's round: indices, weights, scratch and forecasts, then a spare memo."""
    return 5 * tape_size + results_size


@inline
def _learner(state: Floats, scalars: int) -> Learner:
    end, shape = int(state[at.SCALARS]), (int(state[at.EXPERTS]), int(state[at.COLUMNS]))
    return Learner(view(state, 0, end), view(state, end - scalars, scalars), view(state, end, shape))


@inline
def _round(tuning: Tuning, room: Floats, rows: Indices, shape: tuple[int, int], memo: Floats, draw: float) -> Round:
    """Lay a round out in the room, which `rows` shows as integers."""
    count, width = shape
    own = 1 + width + intervals.memo_size(len(tuning.coverages))
    forecasts, weights, scratch = view(room, 3 * count, shape), view(room, count, count), view(room, 2 * count, count)
    prediction, rule_memo = view(memo, 1, width), view(memo, own, len(memo) - own)
    return Round(view(rows, 0, count), forecasts, weights, prediction, rule_memo, draw, scratch)


@inline
def _count_awake(advice: Floats) -> int:
    count = 0
    for k in range(len(advice)):
        count += not math.isnan(advice[k, 0])
    return count


@inline
def _take_advice(tuning: Tuning, advice: Floats, round_: Round) -> None:
    i = 0
    for k in range(len(advice)):
        if not math.isnan(advice[k, 0]):
            round_.awake[i] = k
            for component in range(advice.shape[1]):
                round_.forecasts[i, component] = min(max(advice[k, component], tuning.low), tuning.high)
            i += 1


@inline
def _uncross(quantiles: Floats) -> None:
    """Sorting never raises the pinball loss. The quantiles are nearly always in order, which suits insertion."""
    for end in range(1, len(quantiles)):
        i = end
        while i > 0 and quantiles[i - 1] > quantiles[i]:
            quantiles[i - 1], quantiles[i] = quantiles[i], quantiles[i - 1]
            i -= 1


@inline
def _write_weights(round_: Round, result: Floats) -> None:
    used = 0
    for k in range(2, len(result)):
        result[k] = math.nan
    for i in range(len(round_.awake)):
        result[2 + round_.awake[i]] = round_.weights[i]
        used += not math.isnan(round_.weights[i])
    result[0] = used


@inline
def _score(tuning: Tuning, learner: Learner, round_: Round, outcome: float, rounds_before: float) -> None:
    ledger, experts, count, width = learner.ledger, learner.experts, len(round_.awake), len(round_.prediction)
    if rounds_before != ledger[at.ROUNDS] or count < len(experts):
        ledger[at.TEXTBOOK] = 0
    ledger[at.ROUNDS] += 1
    ours, averages = loss(tuning, round_.prediction, outcome), _average_loss(tuning, round_, outcome)
    for i in range(count):
        k, theirs = round_.awake[i], loss(tuning, round_.forecasts[i], outcome)
        experts[k, at.AWAKE_ROUNDS] += 1
        experts[k, at.EXPERT_LOSS] += theirs
        experts[k, at.REGRET] += ours - theirs
        experts[k, at.RECENT_REGRET] = at.RECENT * experts[k, at.RECENT_REGRET] + ours - theirs
        experts[k, at.LAST_AWAKE] = ledger[at.ROUNDS]
    ledger[at.LOSS] += ours
    ledger[at.AVERAGE_LOSS] += averages
    ledger[at.RECENT_LOSS] = at.RECENT * ledger[at.RECENT_LOSS] + ours
    ledger[at.RECENT_AVERAGE_LOSS] = at.RECENT * ledger[at.RECENT_AVERAGE_LOSS] + averages
    classes = tuning.loss in (LOG, BRIER)
    ledger[at.LAST_PREDICTION] = round_.prediction[int(outcome) if classes else width // 2]
    ledger[at.LAST_OUTCOME] = 1.0 if classes else outcome


@inline
def _average_loss(tuning: Tuning, round_: Round, outcome: float) -> float:
    total = 0.0
    for component in range(len(round_.prediction)):
        summed = 0.0
        for i in range(len(round_.awake)):
            forecast = round_.forecasts[i, component]
            summed += 2.0 * (forecast > 0) - 1 if tuning.loss == ZERO_ONE else forecast  # Votes average to a majority.
        average = min(max(summed / len(round_.awake), tuning.low), tuning.high)  # Rounding could leave the range.
        total += term(tuning, average, component, outcome)
    return total


@inline
def _agree(round_: Round, memo: Floats, forecast: Floats) -> None:
    """Make a round in which every expert is awake and agrees, so that its weights are those of the state alone."""
    for k in range(len(round_.awake)):
        round_.awake[k] = k
        for component in range(len(forecast)):
            round_.forecasts[k, component] = forecast[component]
    for i in range(len(memo)):
        memo[i] = 0


def _run(
    predict: Predict,
    learn: Learn,
    tuning: Tuning,
    sizes: tuple[int, int, int],
    tape: Floats,
    heads: Indices,
    states: int,  # The list's `id`.
    results: Floats,
    room: Floats,
    rows: Indices,
) -> None:
    scalars, memo_fixed, memo_per_component = sizes
    levels, coverages = view(tuning.levels, 0, len(tuning.levels)), view(tuning.coverages, 0, len(tuning.coverages))
    tuning = Tuning(*tuning[:-2], levels, coverages)
    read = written = 0
    while read < len(tape):
        kind, width, memo_at, argument = heads[read], heads[read + 2], heads[read + 3], tape[read + 4]
        learner = _learner(doubles_in(states, heads[read + 1]), scalars)
        ledger, count, memo_size = learner.ledger, len(learner.experts), memo_fixed + memo_per_component * width
        advice = view(tape, read + STEP_HEAD, (count, width))
        read += STEP_HEAD + count * width
        if kind == PREDICT:
            memo = view(results, written + 2 + count, memo_size)
        elif memo_at >= 0:
            memo = view(results, memo_at, memo_size)
        else:
            memo = view(tape, read, memo_size)
            read += memo_size
        round_ = _round(tuning, room, rows, (_count_awake(advice), width), memo, argument if kind == PREDICT else 0.0)
        _take_advice(tuning, advice, round_)
        bounds = view(memo, 1 + width, intervals.memo_size(len(coverages)))

        if kind == PREDICT:
            memo[0] = ledger[at.ROUNDS]
            results[written + 1] = predict(tuning, learner, round_)
            _write_weights(round_, view(results, written, 2 + count))
            written += 2 + count + memo_size
            if len(levels) > 1:
                _uncross(round_.prediction)
            if len(coverages):
                intervals.predict(tuning, ledger, round_, bounds)
            continue

        _score(tuning, learner, round_, argument, memo[0])
        if memo[0] == SCORE_ONLY:
            ledger[at.UNBROKEN] = 0
        else:
            ledger[at.BOUND] = learn(tuning, learner, round_, argument)
            if len(coverages):
                intervals.learn(tuning, ledger, memo[1], bounds, argument, ledger[at.ROUNDS] - 1 - memo[0])
        if not ledger[at.UNBROKEN]:
            ledger[at.BOUND] = math.nan
        spare = view(room, count * (3 + width), memo_size)
        unanimous = _round(tuning, room, rows, (count, width), spare, 0.0)
        _agree(unanimous, spare, round_.prediction)
        predict(tuning, learner, unanimous)
        for k in range(count):
            learner.experts[k, at.WEIGHT] = unanimous.weights[k]


# The rule comes in as typed function pointers, so that one cached driver serves them all.
_vector, _matrix, _indices = np.empty(0), np.empty((0, 0)), np.empty(0, np.int64)
_tuning = numba.typeof(Tuning(0, False, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, _vector, _vector))
_views = (
    _tuning,
    numba.typeof(Learner(_vector, _vector, _matrix)),
    numba.typeof(Round(_indices, _matrix, _vector, _vector, _vector, 0.0, _vector)),
)
_predicts, _learns = numba.float64(*_views), numba.float64(*_views, numba.float64)
_signature = numba.void(
    numba.types.FunctionType(_predicts),
    numba.types.FunctionType(_learns),
    _tuning,
    *map(numba.typeof, ((0, 0, 0), _vector, _indices, 0, _vector, _vector, _indices)),
)


@cache
def bind(predict: Predict, learn: Learn) -> Callable[..., None]:
    """The driver for one rule. Resolving types and addresses here, once, saves nearly all the cost of a call."""
    return partial(_compiled(), _pointer(predict, _predicts), _pointer(learn, _learns))


@cache
def _compiled() -> Any:
    return cast(Any, kernel(_run)).compile(_signature)


def _pointer(function: Any, signature: Any) -> Any:
    return numba.types.CompileResultWAP(function.get_compile_result(signature))
