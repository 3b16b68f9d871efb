"""The bound that docs/accuracy.md proves of the guard.

It is made of single rounds' ranges of losses, lags and counts. It reads no regret, debt or potential, so a guard that
fails takes the regret past it. No prediction depends on it.
"""

import math
from typing import Final

from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Floats, Tuning, inline
from hedgerow.rules.losses import loss, slope

PRECISION: Final = 1e-15  # What each expert may add to the relative error of a weighted mean.
TINY: Final = 1e-300  # Stands in for what has underflowed.


@inline
def on_debt(state: Floats, allowance: float, lag: float, screened: bool) -> float:
    """The most that a debt which this round raised can be. `screened` says that one is to a set-aside expert."""
    by_count = (1 + screened) * allowance + lag * float(state[at.LARGEST])
    if by_count <= 2 * allowance:  # As is usual, and it saves a logarithm.
        return by_count
    return min(by_count, 2 * allowance + math.sqrt((state[at.SQUARES] + TINY) * (1 + math.log(lag))))


@inline
def on_hedge(state: Floats) -> float:
    """The most that the regret of the guarded rounds can be."""
    return 2 * float(state[at.RISE] + state[at.SPREAD])


@inline
def charge(state: Floats, known: float, count: int, lag: float, worst: float, spread: float, error: float) -> None:
    """Allow for the most that a guarded round can have raised the potential. `known` is KNOWN at its prediction."""
    log_experts = math.log(max(count, 2))
    state[at.SPREAD] = max(state[at.SPREAD], spread)
    if state[at.KNOWN]:
        state[at.RISE] += (state[at.RISE] + state[at.SPREAD]) * (count - state[at.KNOWN]) / (count**2 * log_experts)
    state[at.KNOWN] = count
    if 0 < known < count:  # Newcomers have moved the temperature.
        state[at.RISE] += worst
    else:
        reach = log_experts * (spread / 4 + 2.5 * (lag - 1) * state[at.SPREAD])
        state[at.RISE] = math.hypot(state[at.RISE], math.sqrt(spread) * math.sqrt(reach)) + min(worst, error)


@inline
def rounding(tuning: Tuning, prediction: Floats, outcome: float, count: int) -> float:
    """What a rounded mean can lose beyond what convexity allows. Between neighbouring doubles, it is only a vote."""
    size = loss(tuning, prediction, outcome)
    for component in range(len(prediction)):
        size += abs(prediction[component] * slope(tuning, prediction[component], component, outcome))
    return PRECISION * count * size + TINY
