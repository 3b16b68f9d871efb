"""Intervals around any rule's number, by adaptive conformal inference.

Each end lies some multiple of a scale from the centre. The scale is a forecast of the absolute error. Each multiple
rises when its end was missed and falls when it held, which drives the share of misses to the level's on any data.
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Round, Tuning, inline
from hedgerow.rules.views import view

# The scalars that follow the ledger's counts. An error is measured from the centre: the prediction plus the offset.
RECENT_ERROR, USUAL_SPREAD, USUAL_SIZE, USUAL_ERROR, PEAK_ERROR, USUAL_DELAY, OFFSET, LOWEST, POWERS = range(9)
SIGNS: Final = 3
ENDS: Final = POWERS + SIGNS  # Two for each level: how far each multiple has moved from its start.

# The memo, after the (low, high) pairs.
CENTRE, SCALE, SPREAD, LOGARITHMS = range(4)

MEMORY: Final = 500  # In rounds, of what is usual.
RECENT: Final = 5
FIRST_POWER: Final = 0.25
POWER_STEP: Final = 0.01
LEAST_STEP: Final = 0.01
OUTLIER: Final = 8.0  # Times the usual.
FARTHEST: Final = 50.0  # Of an end's move. It keeps the multiple finite.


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
    scored = ledger[at.INTERVALS_SCORED]
    notes[CENTRE], notes[SPREAD] = prediction + state[OFFSET], _spread(round_)
    notes[SCALE] = _scale(state, notes, abs(prediction), scored)
    floor = tuning.low if _may_be_negative(state, round_) else max(tuning.low, 0.0)
    for i in range(levels):
        start = math.asinh(-math.log1p(-tuning.coverages[i]))  # Right for errors with Laplace's distribution.
        low = notes[CENTRE] - notes[SCALE] * math.sinh(start + state[ENDS + 2 * i])
        high = notes[CENTRE] + notes[SCALE] * math.sinh(start + state[ENDS + 2 * i + 1])
        if low > high:
            low = high = (low + high) / 2
        memo[2 * i] = min(max(low, floor), tuning.high)
        memo[2 * i + 1] = min(max(high, floor), tuning.high)
    _nest(tuning.coverages, memo)


@inline
def learn(tuning: Tuning, ledger: Floats, prediction: float, memo: Floats, outcome: float, delay: float) -> None:
    levels = len(tuning.coverages)
    state, notes = _state(ledger, levels), view(memo, 2 * levels, LOGARITHMS + SIGNS)
    ledger[at.INTERVALS_SCORED] += 1
    scored = ledger[at.INTERVALS_SCORED]
    state[LOWEST] = min(state[LOWEST], outcome)
    state[USUAL_DELAY] += (delay - state[USUAL_DELAY]) / min(scored, MEMORY)
    # Late outcomes keep pushing after an end has moved enough, so they push more gently.
    gentleness = 1 / (1 + state[USUAL_DELAY] / 100)
    step = gentleness * max(LEAST_STEP, 0.7 / math.sqrt(scored + 20 + 10 * state[USUAL_DELAY]))
    if delay + 1 >= scored:  # This interval was a guess, made before any outcome was known.
        step = 0.0
    for i in range(levels):
        below, above, tail = outcome < memo[2 * i], outcome > memo[2 * i + 1], (1 - tuning.coverages[i]) / 2
        ledger[at.INTERVALS_HELD + i] += not (below or above)
        _move(state, ENDS + 2 * i, step * (below - tail), outcome == memo[2 * i])
        _move(state, ENDS + 2 * i + 1, step * (above - tail), outcome == memo[2 * i + 1])
    _learn_powers(state, notes, outcome, gentleness * POWER_STEP)
    _learn_usuals(state, notes, prediction, outcome, scored)


@inline
def _state(ledger: Floats, levels: int) -> Floats:
    return view(ledger, at.INTERVALS_HELD + levels, ENDS + 2 * levels)  # type: ignore[no-any-return]


@inline
def _move(state: Floats, end: int, step: float, tie: bool) -> None:
    """An outcome right on an end, as at the edge of the range or in a constant series, is no reason to move it in."""
    if not tie:
        state[end] = min(max(state[end] + step, -FARTHEST), FARTHEST)


@inline
def _may_be_negative(state: Floats, round_: Round) -> bool:
    """Most quantities cannot be, so it takes a negative outcome or forecast to show that this one can."""
    lowest = min(float(state[LOWEST]), round_.prediction[0])
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            lowest = min(lowest, round_.forecasts[i, 0])
    return bool(lowest < 0)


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
def _learn_powers(state: Floats, notes: Floats, outcome: float, step: float) -> None:
    """A step up the likelihood of a Laplace error."""
    if notes[SCALE] > 0:
        excess = min(abs(outcome - notes[CENTRE]) / notes[SCALE], OUTLIER / 2) - 1
        for i in range(SIGNS):
            power = state[POWERS + i] + step * excess * notes[LOGARITHMS + i]
            state[POWERS + i] = min(max(power, -FIRST_POWER), 1.0)


@inline
def _learn_usuals(state: Floats, notes: Floats, prediction: float, outcome: float, scored: float) -> None:
    error = abs(outcome - notes[CENTRE])
    # One huge error may be a false reading. A second one is believed.
    believed = max(_tame(error, state[USUAL_ERROR]), min(error, state[PEAK_ERROR]))
    state[PEAK_ERROR] = max(0.9 * state[PEAK_ERROR], error)
    rate = 1 / min(scored, MEMORY)
    offset = notes[CENTRE] - prediction + math.copysign(believed, outcome - notes[CENTRE])
    state[OFFSET] += (offset - state[OFFSET]) / min(scored + RECENT, MEMORY)
    state[RECENT_ERROR] += (believed - state[RECENT_ERROR]) / min(scored, RECENT)
    state[USUAL_ERROR] += rate * (believed - state[USUAL_ERROR])
    state[USUAL_SPREAD] += rate * (_tame(notes[SPREAD], state[USUAL_SPREAD]) - state[USUAL_SPREAD])
    state[USUAL_SIZE] += rate * (_tame(abs(prediction), state[USUAL_SIZE]) - state[USUAL_SIZE])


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
