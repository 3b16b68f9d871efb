"""Intervals around any rule's number, by adaptive conformal inference.

Each end lies some multiple of a scale from the prediction. The scale is a forecast of the absolute error. Each multiple
rises when its end was missed and falls when it held, which drives the share of misses to the level's on any data.
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Round, Tuning, inline
from hedgerow.rules.views import view

# The scalars that follow the ledger's counts. The first three are the signs of a large error, averaged.
RECENT_ERROR, USUAL_SPREAD, USUAL_SIZE, USUAL_ERROR, PEAK_ERROR, USUAL_DELAY, POWERS = range(7)
SIGNS: Final = 3
ENDS: Final = POWERS + SIGNS  # Two for each level: how far each multiple has moved from its start.

# The memo, after the (low, high) pairs.
SCALE, SPREAD, LOGARITHMS = range(3)

MEMORY: Final = 500  # In rounds, of what is usual.
RECENT: Final = 5
FIRST_POWER: Final = 0.25
POWER_STEP: Final = 0.01
LEAST_STEP: Final = 0.01
OUTLIER: Final = 8.0  # Times the usual.
FARTHEST: Final = 50.0  # An end that the range keeps from moving must not wind up without limit.


@inline
def size(levels: int) -> int:
    return 1 + 3 * levels + ENDS if levels else 0


@inline
def memo_size(levels: int) -> int:
    return 2 * levels + LOGARITHMS + SIGNS if levels else 0


@inline
def predict(tuning: Tuning, ledger: Floats, round_: Round, memo: Floats) -> None:
    levels, prediction = len(tuning.coverages), round_.prediction[0]
    state, notes = _state(ledger, levels), view(memo, 2 * levels, LOGARITHMS + SIGNS)
    notes[SPREAD] = _spread(round_)
    notes[SCALE] = _scale(state, notes, abs(prediction), ledger[at.INTERVALS_SCORED])
    for i in range(levels):
        start = math.asinh(-math.log1p(-tuning.coverages[i]))  # Right for errors with Laplace's distribution.
        low = prediction - notes[SCALE] * math.sinh(start + state[ENDS + 2 * i])
        high = prediction + notes[SCALE] * math.sinh(start + state[ENDS + 2 * i + 1])
        if low > high:
            low = high = (low + high) / 2
        memo[2 * i] = min(max(low, tuning.low), tuning.high)
        memo[2 * i + 1] = min(max(high, tuning.low), tuning.high)
    _nest(tuning.coverages, memo)


@inline
def learn(tuning: Tuning, ledger: Floats, prediction: float, memo: Floats, outcome: float, delay: float) -> None:
    levels = len(tuning.coverages)
    state, notes = _state(ledger, levels), view(memo, 2 * levels, LOGARITHMS + SIGNS)
    ledger[at.INTERVALS_SCORED] += 1
    scored = ledger[at.INTERVALS_SCORED]
    state[USUAL_DELAY] += (delay - state[USUAL_DELAY]) / min(scored, MEMORY)
    # Late outcomes keep pushing after an end has moved enough, so they push more gently.
    step = max(LEAST_STEP, 4 / (scored + 20 + 10 * state[USUAL_DELAY])) / (1 + state[USUAL_DELAY] / 100)
    for i in range(levels):
        below, above, tail = outcome < memo[2 * i], outcome > memo[2 * i + 1], (1 - tuning.coverages[i]) / 2
        ledger[at.INTERVALS_HELD + i] += not (below or above)
        _move(state, ENDS + 2 * i, step * (below - tail), memo[2 * i] >= prediction == outcome)
        _move(state, ENDS + 2 * i + 1, step * (above - tail), memo[2 * i + 1] <= prediction == outcome)
    _learn_scale(state, notes, abs(prediction), abs(outcome - prediction), scored)


@inline
def _state(ledger: Floats, levels: int) -> Floats:
    return view(ledger, at.INTERVALS_HELD + levels, ENDS + 2 * levels)  # type: ignore[no-any-return]


@inline
def _move(state: Floats, end: int, step: float, exact: bool) -> None:
    """An exact prediction is held by an interval of no width, which is no reason to narrow later ones."""
    if step > 0 or not exact:
        state[end] = min(max(state[end] + step, -FARTHEST), FARTHEST)


@inline
def _spread(round_: Round) -> float:
    total, count = 0.0, 0
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            total += abs(round_.forecasts[i, 0] - round_.prediction[0])
            count += 1
    return total / count


@inline
def _scale(state: Floats, notes: Floats, size: float, scored: float) -> float:
    """The usual error, times a learned power of each sign: the recent error, the experts' spread, and the size."""
    if not scored:
        return 2 * max(float(notes[SPREAD]), size / 20)
    notes[LOGARITHMS] = _surprise(state[RECENT_ERROR], state[USUAL_ERROR])
    notes[LOGARITHMS + 1] = _surprise(notes[SPREAD], state[USUAL_SPREAD])
    notes[LOGARITHMS + 2] = _surprise(size, state[USUAL_SIZE])
    exponent = 0.0
    for i in range(SIGNS):
        exponent += (FIRST_POWER + state[POWERS + i]) * notes[LOGARITHMS + i]
    return float(state[USUAL_ERROR]) * math.exp(exponent) * (1 + 2 / scored)  # A few errors may all be lucky.


@inline
def _surprise(value: float, usual: float) -> float:
    return math.log((1 + 2 * min(value / usual, OUTLIER)) / 3) if usual > 0 else 0.0


@inline
def _learn_scale(state: Floats, notes: Floats, size: float, error: float, scored: float) -> None:
    if notes[SCALE] > 0:
        excess = min(error / notes[SCALE], OUTLIER / 2) - 1
        for i in range(SIGNS):
            power = state[POWERS + i] + POWER_STEP * excess * notes[LOGARITHMS + i]
            state[POWERS + i] = min(max(power, -FIRST_POWER), 1.0)
    # One huge error may be a false reading. A second one is believed.
    believed = max(_tame(error, state[USUAL_ERROR]), min(error, state[PEAK_ERROR]))
    state[PEAK_ERROR] = max(0.9 * state[PEAK_ERROR], error)
    rate = 1 / min(scored, MEMORY)
    state[RECENT_ERROR] += (believed - state[RECENT_ERROR]) / min(scored, RECENT)
    state[USUAL_ERROR] += rate * (believed - state[USUAL_ERROR])
    state[USUAL_SPREAD] += rate * (_tame(notes[SPREAD], state[USUAL_SPREAD]) - state[USUAL_SPREAD])
    state[USUAL_SIZE] += rate * (_tame(size, state[USUAL_SIZE]) - state[USUAL_SIZE])


@inline
def _tame(value: float, usual: float) -> float:
    return min(value, OUTLIER * usual) if usual > 0 else value


@inline
def _nest(coverages: Floats, memo: Floats) -> None:
    """Widen each interval to hold those of lower levels. The levels come in any order."""
    for outer in range(len(coverages)):
        for inner in range(len(coverages)):
            if coverages[inner] < coverages[outer]:
                memo[2 * outer] = min(memo[2 * outer], memo[2 * inner])
                memo[2 * outer + 1] = max(memo[2 * outer + 1], memo[2 * inner + 1])
