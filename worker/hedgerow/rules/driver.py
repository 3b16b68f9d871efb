"""Runs a tape of predictions and updates through a rule, in one compiled call, and keeps the regret ledger.

A step on the tape is `[kind, learner, width, argument, memo_at]`, then `width` doubles for each of the learner's
experts, NaN where it sleeps. The argument is the draw or the outcome.

Predicting appends `[experts used, bias, a weight for each expert, memo]` to the results. A memo is
`[the learner's rounds, the prediction, the intervals, the rule's memo]`. An update finds its memo in the results at
`memo_at`, or right after its forecasts where that is -1.
"""

import math
from collections.abc import Callable
from typing import Final

import numba
import numpy as np

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Indices, Learner, Round, Tuning, kernel
from hedgerow.rules.losses import BRIER, LOG, loss

PREDICT: Final = 0
LEARN: Final = 1
STEP_HEAD: Final = 5
SCORE_ONLY: Final = -1.0  # In place of a memo's rounds: another rule made this prediction.

Predict = Callable[[Tuning, Learner, Round], float]
Learn = Callable[[Tuning, Learner, Round, float], float]


@kernel
def _learner(states: Floats, start: int, scalars: int) -> Learner:
    ledger = states[start : start + int(states[start + at.SCALARS])]
    count, columns, first = int(ledger[at.EXPERTS]), int(ledger[at.COLUMNS]), start + len(ledger)
    experts = states[first : first + count * columns].reshape((count, columns))
    return Learner(ledger, ledger[len(ledger) - scalars :], experts)


@kernel
def _round(tuning: Tuning, advice: Floats, width: int, memo: Floats, draw: float) -> Round:
    count = len(advice) // width
    awake, forecasts, n = np.empty(count, np.int64), np.empty((count, width)), 0
    for k in range(count):
        if not math.isnan(advice[k * width]):
            awake[n] = k
            for component in range(width):
                forecasts[n, component] = min(max(advice[k * width + component], tuning.low), tuning.high)
            n += 1
    rule_memo = memo[1 + width + 2 * len(tuning.coverages) :]
    return Round(awake[:n], forecasts[:n], np.empty(n), memo[1 : 1 + width], rule_memo, draw)


@kernel
def _write_weights(round_: Round, result: Floats) -> None:
    result[0] = 0
    result[2:] = math.nan
    for i in range(len(round_.awake)):
        result[2 + round_.awake[i]] = round_.weights[i]
        result[0] += not math.isnan(round_.weights[i])


@kernel
def _score(tuning: Tuning, learner: Learner, round_: Round, outcome: float, rounds_before: float) -> None:
    ledger, count, width = learner.ledger, len(round_.awake), len(round_.prediction)
    if rounds_before != ledger[at.ROUNDS] or count < len(learner.experts):
        ledger[at.TEXTBOOK] = 0
    ledger[at.ROUNDS] += 1
    ours, average = loss(tuning, round_.prediction, outcome), np.zeros(width)
    for i in range(count):
        k, theirs = round_.awake[i], loss(tuning, round_.forecasts[i], outcome)
        learner.experts[k, at.AWAKE_ROUNDS] += 1
        learner.experts[k, at.EXPERT_LOSS] += theirs
        learner.experts[k, at.REGRET] += ours - theirs
        learner.experts[k, at.RECENT_REGRET] = at.RECENT * learner.experts[k, at.RECENT_REGRET] + ours - theirs
        learner.experts[k, at.LAST_AWAKE] = ledger[at.ROUNDS]
        for component in range(width):
            average[component] += round_.forecasts[i, component] / count
    averages = loss(tuning, average, outcome)
    ledger[at.LOSS] += ours
    ledger[at.AVERAGE_LOSS] += averages
    ledger[at.RECENT_LOSS] = at.RECENT * ledger[at.RECENT_LOSS] + ours
    ledger[at.RECENT_AVERAGE_LOSS] = at.RECENT * ledger[at.RECENT_AVERAGE_LOSS] + averages
    classes = tuning.loss in (LOG, BRIER)
    ledger[at.LAST_PREDICTION] = round_.prediction[int(outcome) if classes else width // 2]
    ledger[at.LAST_OUTCOME] = 1.0 if classes else outcome


@kernel
def _unanimous(learner: Learner, like: Round) -> Round:
    """A round in which every expert is awake and agrees, so that its weights are those of the state alone."""
    count, width = len(learner.experts), len(like.prediction)
    awake, forecasts = np.empty(count, np.int64), np.empty((count, width))
    for k in range(count):
        awake[k] = k
        for component in range(width):
            forecasts[k, component] = like.prediction[component]
    return Round(awake, forecasts, np.empty(count), np.empty(width), np.zeros(len(like.memo)), 0.0)


def _run(
    predict: Predict,
    learn: Learn,
    tuning: Tuning,
    sizes: tuple[int, int, int],
    tape: Floats,
    states: Floats,
    starts: Indices,
    results: Floats,
) -> None:
    scalars, memo_fixed, memo_per_component = sizes
    read = written = 0
    while read < len(tape):
        kind, width, argument, memo_at = tape[read], int(tape[read + 2]), tape[read + 3], int(tape[read + 4])
        learner = _learner(states, starts[int(tape[read + 1])], scalars)
        count, memo_size = len(learner.experts), memo_fixed + memo_per_component * width
        advice = tape[read + STEP_HEAD : read + STEP_HEAD + count * width]
        read += STEP_HEAD + len(advice)
        if kind == PREDICT:
            result = results[written : written + 2 + count]
            memo = results[written + len(result) : written + len(result) + memo_size]
            written += len(result) + memo_size
            round_ = _round(tuning, advice, width, memo, argument)
            memo[0] = learner.ledger[at.ROUNDS]
            result[1] = predict(tuning, learner, round_)
            _write_weights(round_, result)
            continue
        if memo_at < 0:
            memo = tape[read : read + memo_size]
            read += memo_size
        else:
            memo = results[memo_at : memo_at + memo_size]
        round_ = _round(tuning, advice, width, memo, 0.0)
        _score(tuning, learner, round_, argument, memo[0])
        bound = math.nan if memo[0] == SCORE_ONLY else learn(tuning, learner, round_, argument)
        learner.ledger[at.BOUND] = bound if learner.ledger[at.UNBROKEN] else math.nan
        round_ = _unanimous(learner, round_)
        predict(tuning, learner, round_)
        for k in range(count):
            learner.experts[k, at.WEIGHT] = round_.weights[k]


# The rule comes in as typed function pointers, so that one cached driver serves them all.
_vector, _matrix, _indices = np.empty(0), np.empty((0, 0)), np.empty(0, np.int64)
_tuning = numba.typeof(Tuning(0, False, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, _vector, _vector))
_views = (
    _tuning,
    numba.typeof(Learner(_vector, _vector, _matrix)),
    numba.typeof(Round(_indices, _matrix, _vector, _vector, _vector, 0.0)),
)
_signature = numba.void(
    numba.types.FunctionType(numba.float64(*_views)),
    numba.types.FunctionType(numba.float64(*_views, numba.float64)),
    _tuning,
    *map(numba.typeof, ((0, 0, 0), _vector, _vector, _indices, _vector)),
)
run: Callable[..., None] = numba.njit(_signature, cache=True, error_model="numpy")(_run)
