"""What is plausible: which forecasts to set aside, which outcomes to believe, and where a prediction may lie."""

import math
from typing import Final

from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Floats, Learner, Round, inline

ABSURD: Final = 20.0  # In yardsticks from the centre.
MEMORY: Final = 100
SETTLED: Final = 5  # The outcomes that it takes to know the scale.
JUMP: Final = 3.5  # The fourth absurd outcome in a row is believed.

# Verdicts on an outcome.
FALSE, ORDINARY, NEW_LEVEL = range(3)


@inline
def survey(learner: Learner, round_: Round) -> None:
    """Note the centre of the advice, and the reach beyond which a number is absurd."""
    state, places, count = learner.state, round_.scratch, len(round_.awake)
    for i in range(count):
        places[i] = _place(round_, i)
    yardstick = math.sqrt(state[at.MEDIAN_ERROR])
    settled = state[at.BELIEVED] >= SETTLED and yardstick > 0
    if count == 2:
        # Two cannot outvote each other, so the last outcome decides.
        low, high, last = min(places[0], places[1]), max(places[0], places[1]), state[at.LAST]
        centre = low if abs(low - last) <= abs(high - last) else high
        yardstick = max(yardstick, abs(centre - last) if state[at.BELIEVED] else max(abs(low), abs(high)))
    else:
        centre = _median(places)
        yardstick = _widen_to_deviation(places, centre, yardstick)
    if not settled:
        yardstick = max(yardstick, 5 * abs(centre))
    round_.memo[at.CENTRE], round_.memo[at.REACH] = centre, ABSURD * yardstick if yardstick > 0 else 1e300


@inline
def admit(round_: Round, suspect: float) -> None:
    """Give each expert, as its weight, a credit of at most 1, or NaN to set it aside.

    From `suspect` yardsticks on, credit falls with the cube of the distance.
    """
    centre, reach = round_.memo[at.CENTRE], round_.memo[at.REACH]
    near = reach * (suspect / ABSURD)
    for i in range(len(round_.awake)):
        distance = abs(_place(round_, i) - centre)
        if distance <= near:
            round_.weights[i] = 1.0
        else:
            round_.weights[i] = (near / distance) ** 3 if distance <= reach else math.nan


@inline
def judge(learner: Learner, round_: Round, outcome: float) -> int:
    """Learn the scale and the span from an outcome, as far as it is believed."""
    state, centre, scale = learner.state, round_.memo[at.CENTRE], math.sqrt(learner.state[at.MEDIAN_ERROR])
    reach, nearest, least = max(round_.memo[at.REACH], ABSURD * scale), math.inf, state[at.LOWEST]
    for i in range(len(round_.awake)):
        nearest = min(nearest, abs(_place(round_, i) - outcome))
        if not math.isnan(round_.weights[i]):
            least = min(least, round_.forecasts[i, 0])
    possible = outcome if least < 0 else max(outcome, 0.0)
    if nearest > reach:
        if abs(possible - centre) <= reach < abs(outcome - possible):
            return FALSE  # A code such as -999, however long it lasts.
        state[at.DOUBT] += 1
        if state[at.DOUBT] < JUMP:
            if state[at.DOUBT] > 1:  # One false reading leaves no trace. If they recur, the scale may be too small.
                state[at.MEDIAN_ERROR] *= 2
            return FALSE
    error = abs(possible - centre)
    verdict = NEW_LEVEL if error > reach else ORDINARY
    if verdict == ORDINARY and state[at.BELIEVED] >= SETTLED and scale > 0:
        error = min(error, ABSURD / 2 * scale)
    _believe(state, possible, error)
    return verdict


@inline
def confine(learner: Learner, round_: Round, value: float) -> float:
    """Clip to the span of the advice used and the believed outcomes."""
    state = learner.state
    least, most = (state[at.LOWEST], state[at.HIGHEST]) if state[at.BELIEVED] else (math.inf, -math.inf)
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            least, most = min(least, round_.forecasts[i, 0]), max(most, round_.forecasts[i, 0])
    return float(min(max(value, least), most))


@inline
def _believe(state: Floats, outcome: float, error: float) -> None:
    state[at.LOWEST] = min(state[at.LOWEST], outcome) if state[at.BELIEVED] else outcome
    state[at.HIGHEST] = max(state[at.HIGHEST], outcome) if state[at.BELIEVED] else outcome
    state[at.LAST] = outcome
    state[at.BELIEVED] += 1
    state[at.DOUBT] = 0.9 * state[at.DOUBT] if state[at.DOUBT] > 1e-3 else 0.0
    state[at.MEDIAN_ERROR] += (error**2 - state[at.MEDIAN_ERROR]) / min(state[at.BELIEVED], MEMORY)


@inline
def _place(round_: Round, i: int) -> float:
    """A forecast as one number: itself, or the mean of its quantiles."""
    width, total = len(round_.prediction), round_.forecasts[i, 0]
    for component in range(1, width):
        total += round_.forecasts[i, component]
    return float(total if width == 1 else total / width)


@inline
def _widen_to_deviation(places: Floats, centre: float, yardstick: float) -> float:
    """The larger of the yardstick and the median deviation, which seldom needs finding."""
    beyond = 0
    for i in range(len(places)):
        places[i] = abs(places[i] - centre)
        beyond += places[i] > yardstick
    return max(yardstick, _median(places)) if 2 * beyond >= len(places) else yardstick


@inline
def _median(values: Floats) -> float:
    """Hoare's selection, in place: `np.median` allocates."""
    middle, first, last = len(values) // 2, 0, len(values) - 1
    while first < last:
        pivot, i, j = values[middle], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        first, last = i if j < middle else first, j if middle < i else last
    below = values[middle] if len(values) % 2 else -math.inf
    for i in range(middle):
        below = max(below, values[i])
    return float(below + values[middle]) / 2
